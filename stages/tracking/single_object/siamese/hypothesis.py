"""A secondary hypothesis for a target whose box grows suddenly, as when an untracked fish passes.

The network boxes both fish as one, and the track may leave with either. The hypothesis keeps the
earlier size, velocity and appearance, and replaces the track if a fish emerges that fits it better.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from finwake.stages.core.boxes import (
    compute_center,
    compute_centers,
    compute_ioa,
    compute_iou_batch,
    compute_length,
    create_box_from_center,
)
from finwake.stages.core.parameters import SIAMESE
from finwake.stages.core.types import Array, Box
from finwake.stages.tracking.single_object.siamese.appearance import AppearanceModel

SNAPSHOT_COUNT = 4
MAX_GROWTH_TIME_S, LIFETIME_S, MEASUREMENT_INTERVAL_S = 0.6, 1.2, 0.05
MIN_RELATIVE_SCORE = 0.65
SIZE_DEVIATION, POSITION_DEVIATION = 0.3, 0.7  # of the logarithm of the length, and in lengths
MIN_LIKELIHOOD, MIN_LIKELIHOOD_RATIO = 0.5, 1.5  # the ratio is to the track's likelihood
MAX_TRACK_IOU = 0.5  # a proposal that overlaps a track more is that track's fish
MAX_SEPARATED_IOA = 0.35  # with the track's box
MIN_CONSECUTIVE_HITS = 2


@dataclass(slots=True)
class TargetSnapshot:
    """A target at one appearance update."""

    time_s: float
    box: Box
    appearance: AppearanceModel


@dataclass(slots=True)
class SecondaryHypothesis:
    appearance: AppearanceModel
    length_px: float
    velocity: tuple[float, float]
    box: Box
    time_s: float
    start_s: float
    hit_count: int = 0

    def advance_time(self, time_s: float) -> bool:
        """Move the box to `time_s` and return True, if a measurement is due."""
        if (elapsed_s := time_s - self.time_s) < MEASUREMENT_INTERVAL_S:
            return False
        (x, y), (speed_x, speed_y) = compute_center(self.box), self.velocity
        center = x + speed_x * elapsed_s, y + speed_y * elapsed_s
        self.box, self.time_s = create_box_from_center(*center, *self.box[2:]), time_s
        return True

    def update_box(self, boxes: Array, scores: Array, track_boxes: Sequence[Box]) -> bool:
        """Move to the best proposal. Return whether it replaces the first of `track_boxes`."""
        likelihoods = self._compute_likelihoods(np.concatenate([boxes, track_boxes[:1]]))
        ious = compute_iou_batch(boxes[:, None], np.array(track_boxes)).max(axis=1)
        scores = scores * (ious < MAX_TRACK_IOU) / self.appearance.mean_score
        best = int((scores * likelihoods[:-1]).argmax())
        if scores[best] < MIN_RELATIVE_SCORE or likelihoods[best] < MIN_LIKELIHOOD:
            self.hit_count = 0
            return False
        self.box = tuple(boxes[best].tolist())
        if compute_ioa(self.box, track_boxes[0]) < MAX_SEPARATED_IOA:
            is_better = likelihoods[best] > MIN_LIKELIHOOD_RATIO * likelihoods[-1]
            self.hit_count += 1 if is_better else -MIN_CONSECUTIVE_HITS
        return self.hit_count >= MIN_CONSECUTIVE_HITS

    def _compute_likelihoods(self, boxes: Array) -> Array:
        size_errors = np.log(np.hypot(boxes[:, 2], boxes[:, 3]) / self.length_px) / SIZE_DEVIATION
        offsets = compute_centers(boxes) - compute_center(self.box)
        position_errors = np.hypot(*offsets.T) / (POSITION_DEVIATION * self.length_px)
        return np.exp(-0.5 * (size_errors**2 + position_errors**2))


def create_hypothesis(
    snapshots: Sequence[TargetSnapshot], box: Box, time_s: float
) -> SecondaryHypothesis | None:
    """Return a hypothesis if `box` is much larger than the recent snapshots."""
    if len(snapshots) < 2:
        return None
    # The latest snapshot may already show both fish.
    first, last = snapshots[0], snapshots[max(len(snapshots) - 2, 1)]
    length_px = compute_length(last.box)
    growth = compute_length(box) / max(compute_length(first.box), length_px)
    if time_s - last.time_s > MAX_GROWTH_TIME_S or growth < SIAMESE.merge_size_ratio:
        return None
    displacement = np.subtract(compute_center(last.box), compute_center(first.box))
    speed_x, speed_y = (displacement / (last.time_s - first.time_s)).tolist()
    return SecondaryHypothesis(
        last.appearance, length_px, (speed_x, speed_y), last.box, last.time_s, time_s
    )
