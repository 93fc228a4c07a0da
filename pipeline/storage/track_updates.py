"""SQL that finds and changes whole tracks, for the second pass and for corrections."""

import sqlite3

from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.types import Box

MIN_ANCHOR_IOU = 0.4  # between an anchor and its track; a lower value would select a neighbor

# A track is counted unless the detector rejects it and nobody has named it.
UNCOUNTED_TRACK_IDS = """SELECT track_id FROM tracks
    WHERE NOT is_counted AND track_id NOT IN (SELECT track_id FROM species)"""


def find_track_id(
    connection: sqlite3.Connection, frame: int, box: Box, preferred_id: int | None = None
) -> int | None:
    """Return the track that best overlaps `box` in `frame`, if it reaches `MIN_ANCHOR_IOU`.

    A tie goes to `preferred_id`.
    """
    rows = connection.execute("SELECT track_id, x, y, w, h FROM boxes WHERE frame = ?", (frame,))
    ious = {track_id: compute_iou((x, y, w, h), box) for track_id, x, y, w, h in rows}
    is_found = max(ious.values(), default=0) >= MIN_ANCHOR_IOU
    ranks = {track_id: (iou, track_id == preferred_id) for track_id, iou in ious.items()}
    return max(ranks, key=ranks.__getitem__) if is_found else None


def merge_tracks(
    connection: sqlite3.Connection, box_table: str, track_id: int, other_id: int
) -> None:
    """Move the rows of `other_id` to `track_id`.

    In a frame that has both tracks, a seen box has priority, and then `track_id`. The result has
    the higher fish probability, and is counted if either track was.
    """
    statements = (
        f"""DELETE FROM {box_table} WHERE track_id = :id AND status != 'seen' AND frame IN
            (SELECT frame FROM {box_table} WHERE track_id = :other AND status = 'seen')""",
        f"UPDATE OR IGNORE {box_table} SET track_id = :id WHERE track_id = :other",
        "INSERT OR IGNORE INTO species SELECT :id, name FROM species WHERE track_id = :other",
        # A track with no row in `tracks` is counted.
        """INSERT OR REPLACE INTO tracks
           SELECT :id, max(fish_probability), max(is_counted) OR count(*) < 2, frame, summary,
                  detector_score, detector_species
           FROM tracks WHERE track_id IN (:id, :other) HAVING count(*)""",
    )
    for statement in statements:
        connection.execute(statement, {"id": track_id, "other": other_id})
    delete_track(connection, box_table, other_id)


def delete_track(connection: sqlite3.Connection, box_table: str, track_id: int) -> None:
    for table in (box_table, "species", "tracks"):
        connection.execute(f"DELETE FROM {table} WHERE track_id = ?", (track_id,))


def copy_track_attributes(connection: sqlite3.Connection, track_id: int, source_id: int) -> None:
    """Give a new track the species and the detector's evidence of `source_id`."""
    for statement in (
        "INSERT INTO species SELECT ?, name FROM species WHERE track_id = ?",
        """INSERT INTO tracks
           SELECT ?, fish_probability, is_counted, frame, summary, detector_score, detector_species
           FROM tracks WHERE track_id = ?""",
    ):
        connection.execute(statement, (track_id, source_id))
