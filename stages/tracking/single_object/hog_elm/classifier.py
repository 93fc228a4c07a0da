"""The ELM that scores windows (Yu et al., equation 2), and the sliding-window search."""

import math
from dataclasses import dataclass

import numpy as np

from finwake.stages.core.boxes import perturb_box
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.tracking.single_object.elm import HiddenLayer
from finwake.stages.tracking.single_object.hog_elm.color import ColorLikelihood
from finwake.stages.tracking.single_object.hog_elm.features import FEATURE_COUNT, HogExtractor
from finwake.stages.tracking.single_object.peaks import refine_peak

HIDDEN_NODE_COUNT = 300  # capacity against quadratic update cost
INPUT_GAIN = 0.3  # higher is less linear, and needs more samples
MEAN_FEATURE = 0.14  # subtracted to center the inputs
SEARCH_RADIUS = 0.9  # in box sizes; maximum target speed against quadratic cost
PRIOR_SIGMA = 1.2  # of the prior around the predicted position, in box sizes
POSITION_STEP = 0.06  # between refinement samples, in box sizes
SCALE_STEP = 0.08  # between refinement samples, in log scale
SIZE_UPDATE_RATE = 0.4  # fraction of a measured size change that is applied
ASPECT_UPDATE_RATE = 0.05  # the same for the aspect ratio
# Changes to x, y, log width and log height.
_AXES = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, -1]], np.float32)


@dataclass(slots=True)
class WindowScan:
    """The windows of one sliding-window search."""

    boxes: np.ndarray  # rows × columns × 4
    hidden_activations: np.ndarray  # windows × nodes
    color_likelihood: ColorLikelihood


class WindowClassifier:
    def __init__(self, seed: int) -> None:
        self._hog = HogExtractor()
        self._layer = HiddenLayer(
            FEATURE_COUNT, HIDDEN_NODE_COUNT, INPUT_GAIN, seed, orthogonal=True
        )

    def compute_activations(self, image: Image, boxes: Array) -> Array:
        return self._layer(self._hog.compute_features(image, boxes) - MEAN_FEATURE)

    def scan_windows(self, image: Image, box: Box) -> WindowScan:
        radius_px = SEARCH_RADIUS * math.sqrt(box[2] * box[3])
        boxes, features, crop = self._hog.compute_sliding_features(image, box, radius_px)
        return WindowScan(
            boxes, self._layer(features - MEAN_FEATURE), ColorLikelihood.from_crop(crop, box)
        )

    def locate_target(
        self, image: Image, scan: WindowScan, beta: Array, color_histograms: Array
    ) -> tuple[Box, float]:
        """Return the best box and its score, refined by a parabola along each of `_AXES`."""
        color_scores = scan.color_likelihood.compute_score_map(color_histograms)
        window_scores = (scan.hidden_activations @ beta).reshape(scan.boxes.shape[:2])
        box = _find_peak_box(
            scan, window_scores + scan.color_likelihood.sample_score_map(color_scores, scan.boxes)
        )
        steps = _AXES * np.array([[POSITION_STEP], [POSITION_STEP], [SCALE_STEP], [SCALE_STEP]])
        candidates = perturb_box(box, np.vstack([np.zeros(4), steps, -steps]))
        scores = self.compute_activations(image, candidates) @ beta
        totals = scores + scan.color_likelihood.sample_score_map(color_scores, candidates)
        forward_scores, backward_scores = totals[1:].reshape(2, len(_AXES))
        shifts = [
            refine_peak(low, totals[0], high)
            for low, high in zip(backward_scores, forward_scores, strict=True)
        ]
        change = np.multiply(shifts, (1, 1, SIZE_UPDATE_RATE, ASPECT_UPDATE_RATE)) @ steps
        return tuple(perturb_box(box, change[None])[0].tolist()), float(scores.max())


def _find_peak_box(scan: WindowScan, scores: Array) -> Box:
    """Return the box at the interpolated peak of `scores`, with a prior for the scan's center."""
    row_count, column_count = scan.boxes.shape[:2]
    center_box = scan.boxes[row_count // 2, column_count // 2]
    distances = np.square(scan.boxes[..., :2] - center_box[:2]).sum(axis=2) / (
        center_box[2] * center_box[3]
    )
    weighted_scores = scores * np.exp(-distances / (2 * PRIOR_SIGMA**2))
    row, column = divmod(int(weighted_scores.argmax()), column_count)
    x, y, width, height = scan.boxes[row, column].tolist()
    step_x, step_y = (scan.boxes[1, 1, :2] - scan.boxes[0, 0, :2]).tolist()
    if 0 < column < column_count - 1:
        x += step_x * refine_peak(*scores[row, column - 1 : column + 2])
    if 0 < row < row_count - 1:
        y += step_y * refine_peak(*scores[row - 1 : row + 2, column])
    return x, y, width, height
