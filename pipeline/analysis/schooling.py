"""Group measures per time window: nearest-neighbor distance and polarisation."""

import numpy as np
import pandas as pd

from finwake.pipeline.analysis.bins import Bins
from finwake.stages.core.types import Array

PAIR_CHUNK_SIZE = 2_000_000  # larger chunks are no faster, and use more memory


def compute_schooling_metrics(boxes: pd.DataFrame, kinematics: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each window in `kinematics`; `frame_row` is the window's middle frame."""
    windows, window_indices, track_counts = np.unique(
        kinematics.window_index, return_inverse=True, return_counts=True
    )
    by_window = Bins(window_indices, len(windows))
    frame_rows = kinematics.frame_row.to_numpy()
    median_offsets = np.cumsum(track_counts) - track_counts + (track_counts - 1) // 2
    middle_rows = frame_rows[np.lexsort((frame_rows, window_indices))][median_offsets]

    moving_rows = np.flatnonzero(kinematics.direction_deg.notna())
    angles = np.angle(kinematics.velocity.to_numpy()[moving_rows])
    polarisation = np.hypot(
        by_window.compute_means(moving_rows, np.cos(angles)),
        by_window.compute_means(moving_rows, np.sin(angles)),
    )
    has_moving_pair = by_window.compute_sums(moving_rows, np.ones(len(moving_rows))) > 1

    # Distances are measured within one frame, so camera motion does not affect them.
    boxes = boxes[np.isin(boxes.frame_row, middle_rows)]
    keys = pd.MultiIndex.from_arrays([kinematics.track_id, middle_rows[window_indices]])
    rows = keys.get_indexer(pd.MultiIndex.from_arrays([boxes.track_id, boxes.frame_row]))
    nearest_px = by_window.compute_means(rows, _compute_nearest_neighbor_distances(boxes))
    length_px = by_window.compute_means(rows, kinematics.length_px.to_numpy()[rows])
    columns = {
        "frame_row": middle_rows,
        "polarisation": np.where(has_moving_pair, polarisation, np.nan),
        "nearest_px": nearest_px,
        "nearest_bl": nearest_px / length_px,
    }
    return pd.DataFrame(columns)


def _compute_nearest_neighbor_distances(boxes: pd.DataFrame) -> Array:
    """Return each box center's distance to the nearest in its frame; `boxes` is sorted by frame."""
    x, y, w, h = (boxes[name].to_numpy() for name in "xywh")
    centers = x + w / 2 + 1j * (y + h / 2)
    frame_counts = np.unique(boxes.frame_row, return_counts=True)[1]
    count_by_box = frame_counts.repeat(frame_counts)
    nearest_px = np.full(len(boxes), np.nan)
    for count in np.unique(frame_counts[frame_counts > 1]):
        rows_by_frame = np.flatnonzero(count_by_box == count).reshape(-1, count)
        chunk_count = 1 + rows_by_frame.size * count // PAIR_CHUNK_SIZE
        for rows in np.array_split(rows_by_frame, chunk_count):
            distances = np.abs(centers[rows][:, :, None] - centers[rows][:, None, :])
            nearest_px[rows] = (distances + np.diag(np.full(count, np.inf))).min(axis=2)
    return nearest_px
