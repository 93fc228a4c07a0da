"""Computes the geometry of a dive's charts, as SVG path data in a view box of 1000 units."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finwake.pipeline.analysis.tables import DiveTables
from finwake.pipeline.report.text import format_clock_time
from finwake.stages.core.types import Array

VIEW_BOX_SIZE = 1000
MAX_COLUMN_COUNT = 300  # more shows briefer events, and makes a larger page
BAR_OVERLAP = 0.2  # so that rounding leaves no gap between bars
MAX_PATH_POINTS = 600
_PATH_COLUMNS = ["stretch", "time_s", "seconds", "x_px", "y_px", "length_px", "state"]

type Ticks = list[tuple[float, str]]  # percent along an axis, and label


@dataclass(frozen=True)
class Panel:
    title: str
    css_class: str
    path_data: str
    ticks: Ticks


@dataclass(frozen=True)
class DiveProfile:
    panels: list[Panel]
    uncounted_path_data: str
    ticks: Ticks


def build_dive_profile(tables: DiveTables) -> DiveProfile | None:
    """Return the fish count, depth and temperature over time, or None if there is no duration."""
    frames = tables.frames
    if len(frames) < 2 or (duration_s := frames.time_s.iloc[-1] + frames.seconds.iloc[-1]) <= 0:
        return None
    column_count = max(min(MAX_COLUMN_COUNT, int(duration_s / frames.seconds.max())), 1)
    columns = frames.time_s / duration_s * column_count + 1e-3
    columns, width = columns.clip(upper=column_count - 1).astype(int), VIEW_BOX_SIZE / column_count
    counts = pd.Series(np.bincount(tables.visible_boxes.frame_row, minlength=len(frames))).where(
        frames.counted
    )
    maxima = counts.groupby(columns).max().reindex(range(column_count))
    _, max_count, ticks = compute_axis(0, max(maxima.fillna(0).max(), 1), min_step=1)
    bars = "".join(
        f"M{column * width:.1f} {VIEW_BOX_SIZE}v{-VIEW_BOX_SIZE * count / max_count:.0f}"
        f"h{width + BAR_OVERLAP:.2f}V{VIEW_BOX_SIZE}z"
        for column, count in maxima[maxima > 0].items()
    )
    title = "Fish seen" if tables.metadata.config.discover else "Fish tracked (not a count)"
    panels = [Panel(title, "count", bars, invert_ticks(ticks))]
    for name, title in (("depth_m", "Depth (m)"), ("water_temp_c", "Water (°C)")):
        if (means := frames[name].groupby(columns).mean().reindex(range(column_count))).count():
            low, high, ticks = compute_axis(means.min(), means.max(), min_step=0.1)
            ys = VIEW_BOX_SIZE * (means - low) / (high - low)
            if name != "depth_m":
                ys, ticks = VIEW_BOX_SIZE - ys, invert_ticks(ticks)
            line = _format_polyline((means.index + 0.5) * width, ys, means.shift().notna())
            panels.append(Panel(title, name, line, ticks))
    uncounted_path_data = "".join(
        f"M{column * width:.1f} 0h{width:.2f}V{VIEW_BOX_SIZE}h{-width:.2f}z"
        for column in maxima.index[maxima.isna()]
    )
    step_s = _round_step(duration_s / 7, (1, 2, 5, 10, 15, 30), 60)
    time_ticks = [
        (100 * time_s / duration_s, format_clock_time(time_s).removesuffix(".0"))
        for time_s in np.arange(0, duration_s, step_s)
    ]
    return DiveProfile(panels, uncounted_path_data, time_ticks)


def group_windows_by_track(paths: pd.DataFrame, track_ids: pd.Series) -> dict[int, np.recarray]:
    """Return the rows of `paths` as record arrays, since pandas is slow for many small tables."""
    paths = paths.loc[paths.track_id.isin(track_ids)]
    table = paths[_PATH_COLUMNS].fillna({"stretch": 0}).astype({"stretch": int})
    windows, groups = table.to_records(index=False), paths.groupby("track_id").indices
    return {track_id: windows[indices] for track_id, indices in groups.items()}


def build_path_chart(windows: np.recarray) -> dict[str, str] | None:
    """Return a track's path in pixels, the end of each segment, and a square view box."""
    if not len(windows := windows[~np.isnan(windows.x_px)].view(np.recarray)):
        return None
    windows = windows[:: math.ceil(len(windows) / MAX_PATH_POINTS)]
    xs, ys, is_end = windows.x_px, windows.y_px, np.diff(windows.stretch, append=-1) != 0
    size_px = 1.2 * max(np.ptp(xs), np.ptp(ys), 2 * np.median(windows.length_px))
    left, top = ((values.min() + values.max() - size_px) / 2 for values in (xs, ys))
    return {
        "line": _format_polyline(xs, ys, np.diff(windows.stretch, prepend=-1) == 0),
        "ends": _format_polyline(xs[is_end], ys[is_end], np.zeros(is_end.sum(), bool)),
        "x": f"{xs[-1]:.1f}",
        "y": f"{ys[-1]:.1f}",
        "view_box": f"{left:.1f} {top:.1f} {size_px:.1f} {size_px:.1f}",
    }


def build_ethogram(windows: np.recarray) -> dict[str, str]:
    """Return the path data of each state's bouts, from the track's first window to its last."""
    starts_s, ends_s = windows.time_s - windows.seconds / 2, windows.time_s + windows.seconds / 2
    scale = VIEW_BOX_SIZE / max(ends_s.max() - starts_s.min(), 1e-3)
    left, right = (((times_s - starts_s.min()) * scale).round() for times_s in (starts_s, ends_s))
    is_new_bout = (windows.state[1:] != windows.state[:-1]) | (left[1:] > right[:-1] + 1)
    bout_indices = np.flatnonzero([True, *is_new_bout])
    edges = np.minimum.reduceat(left, bout_indices), np.maximum.reduceat(right, bout_indices)
    path_data = dict.fromkeys(("unmeasured", "rest", "swim", "burst"), "")
    for state, start, end in dict.fromkeys(zip(windows.state[bout_indices], *edges, strict=True)):
        bar = f"M{start:.0f} 0H{max(end, start + 1):.0f}V1H{start:.0f}z"
        path_data[state or "unmeasured"] += bar
    return path_data


def compute_axis(low: float, high: float, min_step: float) -> tuple[float, float, Ticks]:
    """Return round limits that contain `low` and `high`, and about four ticks between them."""
    step = min_step * _round_step((high - low) / 4 / min_step, (1, 2, 5), 10)
    first = math.floor(low / step)
    count = max(math.ceil(high / step) - first, 1)
    ticks = [(100 * index / count, f"{(first + index) * step:g}") for index in range(count + 1)]
    return first * step, (first + count) * step, ticks


def invert_ticks(ticks: Ticks) -> Ticks:
    return [(100 - percent, label) for percent, label in ticks]


def _format_polyline(xs: Array, ys: Array, is_connected: Array) -> str:
    points = zip(xs.tolist(), ys.tolist(), np.where(is_connected, "L", "M"), strict=True)
    return "".join(f"{command}{x:.1f} {y:.1f}h0" for x, y, command in points if not math.isnan(y))


def _round_step(min_step: float, multipliers: tuple[int, ...], base: int) -> int:
    steps = (multiplier * base**power for power in range(20) for multiplier in multipliers)
    return next(step for step in steps if step >= min_step)
