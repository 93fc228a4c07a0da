"""Applies corrections on top of the tracker's rows, which stay unchanged on disk.

SQLite resolves a temporary table before a stored one of the same name, so every query on the
connection reads corrected `boxes`, `species` and `tracks`. Only tracks that are changed are copied.
"""

import sqlite3
from collections import Counter, defaultdict

from finwake.pipeline.storage.association import DUPLICATE_IOU, TrackOverlap, compute_overlaps
from finwake.pipeline.storage.corrections import (
    AddBoxes,
    AnnotatedBox,
    CorrectionError,
    DeleteTrack,
    MergeTracks,
    SetSpecies,
    SplitTrack,
    TrackEdit,
    TrackReference,
)
from finwake.pipeline.storage.species import compute_species_key, normalize_whitespace
from finwake.pipeline.storage.track_updates import (
    MIN_ANCHOR_IOU,
    UNCOUNTED_TRACK_IDS,
    copy_track_attributes,
    delete_track,
    find_track_id,
    merge_tracks,
)
from finwake.pipeline.utils.value_ranges import MAX_FRAME_INDEX
from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.types import Box

V1_REPLACEMENT_IOU = 0.6  # above this, a version 1 drawing removes another track's box

_OVERLAY_SCHEMA = """
    CREATE TEMP TABLE species (track_id INTEGER PRIMARY KEY, name TEXT NOT NULL);
    INSERT INTO temp.species SELECT * FROM main.species;
    CREATE TEMP TABLE tracks_copy (
        track_id INTEGER PRIMARY KEY, fish_probability, is_counted, frame, summary,
        detector_score, detector_species
    );
    INSERT INTO tracks_copy
        SELECT track_id, fish_probability, is_counted, frame, '', detector_score, detector_species
        FROM tracks;
    ALTER TABLE tracks_copy RENAME TO tracks;
    CREATE TEMP TABLE copied (track_id INTEGER PRIMARY KEY);
    CREATE TEMP TABLE edited (
        frame INTEGER, track_id INTEGER, x REAL, y REAL, w REAL, h REAL, status TEXT,
        confidence REAL, PRIMARY KEY (frame, track_id)
    ) WITHOUT ROWID;
    CREATE INDEX temp.edited_by_track ON edited (track_id);
    CREATE TEMP VIEW boxes AS
        SELECT * FROM main.boxes WHERE track_id NOT IN copied UNION ALL SELECT * FROM edited;
"""


