"""Checks a database's integrity. SQLite has no checksums, and allows any type in any column."""

import sqlite3

import msgspec

from finwake.pipeline.storage.schema import FORMAT_1_TABLES, open_empty_database
from finwake.pipeline.utils.value_ranges import MAX_COORDINATE_PX, MAX_FRAME_INDEX, MAX_TIME_S

_IS_FRAME = f"typeof(frame) = 'integer' AND frame BETWEEN 0 AND {MAX_FRAME_INDEX}"
_IS_TIME = f"time_s BETWEEN 0 AND {MAX_TIME_S}"  # false for text and NULL
_IN_RANGE = f"BETWEEN -{MAX_COORDINATE_PX} AND {MAX_COORDINATE_PX}"
_CAMERA = "camera_a, camera_b, camera_c, camera_d"
# The invariant of each table's rows.
_RULES = {
    "about": "typeof(key) = 'text' AND typeof(value) = 'text'",
    "orders": f"{_IS_FRAME} AND typeof(body) = 'text'",
    "marks": f"{_IS_FRAME} AND {_IS_TIME} AND typeof(label) = 'text'",
    "species": "typeof(name) = 'text'",
    "frames": f"""{_IS_FRAME} AND {_IS_TIME} AND dark IN (0, 1) AND saturated IN (0, 1)
        AND (coalesce({_CAMERA}) IS NULL
             OR (min({_CAMERA}) {_IN_RANGE} AND max({_CAMERA}) {_IN_RANGE}
                 AND (camera_a OR camera_b)))
        AND (telemetry IS NULL OR (typeof(telemetry) = 'text' AND json_valid(telemetry)
             AND telemetry GLOB '{{*}}' AND telemetry NOT GLOB '*:[^-0-9]*'))
        AND NOT EXISTS (SELECT 1 FROM frames AS previous
                        WHERE previous.frame = frames.frame - 1
                        AND previous.time_s > frames.time_s)""",
    "boxes": f"""{_IS_FRAME} AND typeof(track_id) = 'integer'
        AND track_id BETWEEN 0 AND {MAX_FRAME_INDEX} AND x {_IN_RANGE} AND y {_IN_RANGE}
        AND w BETWEEN 0 AND {MAX_COORDINATE_PX} AND h BETWEEN 0 AND {MAX_COORDINATE_PX}
        AND status IN ('seen', 'predicted') AND confidence {_IN_RANGE}""",
    "imported_lengths": f"length BETWEEN 0 AND {MAX_COORDINATE_PX}",
    "tracks": f"""{_IS_FRAME} AND fish_probability BETWEEN 0 AND 1 AND is_counted IN (0, 1)
        AND typeof(summary) = 'text' AND json_valid(summary)
        AND ifnull(detector_score, 0) BETWEEN 0 AND 1 AND typeof(detector_species) = 'text'""",
}
# Errors that the file system or another process causes, in a database that may be intact.
_EXTERNAL_ERROR_NAMES = ("LOCKED", "READONLY", "CANTOPEN", "IOERR", "FULL", "NOMEM")


def find_corruption(connection: sqlite3.Connection, format_version: int) -> str:
    """Read every row, and describe the first corruption. Return "" if there is none."""
    with open_empty_database() as expected:
        names = expected.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        tables = FORMAT_1_TABLES if format_version == 1 else [name for (name,) in names]
        for table in tables:
            query = f"SELECT cid, name, type, pk FROM pragma_table_info('{table}', 'main')"
            if connection.execute(query).fetchall() != expected.execute(query).fetchall():
                return f"table {table} is missing or has other columns"
    if (result := connection.execute("PRAGMA main.quick_check(1)").fetchone()[0]) != "ok":
        return result.splitlines()[-1]
    for table in tables:
        rule = _RULES.get(table, "TRUE")
        is_violated = f"CASE WHEN {rule} THEN 0 ELSE 1 END"  # faster than IS NOT; handles NULL
        if connection.execute(f"SELECT 1 FROM main.{table} WHERE {is_violated} LIMIT 1").fetchall():
            return f"a row of {table} holds an impossible value"
    return ""


def format_database_error(error: BaseException | None) -> str:
    """Describe a database error, to follow the file's name. Return "" for any other error."""
    # SQLite's message can quote corrupt bytes, which Python then fails to decode.
    if not isinstance(error, sqlite3.DatabaseError | msgspec.DecodeError | UnicodeDecodeError):
        return ""
    cause = " ".join(str(error).encode("ascii", "replace").decode().split())[:120]
    error_name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    if error_name.startswith("BUSY"):
        return "is locked by a run that is tracking it, or by another program: wait until that ends"
    if error_name.startswith(_EXTERNAL_ERROR_NAMES):
        return f"cannot be used: {cause}"
    return f"is damaged ({cause}): restore a copy, or track its video again with --overwrite"
