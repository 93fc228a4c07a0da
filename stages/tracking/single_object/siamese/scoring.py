"""Scores the network's proposals, and turns them into particles and one box.

The new particles are drawn from the proposals, which is the importance density that Nian et al.
call optimal. Each is weighted by its score and by its IoU with the predicted particles.
"""

from collections.abc import Sequence

import numpy as np

from finwake.stages.core.boxes import (
    compute_center,
    compute_iou,
    compute_iou_batch,
    create_box_from_center,
)
from finwake.stages.core.parameters import SIAMESE
from finwake.stages.core.types import Array, Box
from finwake.stages.models.postprocessing import decode_top_cells
from finwake.stages.tracking.single_object.base import TrackQuery
from finwake.stages.tracking.single_object.particles import normalize_weights, resample_particles
from finwake.stages.tracking.single_object.siamese.appearance import (
    AppearanceModel,
    TargetClassifier,
)
from finwake.stages.tracking.single_object.siamese.response import NetworkResponse

PARTICLE_COUNT = 16  # also the number of proposals
MAX_ELONGATION = 15  # a thinner target keeps its thickness, since the network saw none like it
WEIGHT_EXPONENT = 3  # sharpens the weights for the mean box and for resampling
MODE_IOU = 0.55  # with the best proposal, from which another is averaged with it
NEIGHBOR_PENALTY = 0.9  # on a box that overlaps another track more than the target's particles
FULL_OCCLUSION_IOU = 0.1  # with another track, from which the network boxes both fish as one
OCCLUDED_SHRINK_RATE, OCCLUDED_GROWTH_RATE = 0.25, 0.06  # of the size, per frame


def score_proposals(
    response: NetworkResponse, appearance: AppearanceModel, classifier: TargetClassifier
) -> tuple[Array, Array]:
    """Return the proposed boxes, and their scores weighted by the target's classifier."""
    cells, boxes, scores = decode_top_cells(response.outputs, response.region, PARTICLE_COUNT)
    growth = boxes[:, 2:] * (appearance.size_correction - 1)
    boxes += np.concatenate([growth / -2, growth], axis=1)
    width, height = appearance.mean_size
    if max(width, height) > MAX_ELONGATION * min(width, height):
        axis, thickness = int(height < width), min(width, height)
        boxes[:, axis] += (boxes[:, 2 + axis] - thickness) / 2
        boxes[:, 2 + axis] = thickness
    activations = classifier.compute_activations(response, appearance.mean_color, cells)
    outputs = np.minimum(np.maximum(activations @ appearance.classifier_weights, 0), 1)
    return boxes, scores * (1 - SIAMESE.classifier_weight * (1 - outputs))


def update_particles(
    boxes: Array, scores: Array, query: TrackQuery, offset: float
) -> tuple[Box, float, Array]:
    """Return the mean box of the strongest mode, its score, and the resampled particles.

    Args:
        offset: A uniform sample from [0, 1), for systematic resampling.
    """
    prediction = query.prediction
    # One call computes every IoU, because its overhead exceeds the arithmetic.
    neighbors = np.array(query.neighbor_boxes, np.float32).reshape(-1, 4)
    ious = compute_iou_batch(
        boxes[:, None], np.concatenate([boxes, prediction.particles, neighbors])
    )
    start, end = len(boxes), len(boxes) + len(prediction.particles)
    prior = ious[:, start:end] @ prediction.weights
    weights = scores * (SIAMESE.motion_prior_floor + prior)
    if query.neighbor_boxes:
        neighbor_ious = ious[:, end:].max(axis=1)
        weights *= 1 - NEIGHBOR_PENALTY * neighbor_ious * (neighbor_ious > prior)
    best = weights.argmax()
    weights = (weights / (weights[best] + 1e-12)) ** WEIGHT_EXPONENT
    mode_weights = normalize_weights(weights * (ious[best, :start] > MODE_IOU))
    particles = boxes[resample_particles(weights, PARTICLE_COUNT, offset)]
    return tuple((mode_weights @ boxes).tolist()), float(scores[best]), particles


def compute_occlusion_ratio(query: TrackQuery) -> float:
    """Return how far the target overlaps another track, from 0 to 1."""
    ious = (compute_iou(query.prediction.box, box) for box in query.neighbor_boxes)
    return min(max(ious, default=0.0) / FULL_OCCLUSION_IOU, 1)


def smooth_box(measured: Box, predicted: Box, occlusion_ratio: float) -> Box:
    """Blend the two boxes. An occluded target keeps its prediction, inside the measured box."""
    size = _interpolate(measured[2:], predicted[2:], SIAMESE.size_inertia)
    box = create_box_from_center(*compute_center(measured), *size)
    if not occlusion_ratio:
        return box
    width, height = min(predicted[2], measured[2]), min(predicted[3], measured[3])
    x = min(max(predicted[0], measured[0]), measured[0] + measured[2] - width)
    y = min(max(predicted[1], measured[1]), measured[1] + measured[3] - height)
    size = _interpolate(predicted[2:], (width, height), OCCLUDED_SHRINK_RATE)
    size = _interpolate(size, measured[2:], OCCLUDED_GROWTH_RATE)
    contained = create_box_from_center(x + width / 2, y + height / 2, *size)
    x, y, width, height = _interpolate(box, contained, occlusion_ratio)
    return x, y, width, height


def _interpolate(start: Sequence[float], end: Sequence[float], fraction: float) -> list[float]:
    return [a + fraction * (b - a) for a, b in zip(start, end, strict=True)]
