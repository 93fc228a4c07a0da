"""The seabed area that passes a transect's counting line in each frame."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from finwake.pipeline.analysis import reasons
from finwake.pipeline.analysis.navigation import smooth_route
from finwake.pipeline.storage.sampling import SampleAttributes, Transect
from finwake.stages.core.types import Array

DEFAULT_COUNT_LINE = 0.5  # as a fraction of the frame's height, from the top
# Nearer to the horizontal, a small error in pitch or a slope gives a large error in width.
MIN_GRAZING_ANGLE_DEG = 10.0
MIN_DISTANCE_M = 0.5
# The seabed passes sideways if it moves this many frame widths, and twice as far as vertically.
MIN_LATERAL_FLOW_WIDTHS = 3.0


class SweptArea(NamedTuple):
    """One element per frame of a transect."""

    is_usable: Array  # whether a fish that crosses the line in this frame counts
    distances_m: Array  # 0 where the frame is not usable; NaN throughout if unknown
    areas_m2: Array  # the same
    distance_source: str
    width_source: str
    line_y_px: float
    flow_sign: int  # 1 if the seabed moves down the frame, and -1 if it moves up
    blank_reasons: list[str]


def compute_swept_area(
    frames: pd.DataFrame, transect: Transect, frame_size: tuple[int, int]
) -> SweptArea:
    """Multiply width by distance in each of `frames`, which are those of the transect's interval.

    A frame is usable if it is counted and has both. If none has, every counted frame is usable,
    so that the transect has a count but no density.
    """
    attributes, is_counted = transect.attributes, frames.counted.to_numpy()
    count_line = attributes.count_line or DEFAULT_COUNT_LINE
    line_y_px = count_line * frame_size[1]
    width_ratio = _compute_width_ratio(attributes, count_line, frame_size)
    speeds_m_s, distance_source = _merge_sources(_list_speed_sources(frames, transect), is_counted)
    width_sources = {
        "lasers": frames.get("laser_width_m", np.nan),
        "altitude": frames.altitude_m * width_ratio,
        "stated": attributes.width_m or np.nan,
    }
    widths_m, width_source = _merge_sources(width_sources, is_counted)
    distances_m = speeds_m_s * frames.seconds.to_numpy()
    has_area = np.isfinite(distances_m * widths_m)
    flow_px = _compute_net_flow(frames[is_counted], complex(frame_size[0] / 2, line_y_px))
    is_lateral = abs(flow_px.real) > max(
        2 * abs(flow_px.imag), MIN_LATERAL_FLOW_WIDTHS * frame_size[0]
    )
    conditions = {
        reasons.NO_DISTANCE: not distance_source,
        _get_missing_width_reason(attributes, width_ratio): not width_source,
        reasons.NO_SIMULTANEOUS_AREA: distance_source and width_source and not has_area.any(),
        reasons.NOT_MOVING: has_area.any() and distances_m[has_area].sum() < MIN_DISTANCE_M,
        reasons.LATERAL_FLOW: is_lateral,
    }
    blank_reasons = [reason for reason, is_true in conditions.items() if is_true]
    is_usable = is_counted if blank_reasons else has_area
    unknown = np.full(len(frames), np.nan)
    distances_m = np.where(is_usable, np.nan_to_num(distances_m), 0) if distance_source else unknown
    return SweptArea(
        is_usable,
        distances_m,
        unknown if blank_reasons else distances_m * np.nan_to_num(widths_m),
        distance_source,
        width_source,
        line_y_px,
        -1 if flow_px.imag < -frame_size[1] else 1,
        blank_reasons if is_counted.any() else [],
    )


def _list_speed_sources(frames: pd.DataFrame, transect: Transect) -> dict[str, Array | float]:
    if (distance_m := transect.attributes.distance_m) is None:
        route = smooth_route(frames, transect.attributes.smoothing_s)
        return {"positions": route.speed_m_s, "speed": frames.speed_m_s.to_numpy()}
    # A stated distance belongs to the whole interval, including any part that was not observed.
    counted = frames[frames.counted]
    from_s = counted.time_s.min() if transect.from_s is None else transect.from_s
    to_s = (counted.time_s + counted.seconds).max() if transect.to_s is None else transect.to_s
    return {"stated": distance_m / (to_s - from_s) if to_s > from_s else np.nan}


def _merge_sources(sources: dict[str, Array | float], is_counted: Array) -> tuple[Array, str]:
    """Return each counted frame's value from the first source that has one, and the names used."""
    merged, names = np.full(len(is_counted), np.nan), []
    for name, values in sources.items():
        is_filled = is_counted & np.isnan(merged) & np.isfinite(np.asarray(values))
        merged = np.where(is_filled, values, merged)
        if is_filled.any():
            names.append(name)
    return merged, " and ".join(names)


def _compute_width_ratio(
    attributes: SampleAttributes, count_line: float, frame_size: tuple[int, int]
) -> float:
    """Return the width at the line over the altitude, for a pinhole camera over a level seabed."""
    if attributes.field_of_view_deg is None or attributes.camera_pitch_deg is None:
        return math.nan
    image_width = 2 * math.tan(math.radians(attributes.field_of_view_deg) / 2)  # at unit depth
    line_offset = (count_line - 0.5) * image_width * frame_size[1] / max(frame_size[0], 1)
    pitch = math.radians(attributes.camera_pitch_deg)
    if math.degrees(pitch + math.atan(line_offset)) < MIN_GRAZING_ANGLE_DEG:
        return math.nan
    return image_width / (math.sin(pitch) + line_offset * math.cos(pitch))


def _get_missing_width_reason(attributes: SampleAttributes, width_ratio: float) -> str:
    if attributes.field_of_view_deg is None or attributes.camera_pitch_deg is None:
        return reasons.NO_WIDTH
    return reasons.LINE_NEAR_HORIZON if math.isnan(width_ratio) else reasons.NO_ALTITUDE


def _compute_net_flow(frames: pd.DataFrame, point_px: complex) -> complex:
    """Return the summed image motion of the background at a point."""
    zoom_roll = frames.camera_a.to_numpy() + 1j * frames.camera_b.to_numpy()
    translation = frames.camera_c.to_numpy() + 1j * frames.camera_d.to_numpy()
    return complex(np.nansum((zoom_roll - 1) * point_px + translation))
