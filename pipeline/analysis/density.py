"""Counts the fish that cross a transect's line, and estimates their density."""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd

from finwake.pipeline.analysis.swept_area import SweptArea
from finwake.stages.core.types import Array

CONFIDENCE_LEVEL = 0.95
# Dispersion is estimated from this many parts of equal area. More parts give a steadier estimate,
# and divide more schools.
DISPERSION_PART_COUNT = 20
EDGE_MARGIN_RATIO = 0.005  # of the frame's width; a box this near a side is truncated by it


def find_line_crossings(
    boxes: pd.DataFrame, swept_area: SweptArea, first_row: int, frame_width_px: int
) -> pd.DataFrame:
    """Return `track_id`, `species` and `frame_row` of each track that counts in a transect.

    A track counts once, where its center first passes the line in the direction of the seabed. A
    track that starts behind the line does not count, since the vehicle has already passed it.

    Args:
        boxes: The visible boxes in the transect's frames, sorted by frame.
        swept_area: The line, and the frames in which a crossing counts.
        first_row: The `frame_row` of the transect's first frame.
        frame_width_px: The width of the frame, whose sides bound the strip.
    """
    offsets_px = (boxes.y + boxes.h / 2 - swept_area.line_y_px) * swept_area.flow_sign
    boxes = boxes.assign(is_behind=offsets_px >= 0)
    first_boxes = boxes.drop_duplicates("track_id")
    is_approaching = boxes.track_id.isin(first_boxes.track_id[~first_boxes.is_behind])
    crossings = boxes[boxes.is_behind & is_approaching].drop_duplicates("track_id")
    is_usable = swept_area.is_usable[crossings.frame_row.to_numpy() - first_row]
    is_inside = _is_center_inside(crossings, frame_width_px)
    return crossings.loc[is_usable & is_inside, ["track_id", "species", "frame_row"]]


def _is_center_inside(boxes: pd.DataFrame, frame_width_px: int) -> pd.Series:
    """A fish at a side belongs to the strip if at least half of a typical fish is visible.

    Counting every partly visible fish would widen the strip by up to one body length.
    """
    margins_px = np.minimum(boxes.x, frame_width_px - boxes.x - boxes.w)
    is_whole = margins_px > EDGE_MARGIN_RATIO * frame_width_px
    return is_whole | ~(boxes.w < boxes.w[is_whole].median() / 2)


def estimate_density(crossing_rows: Array, areas_m2: Array) -> tuple[float, float, float]:
    """Return fish per square metre, and the bounds of its quasi-Poisson confidence interval.

    Args:
        crossing_rows: For each fish, the index in `areas_m2` of the frame in which it crossed.
        areas_m2: The area of each frame. If their sum is NaN or 0, the results are NaN.
    """
    if not (area_m2 := float(areas_m2.sum())) > 0:
        return math.nan, math.nan, math.nan
    count, dispersion = len(crossing_rows), 1.0
    if count:
        fractions = np.cumsum(areas_m2)[crossing_rows] / area_m2
        part_counts = np.histogram(fractions.clip(0, 1), DISPERSION_PART_COUNT, (0, 1))[0]
        dispersion = max(1.0, float(part_counts.var(ddof=1) / part_counts.mean()))
    tail = (1 - CONFIDENCE_LEVEL) / 2
    lower = _compute_gamma_quantile(count / dispersion, tail) if count else 0.0
    upper = _compute_gamma_quantile(count / dispersion + 1, 1 - tail)
    return count / area_m2, dispersion * lower / area_m2, dispersion * upper / area_m2


def _compute_gamma_quantile(shape: float, probability: float) -> float:
    """Use the Wilson-Hilferty approximation, which avoids a dependency on SciPy."""
    z_score = NormalDist().inv_cdf(probability)
    return shape * max(1 - 1 / (9 * shape) + z_score / (3 * math.sqrt(shape)), 0) ** 3
