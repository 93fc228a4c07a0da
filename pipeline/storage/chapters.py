"""Presents each video file of a dive as a dive of its own, for formats that refer to one video."""

import sqlite3
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from finwake.pipeline.storage.database import TIME_TOLERANCE_S, DiveDatabase
from finwake.pipeline.storage.metadata import DiveMetadata, VideoFileInfo
from finwake.pipeline.storage.predictions import StoredPrediction
from finwake.stages.core.types import Array


def split_into_chapters(dive: DiveDatabase) -> dict[str, tuple[VideoFileInfo, range]]:
    """Return each file with its range of the dive's frames, by a unique directory name.

    A file that tracking did not reach is omitted.
    """
    sources = dive.get_metadata().sources
    names = [Path(source.path).stem.strip(".") for source in sources]
    if not all(names) or len({name.casefold() for name in names}) < len(names):
        names = [f"{number}-{name}" for number, name in enumerate(names, 1)]
    starts = [0, *(_find_start_frame(dive, source.start_s) for source in sources[1:])]
    ends = [*starts[1:], dive.get_last_frame()[0] + 1]
    return {
        name: (source, range(start, end))
        for name, source, start, end in zip(names, sources, starts, ends, strict=True)
        if start < end
    }


def _find_start_frame(dive: DiveDatabase, start_s: float) -> int:
    """Return the dive's index of the first frame of the file that starts at `start_s`."""
    threshold_s = start_s - TIME_TOLERANCE_S
    query = "SELECT ifnull(max(frame), -1) FROM frames WHERE time_s < ?"
    (previous_frame,) = dive.execute_query(query, threshold_s).fetchone()
    query = "SELECT frame, time_s FROM frames WHERE frame > ? ORDER BY frame LIMIT 30"
    following = dive.execute_query(query, previous_frame).fetchall()
    if not following:
        return previous_frame + 1
    # A live run stores no row for a frame that tracking dropped, which may be the file's first.
    (first_frame, first_s), (last_frame, last_s) = following[0], following[-1]
    fps = (
        (last_frame - first_frame) / (last_s - first_s) if last_s > first_s else dive.compute_fps()
    )
    return max(previous_frame + 1, first_frame - round((first_s - start_s) * fps))


class ChapterDatabase(DiveDatabase):
    """A temporary copy of one file's corrected rows, in that file's frames, times and pixels."""

    def __init__(self, dive: DiveDatabase, source: VideoFileInfo, frames: range) -> None:
        self._dive, self._source, self._start_frame = dive, source, frames.start
        self._path, self._writable, self._db = (
            dive.directory / dive.file_name,
            False,
            sqlite3.connect(""),
        )
        for table in ("species", "tracks"):
            self._copy_table(table, dive.execute_query(f"SELECT * FROM {table}"))
        for table in ("frames", "boxes", "imported_lengths"):
            query = f"SELECT * FROM {table} WHERE frame >= ? AND frame < ?"
            self._copy_table(table, dive.execute_query(query, frames.start, frames.stop))
            self._db.execute(f"UPDATE {table} SET frame = frame - ?", (frames.start,))
        self._db.execute("CREATE UNIQUE INDEX frames_by_frame ON frames (frame)")
        self._db.execute("CREATE UNIQUE INDEX boxes_by_frame ON boxes (frame, track_id)")
        self._db.execute(
            "UPDATE frames SET time_s = max(round(time_s - ?, 6), 0.0)", (source.start_s,)
        )
        # Every file is tracked at the size of the first.
        first_source = dive.get_metadata().source
        scales = (
            source.width / (first_source.width or 1),
            source.height / (first_source.height or 1),
        )
        for table in ("boxes", "imported_lengths") if scales != (1, 1) else ():
            self._db.execute(
                f"""UPDATE {table} SET x = round(x * ?1, 2), w = round(w * ?1, 2),
                                       y = round(y * ?2, 2), h = round(h * ?2, 2)""",
                scales,
            )

    def get_metadata(self) -> DiveMetadata:
        metadata = self._dive.get_metadata()
        start_utc_s = (
            None if metadata.start_utc_s is None else metadata.start_utc_s + self._source.start_s
        )
        source = replace(self._source, start_s=0.0)
        return replace(metadata, source=source, chapters=[], start_utc_s=start_utc_s)

    def get_predictions(self) -> dict[int, StoredPrediction]:
        return self._dive.get_predictions()

    def has_telemetry(self) -> bool:
        return self._dive.has_telemetry()

    def get_telemetry(self, frames: Array, times_s: Array) -> dict[str, Array]:
        dive_times_s = np.round(times_s + self._source.start_s, 6)
        return self._dive.get_telemetry(frames + self._start_frame, dive_times_s)

    def _copy_table(self, table: str, rows: sqlite3.Cursor) -> None:
        columns = [column[0] for column in rows.description]
        self._db.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        self._db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
