"""Rewrites a `tracks.csv` that a killed live run or review left missing or out of date."""

from contextlib import suppress

from finwake.pipeline.storage.corrections import CORRECTIONS_FILE, read_corrections
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.lock import lock_dive
from finwake.pipeline.storage.tracks_csv import TRACKS_FILE, write_tracks_csv
from finwake.stages.core.errors import FinwakeError


def is_tracks_csv_outdated(dive: CorrectedDive) -> bool:
    """Return whether the file is older than the corrections, or a live run never wrote it."""
    tracks_path, corrections_path = dive.directory / TRACKS_FILE, dive.directory / CORRECTIONS_FILE
    if not tracks_path.exists():
        return corrections_path.exists() or dive.get_metadata().was_live
    return (
        corrections_path.exists() and tracks_path.stat().st_mtime < corrections_path.stat().st_mtime
    )


def recover_tracks_csv(dive: CorrectedDive) -> list[str]:
    """Rewrite the file if it is outdated, and return any warning."""
    if not is_tracks_csv_outdated(dive):
        return []
    tracks_path = dive.directory / TRACKS_FILE
    try:
        # a run that holds the lock writes it
        with suppress(FinwakeError), lock_dive(dive.directory):
            if (
                is_tracks_csv_outdated(dive)
                and read_corrections(dive.directory) == dive.corrections
            ):
                write_tracks_csv(tracks_path, dive)
    except OSError as error:
        return [f"{tracks_path} is absent or outdated, and cannot be rewritten: {error.strerror}."]
    return []
