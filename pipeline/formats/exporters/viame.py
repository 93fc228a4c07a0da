"""VIAME CSV, which DIVE opens, with the telemetry beside it in `frame-metadata.csv`.

DIVE shows its frame n at n / fps seconds. For a video with gaps or a variable rate, the frame
numbers are therefore samples at a constant rate, and differ from the dive's.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from finwake.pipeline.formats.exporters.registry import VIAME_METADATA_FILE
from finwake.pipeline.formats.exporters.tracks import get_prediction_attributes, get_track_classes
from finwake.pipeline.formats.importers.annotations import DECIMAL_COUNT
from finwake.pipeline.storage.database import CHUNK_ROWS, DiveDatabase
from finwake.pipeline.storage.tracks_csv import format_telemetry_cells
from finwake.pipeline.telemetry.types import TELEMETRY_FIELDS
from finwake.pipeline.utils.csv_writer import (
    format_number_columns,
    format_text_cell,
    join_csv_lines,
    write_csv_lines,
)
from finwake.stages.core.types import Array

HEADER = (
    "# 1: Detection or Track-id,2: Video or Image Identifier,3: Unique Frame Identifier,"
    "4-7: Img-bbox(TL_x,TL_y,BR_x,BR_y),8: Detection or Length Confidence,"
    "9: Target Length (0 or -1 if invalid),10-11+: Repeated Species,Confidence Pairs or Attributes"
)
MAX_INTERVAL_DEVIATION = 0.5  # relative to the median; other intervals do not affect the rate
UNKNOWN_LENGTH = -1


def write_viame(path: Path, dive: DiveDatabase) -> None:
    frames, times_s = dive.read_frame_times()
    fps = _compute_sample_fps(dive, frames, times_s)
    samples, first_rows = np.unique((times_s * fps).round().astype(int), return_index=True)
    frames, times_s = frames[first_rows], times_s[first_rows]
    if dive.has_telemetry():
        lines = _iter_telemetry_lines(dive, frames, times_s, samples)
        write_csv_lines(path.with_name(VIAME_METADATA_FILE), ("frame", *TELEMETRY_FIELDS), lines)
    metadata = f"# metadata,fps: {fps:.10g}\n".encode()
    write_csv_lines(path, [HEADER], chain([metadata], _iter_box_lines(dive, frames, samples)))


def _compute_sample_fps(dive: DiveDatabase, frames: Array, times_s: Array) -> float:
    """Return the mean rate if every frame's time fits it, and otherwise the median rate."""
    fps, intervals_s = dive.compute_fps(), np.diff(times_s)
    if np.array_equal((times_s * fps).round(), frames) or not (intervals_s > 0).any():
        return fps
    median_s = np.quantile(intervals_s[intervals_s > 0], 0.5, method="lower")
    is_regular = abs(intervals_s - median_s) < MAX_INTERVAL_DEVIATION * median_s
    return round(1 / intervals_s[is_regular].mean(), 6)


def _iter_telemetry_lines(
    dive: DiveDatabase, frames: Array, times_s: Array, samples: Array
) -> Iterator[bytes]:
    for start in range(0, len(frames), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        telemetry_cells = format_telemetry_cells(dive, frames[rows], times_s[rows])
        yield join_csv_lines(format_number_columns(samples[rows]), telemetry_cells)


def _iter_box_lines(dive: DiveDatabase, frames: Array, samples: Array) -> Iterator[bytes]:
    # DIVE takes a track's last score for the whole track's, and hides a track if that is low.
    classes = get_track_classes(dive)
    labels = {
        track_id: format_text_cell(classes[track_id])
        + f",{min(max(score, 0), 1)}".removesuffix(".0").encode()
        for track_id, score in dive.get_track_scores().items()
    }
    predictions = get_prediction_attributes(dive)
    for track_id in labels:
        for name, value in predictions[track_id].items():
            labels[track_id] += b"," + format_text_cell(f"(trk-atr) {name} {value}")
    for chunk in dive.iter_seen_chunks():
        indices = np.searchsorted(frames, chunk["frame"], "right") - 1
        is_sampled = frames[indices] == chunk["frame"]
        rows = chunk[is_sampled]
        datetimes = (1000 * rows["time_s"] + 0.5).astype("i8").astype("datetime64[ms]")
        cells = format_number_columns(
            rows["track_id"],
            np.strings.slice(datetimes.astype(str), len("1970-01-01T"), None),
            samples[indices[is_sampled]],
            rows["x"],
            rows["y"],
            (rows["x"] + rows["w"]).round(DECIMAL_COUNT),
            (rows["y"] + rows["h"]).round(DECIMAL_COUNT),
            rows["confidence"],
            np.where(np.isnan(rows["length"]), UNKNOWN_LENGTH, rows["length"].astype(object)),
        )
        yield join_csv_lines(cells, map(labels.__getitem__, rows["track_id"].tolist()))
