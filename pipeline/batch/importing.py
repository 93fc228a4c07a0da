"""Creates a dive from another tool's annotations of a recording."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np
from msgspec.structs import replace

from finwake.pipeline.batch.job import Job
from finwake.pipeline.formats.importers.annotations import AnnotationSet
from finwake.pipeline.formats.importers.placement import place_annotations
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.imported_tracks import store_imported_tracks
from finwake.pipeline.storage.lock import lock_dive
from finwake.pipeline.storage.metadata import write_survey_metadata
from finwake.pipeline.storage.tracks_csv import TRACKS_FILE, write_tracks_csv
from finwake.pipeline.utils.files import check_overwrite
from finwake.pipeline.utils.paths import DATABASE_FILE
from finwake.pipeline.utils.progress import create_progress_bar
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.multi_file import MultiFileVideoReader


def import_dive(job: Job, sets: Sequence[AnnotationSet | None]) -> tuple[int, list[str]]:
    """Write the dive of `job`, and return its track count and any warnings.

    Args:
        job: The recording, its logs and the output directory.
        sets: The annotations of each of the recording's files, or None for a file that has none.

    Raises:
        FinwakeError: The annotations do not fit the video, or the dive must not be replaced.
    """
    directory = job.dive_directory
    _check_replacement(job)
    with MultiFileVideoReader(job.chapters) as reader:
        frames = create_progress_bar("Reading", reader.iter_frames(), job.estimated_frame_count)
        times_s = np.array([frame.time_s for frame in frames])
    placed = place_annotations(sets, job.metadata.sources, times_s)
    digest = hashlib.sha256(job.metadata.input_hash.encode() + msgspec.json.encode(placed.tracks))
    metadata = replace(
        job.metadata,
        input_hash=digest.hexdigest(),
        decode_error=reader.decode_error,
        imported_format=", ".join(sorted({source.format_name for source in sets if source})),
    )
    frame_times = zip(placed.frames.tolist(), times_s[placed.frames].tolist(), strict=True)
    with lock_dive(directory):
        _check_replacement(job)  # another run may have written it during decoding
        (directory / TRACKS_FILE).unlink(missing_ok=True)
        write_survey_metadata(directory, job.survey_metadata, job.telemetry)
        store_imported_tracks(directory, metadata, frame_times, placed.tracks)
        with CorrectedDive(directory) as dive:
            write_tracks_csv(directory / TRACKS_FILE, dive)
            warnings = [*job.warnings, *dive.get_warnings()]
    if placed.renumbered_count:
        warnings.append(
            f"Tracks with a repeated or invalid id, and so a new one: {placed.renumbered_count}."
        )
    return len(placed.tracks), warnings


def _check_replacement(job: Job) -> None:
    directory, is_live = job.dive_directory, False
    with suppress(FinwakeError), DiveDatabase(directory, check_integrity=False) as database:
        is_live = database.get_metadata().was_live or database.has_telemetry()
    if is_live:  # its telemetry and markers exist nowhere else
        raise FinwakeError(f"{directory} holds a live run: choose another --out")
    for name in (DATABASE_FILE, TRACKS_FILE):
        check_overwrite(directory / name, job.overwrite)
