"""Estimates pan, zoom and roll between two thumbnails, by optical flow on a grid."""

from functools import cache

import cv2
import numpy as np

from finwake.stages.core.transforms import IDENTITY_TRANSFORM
from finwake.stages.core.types import Array, SimilarityTransform

GRID_SIZE = (6, 4)  # columns and rows; robustness to a large fish against CPU time
FLOW_WINDOW_PX = 11
INLIER_THRESHOLD_PX = 0.35  # a larger residual is a moving object or parallax
MIN_INLIER_COUNT = 6
MIN_MOTION_PX = 0.04  # less is noise, and a fixed camera must give exactly the identity


@cache
def _create_grid(height: int, width: int) -> Array:
    xs, ys = ((np.arange(count) + 0.5) / count for count in GRID_SIZE)
    return np.stack(np.meshgrid(xs * width, ys * height), -1).reshape(-1, 2).astype("f4")


def estimate_camera_motion(
    previous_thumbnail: Array, thumbnail: Array, scale: float
) -> SimilarityTransform | None:
    """Return the motion in frame pixels, or None if too few grid points agree.

    `scale` is the frame size divided by the thumbnail size.
    """
    start = _create_grid(*thumbnail.shape)
    end, status, _ = cv2.calcOpticalFlowPyrLK(
        previous_thumbnail,
        thumbnail,
        start,
        start.copy(),
        winSize=(FLOW_WINDOW_PX, FLOW_WINDOW_PX),
        maxLevel=1,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.03),
        flags=cv2.OPTFLOW_LK_GET_MIN_EIGENVALS,
    )
    is_tracked = status.ravel().view(bool)
    start, end = start[is_tracked], end[is_tracked]
    if len(start) < MIN_INLIER_COUNT:
        return None
    if 2 * np.count_nonzero(np.abs(end - start).sum(axis=1) < 2 * MIN_MOTION_PX) > len(start):
        return IDENTITY_TRANSFORM
    matrix, inliers = cv2.estimateAffinePartial2D(
        start, end, ransacReprojThreshold=INLIER_THRESHOLD_PX, maxIters=30, refineIters=1
    )
    if matrix is None or np.count_nonzero(inliers) < MIN_INLIER_COUNT:
        return None
    (a, _, c), (b, _, d) = matrix.tolist()
    return a, b, c * scale, d * scale
