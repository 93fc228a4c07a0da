"""Finds a dive's video, and decodes the images of its frames."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from finwake.pipeline.storage.database import (
    LAST_FRAME,
    TIME_TOLERANCE_S,
    DiveDatabase,
    FrameRecord,
)
from finwake.pipeline.storage.indexed_video import IndexedVideoReader
from finwake.pipeline.storage.metadata import VideoFileInfo, compute_fingerprint
from finwake.pipeline.utils.value_ranges import MAX_TIME_S
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Image, TrackRecord
from finwake.stages.video.multi_file import Chapter, MultiFileVideoReader
from finwake.stages.video.timestamps import MIN_EDGE_OUTLIER_S, RULE_VERSION


def find_chapters(database: DiveDatabase, video_path: Path | None = None) -> list[Chapter]:
    """Return the tracked files, from their stored paths or from near the dive.

    Args:
        database: The dive.
        video_path: The first file or a parent directory, if the user gives one.

    Raises:
        FinwakeError: A file is missing, or its fingerprint differs.
    """
    sources = database.get_metadata().sources
    return [
        Chapter(
            _find_video_file(database.directory, source, video_path),
            source.start_s,
            source.frame_rate,
        )
        for source in sources
    ]


def open_dive_video(database: DiveDatabase, video_path: Path | None = None) -> MultiFileVideoReader:
    """Return a reader that seeks by the dive's stored times. See `find_chapters`."""
    chapters, metadata = find_chapters(database, video_path), database.get_metadata()
    reader = MultiFileVideoReader(chapters, database.get_last_frame()[1])
    if chapters[0].path.is_dir() or _has_video_times(database, reader):
        return reader
    frames, stored_times_s = database.read_frame_times()
    times_s = [0.0]
    if len(frames):  # a live run has no rows for dropped frames
        times_s = np.interp(np.arange(frames[-1] + 1), frames, stored_times_s).tolist()
    return IndexedVideoReader(chapters, times_s, metadata.outcome == "complete")


def _has_video_times(database: DiveDatabase, reader: MultiFileVideoReader) -> bool:
    """Return whether a frame's stored time is the time that reading the video gives it."""
    metadata = database.get_metadata()
    if metadata.source.frame_rate:
        return False
    if metadata.was_live:  # reading closes a stall after the first frame, as it would an outlier
        return all(
            frame.time_s < MIN_EDGE_OUTLIER_S for frame in islice(database.iter_frames(1), 1)
        )
    if metadata.source.timestamp_rule == RULE_VERSION:
        return True
    query = """SELECT 1 FROM frames a JOIN frames b ON b.frame = a.frame + 1
               WHERE b.time_s - a.time_s <= ? LIMIT 1"""
    has_duplicate_times = database.execute_query(query, TIME_TOLERANCE_S).fetchall()
    if metadata.outcome != "complete" or has_duplicate_times:
        return False
    # Otherwise rule 1 erred by delaying all later frames, which puts the last past the file's end.
    ends_s = [*(source.start_s for source in metadata.chapters), MAX_TIME_S]
    with reader:
        for end_s in ends_s:
            query = "SELECT ifnull(max(time_s), 0) FROM frames WHERE time_s < ?"
            (last_s,) = database.execute_query(query, end_s).fetchone()
            decoded = next(reader.iter_frames(last_s - TIME_TOLERANCE_S), None)
            if not decoded or abs(decoded.time_s - last_s) > TIME_TOLERANCE_S:
                return False
    return True


def _find_video_file(directory: Path, source: VideoFileInfo, video_path: Path | None) -> Path:
    original_path = Path(source.path)
    candidate_paths = [
        directory / original_path.name,
        original_path,
        directory.absolute().parent / original_path.name,
    ]
    if video_path:
        candidate_paths = [
            video_path / original_path.name,
            video_path.parent / original_path.name if source.start_s else video_path,
        ]
    if source.fingerprint:  # a survey's entire directory tree may have moved
        relative_paths = [
            Path(*original_path.parts[-length:]) for length in range(1, len(original_path.parts))
        ]
        roots = [video_path] if video_path else directory.resolve().parents
        candidate_paths += [
            root / relative_path for root in roots for relative_path in relative_paths
        ]
    for path in candidate_paths:
        # A live dive that lost power has no stored fingerprint.
        is_candidate = path.is_file() or (source.fingerprint and path.is_dir())
        if is_candidate and source.fingerprint in ("", compute_fingerprint(path)):
            return path
    if video_path:
        raise FinwakeError(f"{video_path} is not the video from which {directory} was made")
    raise FinwakeError(f"{original_path} has moved or changed: give the dive's video with --video")


def iter_dive_images(
    database: DiveDatabase,
    reader: MultiFileVideoReader,
    first_frame: int = 0,
    last_frame: int = LAST_FRAME,
) -> Iterator[tuple[FrameRecord, list[TrackRecord], Image]]:
    """Yield each frame in the inclusive range, with its track records and its image."""
    frames = database.iter_frames_with_tracks(first_frame, last_frame)
    if (next_frame := next(frames, None)) is None:
        return
    index_offset, from_s = (
        (next_frame[0].frame_index, next_frame[0].time_s - TIME_TOLERANCE_S)
        if first_frame
        else (0, 0.0)
    )
    for decoded in reader.iter_frames(from_s):
        frame, records = next_frame
        if index_offset + decoded.index == frame.frame_index:
            yield frame, records, reader.convert_frame(decoded)
            if (next_frame := next(frames, None)) is None:
                return
