"""Stores imported annotations in a new dive."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.metadata import DiveMetadata
from finwake.stages.core.types import Box


class ImportedBox(NamedTuple):
    frame: int
    box: Box
    score: float
    length: float | None


class ImportedTrack(NamedTuple):
    species: str
    score: float | None
    boxes: list[ImportedBox]


def store_imported_tracks(
    directory: Path,
    metadata: DiveMetadata,
    frame_times: Iterable[tuple[int, float]],
    tracks: Mapping[int, ImportedTrack],
) -> None:
    """Replace the database in `directory`, and mark it complete in the rows' transaction."""
    DiveDatabase.create(directory, metadata)
    with DiveDatabase(directory, writable=True) as database:
        execute = database.execute_query
        for frame_time in frame_times:
            execute(
                "INSERT INTO frames (frame, time_s, dark, saturated) VALUES (?, ?, 0, 0)",
                *frame_time,
            )
        for track_id, track in tracks.items():
            if track.species:
                execute("INSERT INTO species VALUES (?, ?)", track_id, track.species)
            if track.score is not None:
                execute(
                    "INSERT INTO tracks VALUES (?, ?, TRUE, 0, 'null', NULL, '')",
                    track_id,
                    track.score,
                )
            for frame, box, score, length in track.boxes:
                query = "INSERT INTO boxes VALUES (?, ?, ?, ?, ?, ?, 'seen', ?)"
                execute(query, frame, track_id, *box, score)
                if length:
                    query = "INSERT OR IGNORE INTO imported_lengths VALUES (?, ?, ?, ?, ?, ?)"
                    execute(query, frame, *box, length)
        database.update_metadata(outcome="complete")
