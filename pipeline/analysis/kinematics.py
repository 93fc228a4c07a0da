"""The velocity of each fish per time window, compensated for camera motion.

Points are complex numbers, so the camera's zoom and roll are a product and its pan is a sum. A
segment is a run of consecutive frames in which a track's displacement can be measured. The user
docs call a window a "step" and a segment a "stretch".
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from finwake.pipeline.analysis import reasons
from finwake.pipeline.analysis.config import AnalysisConfig
from finwake.pipeline.analysis.loading import compute_median_frame_interval_s
from finwake.pipeline.storage.database import CAMERA_COLUMNS
from finwake.stages.core.types import Array

WINDOW_DURATION_S = 0.5  # shorter resolves briefer bursts, and passes more jitter
MIN_WINDOW_FRAMES = 4  # lengthens the window at a low frame rate
MIN_FIT_FRAMES = 3
MIN_FIT_SPAN_RATIO = 0.35  # the fraction of a window that the fitted frames must span
EDGE_MARGIN_PX = 0.5  # a box this near the frame's edge is truncated, which biases its center
# Body length is a rolling median over this many windows, which outlasts the foreshortening of a
# turn. More windows lag further behind a fish that approaches the camera.
LENGTH_WINDOW_COUNT = 9
DIAGONAL_LENGTH_RATIO = 0.9  # body length over box diagonal, for a fish that swims at 45°
BOX_CHUNK_SIZE = 100_000  # larger chunks are no faster, and use more memory
_MEAN_COLUMNS = ("time_s", "x_px", "y_px", "long_side_px", "diagonal_px")
_SUM_COLUMNS = ["seconds", "uncompensated_count", "truncated_count"]


def compute_window_duration_s(frames: pd.DataFrame) -> float:
    interval_s = compute_median_frame_interval_s(frames.time_s.to_numpy())
    return max(WINDOW_DURATION_S, round(MIN_WINDOW_FRAMES * interval_s, 3))


def compute_kinematics(
    frames: pd.DataFrame, boxes: pd.DataFrame, frame_size: tuple[int, int], config: AnalysisConfig
) -> pd.DataFrame:
    """Return a row for each track and each window in which it has a box, sorted in that order."""
    window_s = compute_window_duration_s(frames)
    log_zoom_roll = np.nancumsum(np.log((frames.camera_a + 1j * frames.camera_b).to_numpy()))
    chunks = []
    for row_offset, chunk_boxes in _iter_track_chunks(boxes):
        rows = _compute_displacements(frames, log_zoom_roll, chunk_boxes, frame_size)
        rows["segment_id"] += row_offset
        rows["window_index"] = (rows.time_s / window_s + 1e-6).astype(int)
        chunks.append(_fit_velocities(rows))
    windows = pd.concat(chunks, ignore_index=True)
    by_window = windows.groupby(["track_id", "window_index"], sort=False)
    windows[_SUM_COLUMNS] = by_window[_SUM_COLUMNS].transform("sum")
    # Where several segments share a window, the longest represents it.
    windows = windows.loc[by_window.frame_count.idxmax()].reset_index(drop=True)
    is_measured = (windows.frame_count >= MIN_FIT_FRAMES) & (
        windows.span_s >= MIN_FIT_SPAN_RATIO * window_s
    )
    windows["length_px"] = _estimate_body_lengths(windows, config)
    windows["velocity"] = (windows.velocity / windows.length_px).where(is_measured)
    windows["speed_bl_s"] = speed = np.abs(windows.velocity)
    is_moving = speed >= config.rest_below
    direction_deg = np.degrees(windows.roll + np.angle(windows.velocity))
    windows["direction_deg"] = direction_deg.where(is_moving) % 360
    is_contiguous = (windows.segment_id.diff() == 0) & (windows.window_index.diff() == 1)
    heading_deg = pd.Series(np.angle(windows.velocity, deg=True)).where(is_moving)
    turn_deg = heading_deg.diff().where(is_contiguous)
    windows["turn_deg_s"] = np.abs((turn_deg + 180) % 360 - 180) / windows.time_s.diff()
    windows["state"] = np.select(
        [speed >= config.burst_above, is_moving, is_measured], ["burst", "swim", "rest"], ""
    )
    windows["is_bout_start"] = ~is_contiguous | (windows.state != windows.state.shift())
    windows[["x_px", "y_px"]] = windows[["x_px", "y_px"]].where(is_measured, axis=0)
    windows["blank_because"] = np.select(
        [
            is_measured & ~is_moving,
            is_measured,
            windows.uncompensated_count > 0,
            windows.truncated_count > 0,
        ],
        [reasons.AT_REST, "", reasons.NO_BACKGROUND, reasons.AT_EDGE],
        reasons.TOO_BRIEF,
    )
    return windows


def _iter_track_chunks(boxes: pd.DataFrame) -> Iterator[tuple[int, pd.DataFrame]]:
    """Yield the boxes sorted by track, in chunks of whole tracks, each with its row offset."""
    order = np.argsort(boxes.track_id.to_numpy(), kind="stable")
    track_ids = boxes.track_id.to_numpy()[order]
    offsets = np.unique([0, *np.searchsorted(track_ids, track_ids[::BOX_CHUNK_SIZE])])
    for offset, rows in zip(offsets, np.split(order, offsets[1:]), strict=True):
        yield offset, boxes.iloc[rows]


def _compute_displacements(
    frames: pd.DataFrame, log_zoom_roll: Array, boxes: pd.DataFrame, frame_size: tuple[int, int]
) -> pd.DataFrame:
    """Return each box's compensated displacement since the start of its segment.

    `log_zoom_roll` holds, for each frame, the complex logarithm of the camera's cumulative zoom
    and roll.
    """
    frame_rows, track_ids = boxes.frame_row.to_numpy(), boxes.track_id.to_numpy()
    x, y, w, h = (boxes[name].to_numpy() for name in "xywh")
    a, b, c, d = (frames[name].to_numpy()[frame_rows] for name in CAMERA_COLUMNS)
    zoom_roll, translation, log_zoom_roll = a + 1j * b, c + 1j * d, log_zoom_roll[frame_rows]
    centers = x + w / 2 + 1j * (y + h / 2)
    deltas = centers - (zoom_roll * np.roll(centers, 1) + translation)
    margins = np.minimum.reduce([x, y, frame_size[0] - x - w, frame_size[1] - y - h])
    is_truncated = margins < EDGE_MARGIN_PX
    is_consecutive = (np.diff(track_ids, prepend=-1) == 0) & (np.diff(frame_rows, prepend=-2) == 1)
    is_consecutive &= ~frames.before_outage.to_numpy()[frame_rows - 1]
    is_linked = is_consecutive & ~np.isnan(deltas) & ~is_truncated & ~np.roll(is_truncated, 1)
    segment_ids = np.cumsum(~is_linked) - 1
    start_rows = np.flatnonzero(~is_linked)[segment_ids]
    deltas[~is_linked] = 0
    # A long approach zooms without bound, so the scale is clipped to keep the path finite.
    relative_log_zoom_roll = log_zoom_roll - log_zoom_roll[start_rows]
    relative_log_zoom_roll.real = relative_log_zoom_roll.real.clip(-5, 30)
    path = _accumulate_by_segment(deltas / np.exp(relative_log_zoom_roll), start_rows)
    path += centers[start_rows]
    roll = log_zoom_roll.imag
    columns = {
        "track_id": track_ids,
        "frame_row": frame_rows,
        "segment_id": segment_ids,
        "time_s": frames.time_s.to_numpy()[frame_rows],
        "seconds": frames.seconds.to_numpy()[frame_rows],
        "roll": roll,
        "displacement": _accumulate_by_segment(deltas * np.exp(-1j * roll), start_rows),
        "x_px": path.real,
        "y_px": path.imag,
        "long_side_px": np.maximum(w, h),
        "diagonal_px": np.hypot(w, h),
        "uncompensated_count": is_consecutive & np.isnan(translation),
        "truncated_count": is_truncated,
    }
    return pd.DataFrame(columns, copy=False)


def _accumulate_by_segment(values: Array, start_rows: Array) -> Array:
    cumulative = np.cumsum(values)
    return cumulative - cumulative[start_rows]


def _fit_velocities(rows: pd.DataFrame) -> pd.DataFrame:
    """Fit a least-squares velocity to each part of a segment that lies in one window."""
    is_start = ((rows.segment_id.diff() != 0) | (rows.window_index.diff() != 0)).to_numpy()
    start_rows, fit_indices = np.flatnonzero(is_start), np.cumsum(is_start) - 1
    frame_counts = np.diff(start_rows, append=len(rows))

    def sum_by_fit(values: Array | pd.Series) -> Array:
        return np.add.reduceat(np.asarray(values) + 0, start_rows)  # + 0 makes booleans integers

    middle_rows = rows.iloc[start_rows + frame_counts // 2].reset_index(drop=True)
    fits = middle_rows[["track_id", "frame_row", "segment_id", "window_index", "roll"]].assign(
        frame_count=frame_counts,
        **{name: sum_by_fit(rows[name]) / frame_counts for name in _MEAN_COLUMNS},
        **{name: sum_by_fit(rows[name]) for name in _SUM_COLUMNS},
    )
    times_s = rows.time_s.to_numpy()
    offsets_s = times_s - fits.time_s.to_numpy()[fit_indices]
    fits["span_s"] = times_s[start_rows + frame_counts - 1] - times_s[start_rows]
    covariance = sum_by_fit(offsets_s * rows.displacement)
    fits["velocity"] = covariance / np.maximum(sum_by_fit(offsets_s**2), 1e-12)
    return fits


def _estimate_body_lengths(windows: pd.DataFrame, config: AnalysisConfig) -> pd.Series:
    """Use the heading, since a box's shape cannot tell a deep-bodied fish from a slanted one."""
    side_px = windows.long_side_px
    is_moving = np.abs(windows.velocity) >= config.rest_below * side_px
    slant_weight = is_moving * np.sin(2 * (windows.roll + np.angle(windows.velocity))) ** 2
    excess_px = (DIAGONAL_LENGTH_RATIO * windows.diagonal_px - side_px).clip(0)
    lengths_px = side_px + slant_weight * excess_px
    is_valid = ((windows.truncated_count == 0) | (windows.frame_count > 1)) & (lengths_px > 0)
    is_new_visit = (windows.track_id.diff() != 0) | (
        windows.window_index.diff() > LENGTH_WINDOW_COUNT
    )
    by_visit = lengths_px.where(is_valid).groupby(is_new_visit.cumsum())
    return by_visit.rolling(LENGTH_WINDOW_COUNT, min_periods=1, center=True).median().droplevel(0)
