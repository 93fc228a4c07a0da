"""Writes `tracks.csv`: one row per track and frame, with the frame's telemetry."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.telemetry.types import TELEMETRY_FIELDS
from finwake.pipeline.utils.csv_writer import (
    format_number_cells,
    format_text_cell,
    format_utc_cells,
    join_csv_lines,
    write_csv_lines,
)
from finwake.stages.core.types import Array, TrackRecord

TRACKS_FILE = "tracks.csv"
PREDICTION_COLUMNS = ("predicted_species", "species_probability")
TRACKS_COLUMNS = (
    *TrackRecord.__struct_fields__,
    *PREDICTION_COLUMNS,
    "utc",
    *TELEMETRY_FIELDS,
    "fish_probability",
    "detector_score",
)

# By column name: the values by track id, and the value of a track that has none.
type TrackColumns = dict[str, tuple[Mapping[int, Any], Any]]


def write_tracks_csv(path: Path, database: DiveDatabase) -> None:
    write_csv_lines(path, TRACKS_COLUMNS, _iter_lines(database))


def format_iso_utc(epoch_s: float) -> str:
    return format_utc_cells(np.array([epoch_s]))[0].decode()


def format_telemetry_cells(database: DiveDatabase, frames: Array, times_s: Array) -> list[bytes]:
    """Return the joined cells of every telemetry field, for each of the sorted `frames`."""
    columns, missing = database.get_telemetry(frames, times_s), np.full(len(frames), np.nan)
    return format_number_cells(
        np.column_stack([columns.get(name, missing) for name in TELEMETRY_FIELDS]).tolist()
    )


def read_track_columns(database: DiveDatabase) -> TrackColumns:
    """Return the columns of `tracks.csv` that have one value per track."""
    predictions = database.get_predictions().items()
    return {
        "species": (database.get_species(), ""),
        "predicted_species": ({track_id: row.species for track_id, row in predictions}, ""),
        "species_probability": (
            {track_id: row.probability for track_id, row in predictions if row.probability},
            np.nan,
        ),
        "fish_probability": (database.get_fish_probabilities(), np.nan),
        "detector_score": (database.get_detector_scores(), np.nan),
    }


def join_track_columns(
    box_frames: Array, track_ids: Array, frame_columns: Mapping[str, Any], tracks: TrackColumns
) -> dict[str, Any]:
    """Return the per-frame and per-track columns with one element for each box.

    Args:
        box_frames: Each box's frame index.
        track_ids: Each box's track id.
        frame_columns: Arrays with one element per frame, of which `frame` is sorted.
        tracks: The per-track columns.
    """
    frame_rows = np.searchsorted(frame_columns["frame"], box_frames)
    unique_ids, track_rows = np.unique(track_ids, return_inverse=True)
    columns = {name: values[frame_rows] for name, values in frame_columns.items()}
    for name, (values, default) in tracks.items():
        dtype = float if isinstance(default, float) else object
        per_track = [values.get(track_id, default) for track_id in unique_ids.tolist()]
        columns[name] = np.array(per_track, dtype)[track_rows]
    return columns


def _iter_lines(database: DiveDatabase) -> Iterator[bytes]:
    """Each frame's and each track's cells are formatted once, and then joined to the boxes."""
    start_utc_s = database.get_metadata().start_utc_s
    track_cells: TrackColumns = {
        name: ({track_id: _format_cell(value) for track_id, value in values.items()}, b"")
        for name, (values, _) in read_track_columns(database).items()
    }
    for rows in database.iter_row_chunks():
        box_frames, track_ids = (np.array([row[index] for row in rows]) for index in (0, 2))
        frames, first_rows = np.unique(box_frames, return_index=True)
        times_s = np.array([rows[index][1] for index in first_rows.tolist()])
        utc_cells = format_utc_cells(times_s + (np.nan if start_utc_s is None else start_utc_s))
        frame_cells = {
            "frame": frames,
            "utc": np.array(utc_cells, object),
            "telemetry": np.array(format_telemetry_cells(database, frames, times_s), object),
        }
        cells = join_track_columns(box_frames, track_ids, frame_cells, track_cells)
        names = dict.fromkeys(["species", *PREDICTION_COLUMNS, "utc", "telemetry", *track_cells])
        yield join_csv_lines(format_number_cells(rows), *(cells[name].tolist() for name in names))


def _format_cell(value: str | float) -> bytes:
    return format_text_cell(value) if isinstance(value, str) else repr(value).encode()
