"""The `fish` table, which summarizes each track in one row."""

import numpy as np
import pandas as pd

from finwake.pipeline.analysis import reasons

_BOUT_STATES = ("burst", "rest")
_FRAME_COLUMNS = ["frame", "time_s", "seconds", "depth_m", "water_temp_c", "reviewed"]


def summarize_tracks(
    frames: pd.DataFrame, boxes: pd.DataFrame, kinematics: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each track in `boxes`, sorted by track ID."""
    rows = frames[_FRAME_COLUMNS].iloc[boxes.frame_row].assign(track_id=boxes.track_id.to_numpy())
    table = rows.groupby("track_id").agg(
        first_frame=("frame", "first"),
        last_frame=("frame", "last"),
        first_s=("time_s", "first"),
        last_s=("time_s", "last"),
        in_view_s=("seconds", "sum"),
        depth_m=("depth_m", "mean"),
        water_temp_c=("water_temp_c", "mean"),
        reviewed=("reviewed", "all"),
    )
    table.insert(0, "species", boxes.groupby("track_id").species.first().astype(str))
    measured = kinematics[kinematics.speed_bl_s.notna()]
    state_masks = {state: measured.state == state for state in _BOUT_STATES}
    by_track = measured.assign(
        distance_bl=measured.speed_bl_s * measured.seconds,
        **{f"{state}s": measured.is_bout_start & mask for state, mask in state_masks.items()},
        **{f"{state}_s": measured.seconds * mask for state, mask in state_masks.items()},
    ).groupby("track_id")
    table["measured_s"] = by_track.seconds.sum().reindex(table.index, fill_value=0.0)
    table["length_px"] = kinematics.groupby("track_id").length_px.median()
    table["speed_bl_s"] = by_track.distance_bl.sum() / by_track.seconds.sum()
    table["max_speed_bl_s"] = by_track.speed_bl_s.max()
    table["turn_deg_s"] = by_track.turn_deg_s.mean()
    table["straightness"] = _compute_straightness(measured[measured.state != "rest"])
    for state in _BOUT_STATES:
        table[f"{state}s"] = by_track[f"{state}s"].sum().astype("Int64")
        table[f"{state}_s"] = by_track[f"{state}_s"].sum()
    lacks_speed, lacks_turn = table.speed_bl_s.isna(), table.turn_deg_s.isna()
    is_resting = table.rest_s >= table.measured_s / 2
    lacks_camera_motion, is_truncated = (
        kinematics.groupby("track_id")[name].sum() > 0
        for name in ("uncompensated_count", "truncated_count")
    )
    table["blank_because"] = np.select(
        [
            lacks_speed & lacks_camera_motion,
            lacks_speed & is_truncated,
            lacks_turn & is_resting,
            lacks_turn,
        ],
        [reasons.NO_BACKGROUND, reasons.AT_EDGE, reasons.AT_REST, reasons.TOO_BRIEF],
        "",
    )
    return table.reset_index()


def _compute_straightness(windows: pd.DataFrame) -> pd.Series:
    """Return net distance over path length per track, each summed over segments."""
    deltas = (windows.velocity * windows.seconds).to_numpy()
    terms = windows.assign(dx=deltas.real, dy=deltas.imag, distance=np.abs(deltas), window_count=1)
    by_segment = terms.groupby(["track_id", "segment_id"])
    segments = by_segment[["dx", "dy", "distance", "window_count"]].sum()
    segments = segments[segments.window_count > 1]  # a single window is always straight
    net_distance = np.hypot(segments.dx, segments.dy).groupby("track_id").sum()
    return net_distance / segments.distance.groupby("track_id").sum()
