"""The queries of the review page. Those over a whole dive pack each row into one integer.

SQLite concatenates the integers and NumPy parses them, which creates no Python object per row.
"""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from finwake.pipeline.storage.database import LAST_FRAME, DiveDatabase
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.stages.core.types import Array, Box

CHUNK_FRAMES = 100_000  # per query, which limits the length of SQLite's string
FPS_SAMPLE_COUNT = 100
_FRAME_BITS, _CONFIDENCE_BITS = 27, 8  # `MAX_FRAME_INDEX` bounds frames and track ids


class TrackFrames(NamedTuple):
    """The frames in which a track is seen."""

    frame_rows: Array  # sorted indices into `TrackIndex.frame_indices`
    confidences: Array  # in percent


class TrackIndex:
    """Holds the frames of every stored track, so that a recount reads only the edited ones."""

    def __init__(self, dive: DiveDatabase) -> None:
        packed = _read_integers(dive, "SELECT group_concat(frame << 1 | dark) FROM frames")
        packed.sort()
        self.frame_indices, self.is_dark = packed >> 1, (packed & 1).astype(bool)
        self._stored_tracks = self._read_tracks(dive, "main.boxes")

    def get_tracks(self, dive: CorrectedDive) -> dict[int, TrackFrames]:
        """Return the tracks that are seen in any frame after `dive`'s corrections, by id."""
        if not dive.execute_query("SELECT 1 FROM temp.sqlite_master").fetchall():
            return self._stored_tracks
        tracks = self._stored_tracks.copy()
        for (track_id,) in dive.execute_query("SELECT track_id FROM copied"):
            tracks.pop(track_id, None)
        return tracks | self._read_tracks(dive, "edited")

    def _read_tracks(self, dive: DiveDatabase, table: str) -> dict[int, TrackFrames]:
        query = f"""SELECT group_concat((track_id << {_FRAME_BITS} | frame) << {_CONFIDENCE_BITS}
                                        | (CAST(100 * confidence + 0.5 AS INTEGER) & 255))
                    FROM {table} WHERE frame >= ? AND frame < ? AND status = 'seen'"""
        limits = [*self.frame_indices[::CHUNK_FRAMES].tolist(), LAST_FRAME]
        chunks = [_read_integers(dive, query, *frame_range) for frame_range in pairwise(limits)]
        packed = np.concatenate([np.empty(0, int), *chunks])
        packed.sort()
        frames = packed >> _CONFIDENCE_BITS & (1 << _FRAME_BITS) - 1
        rows = np.searchsorted(self.frame_indices, frames).clip(max=len(self.frame_indices) - 1)
        is_stored = self.frame_indices[rows] == frames  # a live run can backfill a dropped frame
        packed, rows = packed[is_stored], rows[is_stored].astype(np.int32)
        track_ids, confidences = packed >> _FRAME_BITS + _CONFIDENCE_BITS, packed.astype(np.uint8)
        starts = np.flatnonzero(np.diff(track_ids, prepend=-1)).tolist()
        return {
            int(track_ids[start]): TrackFrames(rows[start:stop], confidences[start:stop])
            for start, stop in pairwise([*starts, len(packed)])
        }


def find_nearest_frame(dive: DiveDatabase, frame_index: int, is_backward: bool) -> int | None:
    """Return the first stored frame from `frame_index` in one direction, or else in the other."""
    previous = "SELECT max(frame) FROM frames WHERE frame <= ?1"
    following = "SELECT min(frame) FROM frames WHERE frame >= ?1"
    first, second = (previous, following) if is_backward else (following, previous)
    return dive.execute_query(f"SELECT ifnull(({first}), ({second}))", frame_index).fetchone()[0]


def is_frame_dark(dive: DiveDatabase, frame_index: int) -> bool:
    query = "SELECT 1 FROM frames WHERE frame = ? AND dark"
    return bool(dive.execute_query(query, frame_index).fetchall())


def has_more_boxes_than(dive: DiveDatabase, box_count: int) -> bool:
    query = "SELECT 1 FROM main.boxes LIMIT 1 OFFSET ?"
    return bool(dive.execute_query(query, box_count).fetchall())


def read_times_s(dive: DiveDatabase, frame_indices: Sequence[int]) -> list[float]:
    """Return the time of the first stored frame at or after each index."""
    query = """SELECT (SELECT time_s FROM frames WHERE frame >= value ORDER BY frame LIMIT 1)
               FROM json_each(?)"""
    return [time_s for (time_s,) in dive.execute_query(query, json.dumps(list(frame_indices)))]


def estimate_fps(dive: DiveDatabase) -> float:
    """Return the median FPS of evenly spaced ranges, which unlike `compute_fps` reads few rows."""
    frames = np.unique(np.linspace(0, dive.get_last_frame()[0], FPS_SAMPLE_COUNT).astype(int))
    query = "SELECT frame, time_s FROM frames WHERE frame >= ? ORDER BY frame LIMIT 1"
    rows = {row for index in frames.tolist() for row in dive.execute_query(query, index)}
    steps, intervals_s = np.diff(sorted(rows), axis=0).T
    is_valid = intervals_s > 0
    return float(np.median(steps[is_valid] / intervals_s[is_valid])) if is_valid.any() else 1.0


def read_box(dive: DiveDatabase, frame_index: int, track_id: int) -> Box | None:
    query = "SELECT x, y, w, h FROM boxes WHERE frame = ? AND track_id = ?"
    return dive.execute_query(query, frame_index, track_id).fetchone()


def read_seen_boxes(dive: DiveDatabase, track_id: int) -> Array:
    """Return a row of time, x, y, w, h and confidence for each seen box, in frame order."""
    query = """SELECT (SELECT time_s FROM frames WHERE frames.frame = boxes.frame) AS time_s,
                      x, y, w, h, confidence
               FROM boxes WHERE track_id = ? AND status = 'seen' AND time_s NOT NULL"""
    return np.reshape(sorted(dive.execute_query(query, track_id)), (-1, 6))


def _read_integers(dive: DiveDatabase, query: str, *parameters: int) -> Array:
    (text,) = dive.execute_query(query, *parameters).fetchone()
    return np.fromstring(text or "", np.int64, sep=",")
