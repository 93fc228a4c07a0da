"""Reads and writes a dive's frames, boxes, commands, markers and metadata."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from finwake.pipeline.storage.connection import DiveConnection, create_database, quarantine_database
from finwake.pipeline.storage.metadata import DiveMetadata
from finwake.pipeline.storage.predictions import (
    PREDICTIONS_FILE,
    StoredPrediction,
    read_predictions,
)
from finwake.pipeline.storage.track_updates import (
    UNCOUNTED_TRACK_IDS,
    delete_track,
    find_track_id,
    merge_tracks,
)
from finwake.pipeline.utils.paths import DATABASE_FILE, create_not_a_dive_error
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.messages import FrameResult
from finwake.stages.core.types import (
    Array,
    Box,
    SimilarityTransform,
    TrackCommand,
    TrackRecord,
    TrackSummary,
)

LIVE_DATABASE_FILE = "live.sqlite"  # a live run's database, kept when its dive is tracked again
LAST_FRAME = 2**62
CHUNK_ROWS = 4096  # rows per batch; a larger batch is no faster, and uses more memory
MIN_OUTAGE_S, MIN_OUTAGE_FRAMES = 0.25, 3.5  # an outage is an interval longer than both
TIME_TOLERANCE_S = 0.0015  # Matroska keeps times only to the millisecond

CAMERA_COLUMNS = ["camera_a", "camera_b", "camera_c", "camera_d"]
_FRAME_FIELDS = [("frame", "i8"), ("time_s", "f8"), ("dark", "?"), ("saturated", "?")]
_FRAME_FIELDS += [(name, "f8") for name in CAMERA_COLUMNS]
_BOX_FIELDS = [("frame", "i8"), ("track_id", "i8"), *((name, "f8") for name in "xywh")]
_BOX_FIELDS += [("seen", "?"), ("confidence", "f8")]
_SEEN_FIELDS = [("frame", "i8"), ("time_s", "f8"), ("track_id", "i8")]
_SEEN_FIELDS += [(name, "f8") for name in (*"xywh", "confidence", "length")]


class FrameRecord(NamedTuple):
    """A row of the `frames` table."""

    frame_index: int
    time_s: float
    camera_motion: SimilarityTransform | None
    telemetry: dict[str, float]


class DiveDatabase(DiveConnection):
    """The tracker's output in `directory`, without corrections. See `DiveConnection`.

    Raises:
        FinwakeError: `directory` is not a dive, or its database is corrupt or in a later format.
    """

    def __init__(
        self,
        directory: Path,
        writable: bool = False,
        file_name: str = DATABASE_FILE,
        check_integrity: bool = True,
    ) -> None:
        self.directory, self.file_name = directory, file_name
        if not (directory / file_name).is_file():
            raise create_not_a_dive_error(directory)
        super().__init__(directory / file_name, writable, check_integrity)

    @staticmethod
    def create(directory: Path, metadata: DiveMetadata) -> None:
        """Create an empty database, which replaces any existing one."""
        if (path := directory / DATABASE_FILE).is_file():
            try:
                DiveDatabase(directory).close()
            except FinwakeError:  # SQLite's own tools may still recover a live run's telemetry
                quarantine_database(path)
        (directory / PREDICTIONS_FILE).unlink(missing_ok=True)
        with create_database(path) as connection:
            _write_metadata(connection, msgspec.to_builtins(metadata))

    def update_metadata(self, **fields: Any) -> None:
        """Change fields of `DiveMetadata`, given by their stored names."""
        _write_metadata(self._db, fields)

    def append_frame(self, result: FrameResult) -> None:
        """Store a frame's records, commands, retractions and summaries. This does not commit."""
        frame, analysis = result.frame, result.analysis
        camera = analysis.camera_motion or [None] * 4
        telemetry = msgspec.json.encode(frame.telemetry).decode() if frame.telemetry else None
        self._db.execute(
            "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                frame.index,
                frame.time_s,
                analysis.is_dark,
                result.is_saturated,
                *camera,
                telemetry,
            ),
        )
        rows = result.backfilled_records + result.records
        self._db.executemany(
            "INSERT INTO boxes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [(row.frame, row.track_id, *row.box, row.status, row.confidence) for row in rows],
        )
        if species_rows := [(row.track_id, row.species) for row in rows if row.species]:
            self._db.executemany("INSERT OR REPLACE INTO species VALUES (?, ?)", species_rows)
        for command in result.commands:
            body = msgspec.json.encode(command).decode()
            self._db.execute("INSERT INTO orders VALUES (?, ?)", (frame.index, body))
        # After a restart, a live run's frames can arrive out of order.
        for track_id, first_frame in result.retractions.items():
            self._db.execute(
                """UPDATE boxes SET status = 'predicted'
                   WHERE track_id = ? AND frame BETWEEN ? AND ?""",
                (track_id, first_frame, frame.index),
            )
        for summary in result.summaries:
            self._db.execute(
                """INSERT OR REPLACE INTO tracks
                   SELECT :id, :probability, :counted, :frame, :json, :score, :species
                   WHERE NOT EXISTS
                       (SELECT 1 FROM tracks WHERE track_id = :id AND frame > :frame)""",
                {
                    "id": summary.track_id,
                    "probability": summary.fish_probability,
                    "counted": summary.is_counted,
                    "frame": frame.index,
                    "json": msgspec.json.encode(summary).decode(),
                    "score": summary.detector_score,
                    "species": summary.detector_species,
                },
            )

    def get_track_summaries(self) -> list[TrackSummary]:
        """Return the latest summary of each track, in the order of their ids."""
        rows = self._db.execute("SELECT summary FROM tracks ORDER BY track_id")
        return [msgspec.json.decode(text, type=TrackSummary) for (text,) in rows]

    def apply_refinement(self, new_ids: Mapping[int, int | None]) -> None:
        """Join each track to its new id, or delete it if that is None. This does not commit."""
        for track_id, new_id in sorted(new_ids.items()):
            if new_id is None:
                delete_track(self._db, "boxes", track_id)
            else:
                merge_tracks(self._db, "boxes", new_id, track_id)

    def get_fish_probabilities(self) -> dict[int, float]:
        """Return the probability of being a fish by track id, where the detector ran."""
        return dict(self._db.execute("SELECT track_id, fish_probability FROM tracks"))

    def get_detector_scores(self) -> dict[int, float]:
        """Return the mean detection score by track id, for tracks that have a detection."""
        query = "SELECT track_id, detector_score FROM tracks WHERE detector_score NOT NULL"
        return dict(self._db.execute(query))

    def get_uncounted_track_ids(self) -> set[int]:
        """Return the tracks that the detector rejects and that no reviewer has named or drawn."""
        return {track_id for (track_id,) in self._db.execute(UNCOUNTED_TRACK_IDS)}

    def get_box_keys(self, first_frame: int) -> list[tuple[int, int]]:
        """Return the frame and track id of each box from `first_frame` on."""
        return self.execute_query(
            "SELECT frame, track_id FROM boxes WHERE frame >= ?", first_frame
        ).fetchall()

    def truncate_frames(self, frame_count: int, box_keys: Iterable[tuple[int, int]]) -> None:
        """Keep the first `frame_count` frames, and delete the boxes of `box_keys`.

        Later retractions and summaries of the remaining tracks stay, since the resumed run
        repeats them.
        """
        self._db.executemany("DELETE FROM boxes WHERE frame = ? AND track_id = ?", box_keys)
        for table in ("frames", "orders"):
            self._db.execute(f"DELETE FROM {table} WHERE frame >= ?", (frame_count,))
        self._db.execute(
            """DELETE FROM tracks WHERE frame >= ?
               AND NOT EXISTS (SELECT 1 FROM boxes WHERE boxes.track_id = tracks.track_id)""",
            (frame_count,),
        )

    def add_marker(self, frame: int, time_s: float, label: str) -> None:
        self._db.execute("INSERT INTO marks VALUES (?, ?, ?)", (frame, time_s, label))

    def get_markers(self) -> list[tuple[int, float, str]]:
        return self._db.execute("SELECT * FROM marks ORDER BY frame, rowid").fetchall()

    def get_commands(self) -> list[tuple[int, TrackCommand]]:
        rows = self._db.execute("SELECT * FROM orders ORDER BY frame, rowid")
        decode = msgspec.json.Decoder(TrackCommand).decode
        return [(frame, decode(body)) for frame, body in rows]

    def get_metadata(self) -> DiveMetadata:
        # msgspec's JSON cannot represent a file name with surrogate escapes.
        try:
            fields = {
                key: json.loads(value) for key, value in self.execute_query("SELECT * FROM about")
            }
        except (ValueError, TypeError) as error:
            raise sqlite3.DataError("a row of about is not JSON") from error
        return msgspec.convert(fields, DiveMetadata)

    def iter_track_records(
        self, first_frame: int = 0, last_frame: int = LAST_FRAME
    ) -> Iterator[TrackRecord]:
        query = """SELECT boxes.frame, time_s, boxes.track_id, x, y, w, h, status, confidence,
                          ifnull(name, '')
                   FROM boxes JOIN frames USING (frame) LEFT JOIN species USING (track_id)
                   WHERE boxes.frame BETWEEN ? AND ? ORDER BY boxes.frame, boxes.track_id"""
        return (
            TrackRecord(*values) for values in self._db.execute(query, (first_frame, last_frame))
        )

    def iter_row_chunks(self) -> Iterator[list[Any]]:
        """Yield batches of the box columns of `tracks.csv`, sorted by frame and track."""
        cursor = self._db.execute(
            """SELECT frame, time_s, track_id, x, y, w, h, status, confidence
               FROM boxes JOIN frames USING (frame) ORDER BY boxes.frame, track_id"""
        )
        return iter(lambda: cursor.fetchmany(CHUNK_ROWS), [])

    def iter_seen_chunks(self, is_sorted_by_track: bool = False) -> Iterator[Array]:
        """Yield the seen boxes as structured arrays, in frame order by default.

        The fields are `frame`, `time_s`, `track_id`, `x`, `y`, `w`, `h`, `confidence` and
        `length`, which is NaN unless one was imported.
        """
        order = "track_id, boxes.frame" if is_sorted_by_track else "boxes.frame, track_id"
        cursor = self._db.execute(
            f"""SELECT boxes.frame, time_s, track_id, x, y, w, h, confidence, length
                FROM boxes JOIN frames USING (frame)
                LEFT JOIN imported_lengths USING (frame, x, y, w, h)
                WHERE status = 'seen' ORDER BY {order}"""
        )
        while rows := cursor.fetchmany(CHUNK_ROWS):
            yield np.array(rows, _SEEN_FIELDS)

    def get_species(self) -> dict[int, str]:
        """Return the species name by track id."""
        return dict(self.execute_query("SELECT * FROM species"))

    def get_predictions(self) -> dict[int, StoredPrediction]:
        """Return the predicted species by track id. A merged track has the most probable one.

        A classifier's prediction replaces the vote of a user's detector, which has no probability.
        """
        votes = "SELECT track_id, detector_species FROM tracks WHERE detector_species != ''"
        predictions = {
            track_id: StoredPrediction(*anchor, species, None)
            for track_id, species in self._db.execute(votes).fetchall()
            if (anchor := self.find_track_anchor(track_id))
        }
        for row in sorted(read_predictions(self.directory), key=lambda row: row.probability or 0):
            if (track_id := self.find_track_id(row.frame, row.box)) is not None:
                predictions[track_id] = row
        return predictions

    def find_track_id(self, frame: int, box: Box) -> int | None:
        """Return the track that best overlaps `box` in `frame`, or None."""
        return find_track_id(self._db, frame, box)

    def find_track_anchor(self, track_id: int) -> tuple[int, Box] | None:
        """Return a frame and a box that identify the track, and preferably a seen one."""
        query = """SELECT frame, x, y, w, h FROM boxes WHERE track_id = ?
                   ORDER BY status = 'seen' DESC, confidence DESC, frame"""
        anchors = ((row[0], row[1:]) for row in self._db.execute(query, (track_id,)).fetchall())
        return next((anchor for anchor in anchors if self.find_track_id(*anchor) == track_id), None)

    def has_telemetry(self) -> bool:
        return bool(
            self.execute_query("SELECT 1 FROM frames WHERE telemetry NOT NULL LIMIT 1").fetchall()
        )

    def get_telemetry(self, frames: Array, times_s: Array) -> dict[str, Array]:
        """Return the telemetry columns at the sorted `frames`, with NaN for a missing value."""
        columns: dict[str, Array] = {}
        query = (
            "SELECT frame, telemetry FROM frames WHERE frame BETWEEN ? AND ? AND telemetry NOT NULL"
        )
        cursor = self.execute_query(
            query, int(frames.min(initial=LAST_FRAME)), int(frames.max(initial=0))
        )
        while chunk := cursor.fetchmany(CHUNK_ROWS):
            stored_frames = np.array([frame for frame, _ in chunk])
            row_indices = np.searchsorted(frames, stored_frames)
            is_requested = frames[row_indices] == stored_frames
            samples = [msgspec.json.decode(text) for _, text in compress(chunk, is_requested)]
            for name in set().union(*samples):
                if name not in columns:
                    columns[name] = np.full(len(frames), np.nan)
                columns[name][row_indices[is_requested]] = [
                    sample.get(name, np.nan) for sample in samples
                ]
        return columns

    def get_last_frame(self) -> tuple[int, float]:
        """Return the index and time of the last frame, or zeros if there is none."""
        query = "SELECT frame, time_s FROM frames ORDER BY frame DESC LIMIT 1"
        return self._db.execute(query).fetchone() or (0, 0.0)

    def compute_fps(self) -> float:
        """Return the FPS outside outages, to the decimals that the dive's duration supports."""
        steps, intervals_s = map(np.diff, self.read_frame_times())
        if not (intervals_s > 0).any():
            return 1.0  # a single frame has no rate, so the value is arbitrary
        periods_s = intervals_s / steps  # a live run stores no row for a frame that it skipped
        median_s = np.quantile(periods_s[periods_s > 0], 0.5, method="lower")
        is_regular = periods_s < max(MIN_OUTAGE_S, MIN_OUTAGE_FRAMES * median_s)
        frame_count, total_s = int(steps[is_regular].sum()), float(intervals_s[is_regular].sum())
        rates = (round(frame_count / total_s, decimals) for decimals in range(7))
        matching_rates = (
            rate for rate in rates if rate and abs(frame_count / rate - total_s) < TIME_TOLERANCE_S
        )
        return next(matching_rates, frame_count / total_s)

    def iter_frames(
        self, first_frame: int = 0, last_frame: int = LAST_FRAME
    ) -> Iterator[FrameRecord]:
        query = """SELECT frame, time_s, camera_a, camera_b, camera_c, camera_d, telemetry
                   FROM frames WHERE frame BETWEEN ? AND ? ORDER BY frame"""
        for frame, time_s, a, b, c, d, samples in self._db.execute(
            query, (first_frame, last_frame)
        ):
            camera = None if a is None else (a, b, c, d)
            yield FrameRecord(
                frame, time_s, camera, msgspec.json.decode(samples) if samples else {}
            )

    def iter_frames_with_tracks(
        self, first_frame: int = 0, last_frame: int = LAST_FRAME
    ) -> Iterator[tuple[FrameRecord, list[TrackRecord]]]:
        """Yield each frame in the inclusive range, with its track records."""
        rows = self.iter_track_records(first_frame, last_frame)
        next_record = next(rows, None)
        for frame in self.iter_frames(first_frame, last_frame):
            records = []
            while next_record and next_record.frame == frame.frame_index:
                records.append(next_record)
                next_record = next(rows, None)
            yield frame, records

    def has_frame(self, frame_index: int) -> bool:
        return bool(
            self.execute_query("SELECT 1 FROM frames WHERE frame = ?", frame_index).fetchall()
        )

    def read_frame_times(self) -> tuple[Array, Array]:
        """Return the index and the time of every frame."""
        rows = self._db.execute("SELECT frame, time_s FROM frames ORDER BY frame")
        table = np.fromiter(rows, [("frame", "i8"), ("time_s", "f8")])
        return table["frame"], table["time_s"]

    def read_frame_table(self) -> Array:
        """Return the frames as a structured array, with NaN for unknown camera motion."""
        query = f"SELECT {', '.join(name for name, _ in _FRAME_FIELDS)} FROM frames ORDER BY frame"
        return np.fromiter(self._db.execute(query), _FRAME_FIELDS)

    def read_box_table(self) -> Array:
        """Return the boxes as a structured array, sorted by frame and track."""
        query = """SELECT frame, track_id, x, y, w, h, status = 'seen', confidence
                   FROM boxes ORDER BY frame, track_id"""
        return np.fromiter(self._db.execute(query), _BOX_FIELDS)

    def iter_seen_tracks(self, track_ids: Iterable[int] | None) -> Iterator[tuple[int, Array]]:
        """Yield each track's id and its seen rows of frame, x, y, w, h and confidence.

        Args:
            track_ids: The tracks to read, or None for all. One with no seen box is omitted.
        """
        if track_ids is None:
            query = "SELECT DISTINCT track_id FROM boxes ORDER BY track_id"
            track_ids = [track_id for (track_id,) in self._db.execute(query)]
        query = """SELECT frame, x, y, w, h, confidence FROM boxes
                   WHERE track_id = ? AND status = 'seen' ORDER BY frame"""
        for track_id in track_ids:
            if rows := self._db.execute(query, (track_id,)).fetchall():
                yield track_id, np.array(rows, float)

    def get_track_scores(self) -> dict[int, float]:
        """Return each seen track's fish probability or, if it has none, its mean confidence."""
        query = (
            "SELECT track_id, avg(confidence) FROM boxes WHERE status = 'seen' GROUP BY track_id"
        )
        probabilities = self.get_fish_probabilities()
        return {
            track_id: probabilities.get(track_id, round(mean, 2))
            for track_id, mean in self._db.execute(query)
        }

    def count_saturated_frames(self) -> int:
        return self._db.execute("SELECT count(*) FROM frames WHERE saturated").fetchone()[0]

    def count_frames(self) -> int:
        return self._db.execute("SELECT count(*) FROM frames").fetchone()[0]

    def get_track_spans(self) -> list[tuple[int, int, int, int]]:
        """Return each counted track's id, first and last seen frame, and seen frame count."""
        query = f"""SELECT track_id, min(frame), max(frame), count(*) FROM boxes
                    WHERE status = 'seen' AND track_id NOT IN ({UNCOUNTED_TRACK_IDS})
                    GROUP BY track_id"""
        return self._db.execute(query).fetchall()

    def _check_json_values(self) -> None:
        DiveDatabase.get_metadata(self), self.get_commands(), self.get_markers()


def open_original_database(directory: Path) -> DiveDatabase:
    """Open the database with a dive's live telemetry and commands, or else its only one."""
    if (directory / LIVE_DATABASE_FILE).exists():
        with suppress(FinwakeError), DiveDatabase(directory) as latest:
            if latest.get_metadata().was_live:  # a later live run was recorded over the dive
                return DiveDatabase(directory)
        return DiveDatabase(directory, file_name=LIVE_DATABASE_FILE)
    return DiveDatabase(directory)


def _write_metadata(connection: sqlite3.Connection, fields: dict[str, Any]) -> None:
    pairs = [(key, json.dumps(value)) for key, value in fields.items()]
    connection.executemany("INSERT OR REPLACE INTO about VALUES (?, ?)", pairs)