class CorrectionApplier:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        connection.executescript(_OVERLAY_SCHEMA)
        (self._last_id,) = connection.execute(
            "SELECT ifnull(max(track_id), 0) FROM main.boxes"
        ).fetchone()
        # For each track that the current correction edits, its counted frames before the edit.
        self._previous_frames: dict[int, list[int]] = {}
        self.edited_track_ids: list[int] = []  # by the latest correction
        self._spellings: defaultdict[str, set[str]] = defaultdict(set)  # by species key
        for (name,) in connection.execute("SELECT DISTINCT name FROM species"):
            self._spellings[compute_species_key(name)].add(name)

    def apply_correction(self, correction: TrackEdit) -> list[int]:
        """Return the sorted frames whose count of fish changed.

        Raises `CorrectionError`, and changes nothing, if `correction` does not fit the tracks.
        """
        self._previous_frames, self.edited_track_ids = {}, []
        with self._db:
            match correction:
                case SetSpecies():
                    self._set_species(
                        self._find_track(correction.track), normalize_whitespace(correction.species)
                    )
                case DeleteTrack():
                    self._begin_edit(track_id := self._find_track(correction.track))
                    delete_track(self._db, "edited", track_id)
                case SplitTrack():
                    self._split_track(self._find_track(correction.track), correction.track.frame)
                case MergeTracks():
                    self._apply_merge(correction)
                case AddBoxes():
                    self._apply_drawing(correction)
        self.edited_track_ids = self.edited_track_ids or list(self._previous_frames)
        count_changes: Counter[int] = Counter()
        for track_id, previous_frames in self._previous_frames.items():
            count_changes.update(self._read_counted_frames(track_id))
            count_changes.subtract(previous_frames)
        return sorted(frame for frame, change in count_changes.items() if change)

    def _apply_merge(self, merge: MergeTracks) -> None:
        track_id, other_id = sorted(
            (self._find_track(merge.track), self._find_track(merge.other_track))
        )
        if merge.rules_version > 1 and (frames := self._find_conflict_frames(track_id, other_id)):
            raise CorrectionError(
                f"tracks {track_id} and {other_id} are separate fish in {len(frames)} of frames"
                f" {frames[0]} to {frames[-1]}, and merging would erase one: split off and"
                " delete the wrong part first"
            )
        self._merge_tracks(track_id, other_id)

    def _apply_drawing(self, drawing: AddBoxes) -> None:
        boxes, track_id = drawing.boxes, None
        if drawing.track:  # after re-tracking, the fish may be at the drawn box instead
            track_id = self._find_track(drawing.track, TrackReference(boxes[0].frame, boxes[0].box))
        if drawing.rules_version == 1:
            self._apply_v1_drawing(track_id, boxes)
        elif track_id is None:
            self._add_fish(boxes)
        else:
            self._fix_track(track_id, boxes)

    def _add_fish(self, boxes: list[AnnotatedBox]) -> None:
        """Extend the tracks that `boxes` lead into, or else start a track. No seen box changes."""
        track_id, end_frame = None, MAX_FRAME_INDEX
        for other in self._compute_overlaps(boxes):
            if other.first_frame >= end_frame:
                break
            if other.is_same_fish and (
                track_id is None or self._can_join(track_id, other.track_id)
            ):
                track_ids = [other.track_id] if track_id is None else [track_id, other.track_id]
                self._merge_tracks(track_id := min(track_ids), max(track_ids))
                end_frame = min(end_frame, other.divergence_frame)
            else:
                end_frame = min(end_frame, other.duplication_frame)
        track_id = self._allocate_id() if track_id is None else track_id
        seen_boxes = self._read_seen_boxes(track_id)
        boxes = _truncate_boxes(boxes, end_frame)
        self._write_boxes(track_id, [drawn for drawn in boxes if drawn.frame not in seen_boxes])

    def _fix_track(self, track_id: int, boxes: list[AnnotatedBox]) -> None:
        """Replace the track's boxes until `boxes` duplicate another track, which stays as it is."""
        others = [other for other in self._compute_overlaps(boxes) if other.track_id != track_id]
        frame, box = boxes[0].frame, boxes[0].box
        old_box = self._read_frame_boxes(frame).get(track_id)
        is_adjustment = old_box is not None and compute_iou(old_box, box) >= MIN_ANCHOR_IOU
        for other in others:
            if other.is_same_fish and other.first_frame == frame and not is_adjustment:
                raise CorrectionError(
                    f"the box at frame {frame} is on the fish of track {other.track_id}: use split"
                    f" and merge to move those boxes to track {track_id}"
                )
        end_frame = min((other.duplication_frame for other in others), default=MAX_FRAME_INDEX)
        boxes = _truncate_boxes(boxes, end_frame)
        self._clear_range(track_id, boxes)
        self._write_boxes(track_id, boxes)

    def _apply_v1_drawing(self, track_id: int | None, boxes: list[AnnotatedBox]) -> None:
        """Write every box, and remove the boxes of other tracks that it covers."""
        if track_id is None:
            track_id = self._allocate_id()
        else:
            self._clear_range(track_id, boxes)
        for drawn in boxes:
            for other_id, box in self._read_frame_boxes(drawn.frame).items():
                if drawn.status == "seen" and compute_iou(box, drawn.box) > V1_REPLACEMENT_IOU:
                    self._delete_boxes(other_id, drawn.frame, drawn.frame)
        self._write_boxes(track_id, boxes)

    def _find_track(self, *anchors: TrackReference) -> int:
        """Return the id of the track under the first of `anchors` that has one."""
        for anchor in anchors:
            track_id = find_track_id(self._db, anchor.frame, anchor.box, anchor.track_id)
            if track_id is not None:
                return track_id
        raise CorrectionError(
            f"that fish is no longer in frame {anchors[0].frame}: select it again"
        )

    def _find_conflict_frames(self, track_id: int, other_id: int) -> list[int]:
        """Return the sorted frames in which the two tracks are seen at different positions."""
        boxes, other_boxes = self._read_seen_boxes(track_id), self._read_seen_boxes(other_id)
        return [
            frame
            for frame in sorted(boxes.keys() & other_boxes.keys())
            if compute_iou(boxes[frame], other_boxes[frame]) < DUPLICATE_IOU
        ]

    def _can_join(self, track_id: int, other_id: int) -> bool:
        """Whether merging the two tracks would lose neither a seen box nor a species."""
        query = "SELECT name FROM species WHERE track_id IN (?, ?)"
        species = {
            compute_species_key(name) for (name,) in self._db.execute(query, (track_id, other_id))
        }
        frames = self._read_seen_boxes(track_id).keys()
        return len(species) < 2 and frames.isdisjoint(self._read_seen_boxes(other_id))

    def _compute_overlaps(self, boxes: list[AnnotatedBox]) -> list[TrackOverlap]:
        frame_range = boxes[0].frame, boxes[-1].frame
        query = """SELECT track_id, frame, x, y, w, h FROM boxes
                   WHERE frame BETWEEN ? AND ? AND status = 'seen'"""
        tracks: defaultdict[int, dict[int, Box]] = defaultdict(dict)
        for track_id, frame, x, y, w, h in self._db.execute(query, frame_range):
            tracks[track_id][frame] = x, y, w, h
        query = "SELECT frame, time_s FROM frames WHERE frame BETWEEN ? AND ?"
        return compute_overlaps(boxes, tracks, dict(self._db.execute(query, frame_range)))

    def _read_frame_boxes(self, frame: int) -> dict[int, Box]:
        """Return the boxes in `frame`, by track id."""
        rows = self._db.execute("SELECT track_id, x, y, w, h FROM boxes WHERE frame = ?", (frame,))
        return {track_id: (x, y, w, h) for track_id, x, y, w, h in rows}

    def _read_seen_boxes(self, track_id: int) -> dict[int, Box]:
        """Return the track's seen boxes, by frame."""
        query = "SELECT frame, x, y, w, h FROM boxes WHERE track_id = ? AND status = 'seen'"
        return {frame: (x, y, w, h) for frame, x, y, w, h in self._db.execute(query, (track_id,))}

    def _read_counted_frames(self, track_id: int) -> list[int]:
        query = f"SELECT 1 FROM ({UNCOUNTED_TRACK_IDS}) WHERE track_id = ?"
        is_counted = not self._db.execute(query, (track_id,)).fetchall()
        return list(self._read_seen_boxes(track_id)) if is_counted else []

    def _record_counted_frames(self, track_id: int) -> None:
        if track_id not in self._previous_frames:
            self._previous_frames[track_id] = self._read_counted_frames(track_id)

    def _allocate_id(self) -> int:
        self._last_id += 1
        self._begin_edit(self._last_id)
        return self._last_id

    def _begin_edit(self, track_id: int) -> None:
        """Record the track's counted frames and copy it to `edited`. Call before any write."""
        self._record_counted_frames(track_id)
        if self._db.execute("INSERT OR IGNORE INTO copied VALUES (?)", (track_id,)).rowcount:
            query = "INSERT INTO edited SELECT * FROM main.boxes WHERE track_id = ?"
            self._db.execute(query, (track_id,))

    def _set_species(self, track_id: int, species: str) -> None:
        """Other tracks of the species take this spelling, so that retyping it corrects them all."""
        self.edited_track_ids = [track_id]
        query = "SELECT 1 FROM tracks WHERE track_id = ? AND NOT is_counted"
        if self._db.execute(query, (track_id,)).fetchall():  # otherwise no count depends on a name
            self._record_counted_frames(track_id)
        for name in self._spellings[key := compute_species_key(species)] - {species}:
            self._db.execute("UPDATE species SET name = ? WHERE name = ?", (species, name))
        self._spellings[key] = {species}
        self._db.execute("DELETE FROM species WHERE track_id = ?", (track_id,))
        if species:
            self._db.execute("INSERT INTO species VALUES (?, ?)", (track_id, species))

    def _split_track(self, track_id: int, frame: int) -> None:
        self._begin_edit(track_id)
        query = "UPDATE edited SET track_id = ? WHERE track_id = ? AND frame >= ?"
        self._db.execute(query, (new_track_id := self._allocate_id(), track_id, frame))
        copy_track_attributes(self._db, new_track_id, track_id)

    def _merge_tracks(self, track_id: int, other_id: int) -> None:
        if track_id == other_id:
            return
        self._begin_edit(track_id)
        self._begin_edit(other_id)
        merge_tracks(self._db, "edited", track_id, other_id)

    def _clear_range(self, track_id: int, boxes: list[AnnotatedBox]) -> None:
        """Delete the track's boxes in the range of `boxes`; split off a mismatched remainder."""
        first, last = boxes[0], boxes[-1]
        old_box = self._read_frame_boxes(last.frame).get(track_id)
        if len(boxes) > 1 and old_box and compute_iou(old_box, last.box) < MIN_ANCHOR_IOU:
            self._split_track(track_id, last.frame + 1)
        self._delete_boxes(track_id, first.frame, last.frame)

    def _delete_boxes(self, track_id: int, first: int = 0, last: int = MAX_FRAME_INDEX) -> None:
        self._begin_edit(track_id)
        query = "DELETE FROM edited WHERE track_id = ? AND frame BETWEEN ? AND ?"
        self._db.execute(query, (track_id, first, last))

    def _write_boxes(self, track_id: int, boxes: list[AnnotatedBox]) -> None:
        self._begin_edit(track_id)
        self._db.execute("UPDATE tracks SET is_counted = TRUE WHERE track_id = ?", (track_id,))
        self._db.executemany(
            """INSERT OR REPLACE INTO edited
               SELECT frame, ?, ?, ?, ?, ?, ?, ? FROM frames WHERE frame = ?""",
            [
                (track_id, *drawn.box, drawn.status, drawn.confidence, drawn.frame)
                for drawn in boxes
            ],
        )


def _truncate_boxes(boxes: list[AnnotatedBox], end_frame: int) -> list[AnnotatedBox]:
    """Keep the user's own box, and the others up to the last one seen before `end_frame`."""
    seen_frames = [drawn.frame for drawn in boxes if drawn.status == "seen"]
    last_frame = max((frame for frame in seen_frames if frame < end_frame), default=boxes[0].frame)
    return [drawn for drawn in boxes if drawn.frame <= last_frame]
