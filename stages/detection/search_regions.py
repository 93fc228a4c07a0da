"""Chooses where to search for lost targets, from distance, motion and the time since a search."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from finwake.stages.core.boxes import compute_center, create_box_from_center
from finwake.stages.core.image_ops import create_thumbnail
from finwake.stages.core.messages import RedetectionRequest
from finwake.stages.core.transforms import IDENTITY_TRANSFORM, to_affine_matrix
from finwake.stages.core.types import (
    Array,
    Box,
    FrameInfo,
    Image,
    RedetectionQuery,
    SimilarityTransform,
)
from finwake.stages.motion.camera_motion import estimate_camera_motion

# A "side" is the square root of the area of the target's box.
POSITION_DEVIATION_SIDES = 1.0  # at the moment of the loss
POSITION_DEVIATION_SIDES_PER_S = 3.0
MIN_POSITION_PRIOR = 0.03  # far from the last position, where the prior is 1
DOUBLING_DIFFERENCE = 2.0  # the frame difference, in gray levels, that doubles a priority
MAX_MOTION_PRIOR = 8.0
COVERAGE_RADIUS_SIDES = 0.9  # of one search
MAX_FRAME_GAP_S = 0.4  # over a longer gap, parallax dominates the frame difference


@dataclass(slots=True)
class SearchRegionScheduler:
    """Keeps, for each lost target, the number of searches since each position was last covered."""

    previous: tuple[FrameInfo, Array] | None = None  # the last request's frame and thumbnail
    staleness: dict[int, Array] = field(default_factory=dict)
    search_count: int = 0

    def select_boxes(
        self, image: Image, request: RedetectionRequest, count: int
    ) -> list[tuple[RedetectionQuery, Box]]:
        """Return `count` boxes to search around, round-robin over the targets and at their size."""
        thumbnail, scale = create_thumbnail(image)
        motion_prior = self._compute_motion_prior(thumbnail, scale, request)
        queries = request.lost_tracks
        self.staleness = {
            query.track_id: staleness
            for query in queries
            if (staleness := self.staleness.get(query.track_id)) is not None
            and staleness.shape == thumbnail.shape
        }
        selections = []
        for _ in range(count):
            self.search_count += 1
            query = queries[self.search_count % len(queries)]
            staleness = self.staleness.setdefault(query.track_id, np.zeros_like(motion_prior))
            staleness += 1
            side = (query.box[2] * query.box[3]) ** 0.5 / scale
            position_prior = _compute_position_prior(thumbnail.shape, query, scale, side)
            priority = staleness * motion_prior * position_prior
            y, x = divmod(int(priority.argmax()), priority.shape[1])
            dx, dy = (int(COVERAGE_RADIUS_SIDES * (side * s / scale) ** 0.5) for s in query.box[2:])
            staleness[max(y - dy, 0) : y + dy + 1, max(x - dx, 0) : x + dx + 1] = 0
            box = create_box_from_center((x + 0.5) * scale, (y + 0.5) * scale, *query.box[2:])
            selections.append((query, box))
        return selections

    def _compute_motion_prior(
        self, thumbnail: Array, scale: float, request: RedetectionRequest
    ) -> Array:
        """Return weights from the difference to the previous request, outside other tracks."""
        previous, self.previous = self.previous, (request.frame, thumbnail)
        camera_motion = previous and _get_camera_motion(*previous, thumbnail, scale, request)
        if not previous or not camera_motion:
            return np.ones(thumbnail.shape, np.float32)
        matrix, size = to_affine_matrix(camera_motion) / (1, 1, scale), thumbnail.shape[::-1]
        aligned = cv2.warpAffine(previous[1], matrix, size, borderMode=cv2.BORDER_REPLICATE)
        difference = cv2.absdiff(thumbnail, aligned).astype(np.float32)
        for box in request.occupied_boxes:
            cv2.rectangle(difference, [round(value / scale) for value in box], 0, -1)
        return np.minimum(1 + cv2.blur(difference, (5, 5)) / DOUBLING_DIFFERENCE, MAX_MOTION_PRIOR)


def _get_camera_motion(
    previous_frame: FrameInfo,
    previous_thumbnail: Array,
    thumbnail: Array,
    scale: float,
    request: RedetectionRequest,
) -> SimilarityTransform | None:
    """Return the motion since `previous_frame`, or None if the two cannot be aligned."""
    frame, last_motion = request.frame, request.analysis.camera_motion
    if previous_thumbnail.shape != thumbnail.shape:
        return None
    if frame.sequence_number == previous_frame.sequence_number + 1:
        return last_motion or IDENTITY_TRANSFORM
    if frame.time_s - previous_frame.time_s > MAX_FRAME_GAP_S:
        return None
    # A live run skips frames when it is overloaded. Open water has no background to align.
    fallback = IDENTITY_TRANSFORM if last_motion is None else None
    return estimate_camera_motion(previous_thumbnail, thumbnail, scale) or fallback


def _compute_position_prior(
    shape: tuple[int, ...], query: RedetectionQuery, scale: float, side: float
) -> Array:
    growth = POSITION_DEVIATION_SIDES_PER_S * query.time_since_update_s
    deviation = side * (POSITION_DEVIATION_SIDES + growth)
    prior_x, prior_y = (
        np.exp(-0.5 * ((np.arange(length, dtype=np.float32) - center / scale) / deviation) ** 2)
        for length, center in zip(shape[::-1], compute_center(query.box), strict=True)
    )
    return MIN_POSITION_PRIOR + prior_y[:, None] * prior_x
