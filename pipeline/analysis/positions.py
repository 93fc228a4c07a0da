"""The route and the sightings of a dive, for maps."""

import numpy as np
import pandas as pd

from finwake.pipeline.analysis.navigation import smooth_route
from finwake.pipeline.storage.sampling import SampleAttributes

ROUTE_INTERVAL_S = 1.0
_SIGHTING_COLUMNS = ["frame", "time_s", "utc", "latitude_deg", "longitude_deg", "depth_m"]


def locate_frames(frames: pd.DataFrame, attributes: SampleAttributes) -> pd.DataFrame:
    """Return `frames` with smoothed positions."""
    route = smooth_route(frames, attributes.smoothing_s)
    return frames.assign(
        latitude_deg=route.latitude_deg.round(7), longitude_deg=route.longitude_deg.round(7)
    )


def fill_stated_values(frames: pd.DataFrame, attributes: SampleAttributes) -> pd.DataFrame:
    """Fill depth and position from the sheet if no frame has them, as for a camera with no log."""
    stated = {
        name: float(value)
        for name in ("latitude_deg", "longitude_deg", "depth_m")
        if (value := getattr(attributes, name)) is not None and not frames[name].count()
    }
    return frames.assign(**stated)


def build_route_table(located_frames: pd.DataFrame) -> pd.DataFrame:
    """Return about one position per second of the counted frames. `part` increases at each gap."""
    frames = located_frames
    rows = np.flatnonzero(frames.counted & frames.latitude_deg.notna())
    is_start = (np.diff(rows, prepend=-2) > 1) | frames.before_outage.to_numpy()[rows - 1]
    intervals = frames.time_s.to_numpy()[rows] // ROUTE_INTERVAL_S
    is_kept = is_start | np.roll(is_start, -1) | (np.diff(intervals, prepend=-1) != 0)
    route = frames[["time_s", "latitude_deg", "longitude_deg"]].iloc[rows[is_kept]]
    return route.assign(part=np.cumsum(is_start)[is_kept]).reset_index(drop=True)


def build_sighting_table(located_frames: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """Return a row per track, with the camera's position in the first frame that has both."""
    frame_rows = boxes.frame_row.to_numpy()
    has_position = located_frames.latitude_deg.notna().to_numpy()[frame_rows]
    boxes = boxes.loc[has_position, ["track_id", "species", "frame_row"]].drop_duplicates(
        "track_id"
    )
    frame_values = located_frames[_SIGHTING_COLUMNS].iloc[boxes.frame_row].reset_index(drop=True)
    tracks = boxes[["track_id", "species"]].astype({"species": str}).reset_index(drop=True)
    return tracks.join(frame_values)
