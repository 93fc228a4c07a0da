"""Selects and labels the classifier's training windows (Yu et al., section V)."""

import numpy as np

from finwake.stages.core.boxes import compute_center, compute_centers, perturb_box
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.tracking.single_object.hog_elm.classifier import (
    WindowClassifier,
    WindowScan,
)

LABEL_POSITION_SIGMA = 0.11  # the center offset, in box sizes, at which a label is 0.6
LABEL_SIZE_SIGMA = 0.2  # the same for log width and log height
NEIGHBOR_COUNT = 21  # per batch: the windows nearest the target
HARD_NEGATIVE_COUNT = 24  # the windows whose score most exceeds their label
RANDOM_NEGATIVE_COUNT = 24  # random background windows
TARGET_WEIGHT = 4.0  # of the target's own window
SAMPLE_SCALE_STEP = 0.2  # log scale step between the wrong-sized windows of a batch
_SCALE_OFFSETS = np.array([(0, 0), (1, 1), (-1, -1), (1, -1), (-1, 1), (2, 2), (-2, -2)])

type Samples = tuple[Array, Array, Array]  # hidden activations, labels and weights


def sample_initial_batch(
    classifier: WindowClassifier, image: Image, box: Box, scan: WindowScan
) -> Samples:
    """Return samples of every window around the initial box."""
    return _build_samples(classifier, image, box, scan, np.arange(len(scan.hidden_activations)))


def sample_update_batch(
    classifier: WindowClassifier,
    image: Image,
    box: Box,
    scan: WindowScan,
    beta: Array,
    rng: np.random.Generator,
) -> Samples:
    """Return samples of the target, its neighbors, hard negatives and random background."""
    labels = _compute_labels(scan.boxes.reshape(-1, 4), box)
    neighbors = np.argsort(-labels)[:NEIGHBOR_COUNT]
    hard_negatives = np.argsort(labels - scan.hidden_activations @ beta)[:HARD_NEGATIVE_COUNT]
    window_indices = np.unique(
        np.concatenate(
            [neighbors, hard_negatives, rng.integers(len(labels), size=RANDOM_NEGATIVE_COUNT)]
        )
    )
    return _build_samples(classifier, image, box, scan, window_indices)


def _build_samples(
    classifier: WindowClassifier, image: Image, box: Box, scan: WindowScan, window_indices: Array
) -> Samples:
    target_boxes = perturb_box(
        box, np.hstack([np.zeros(_SCALE_OFFSETS.shape), SAMPLE_SCALE_STEP * _SCALE_OFFSETS])
    )
    hidden = np.vstack(
        [
            classifier.compute_activations(image, target_boxes),
            scan.hidden_activations[window_indices],
        ]
    )
    weights = np.ones(len(hidden), np.float32)
    weights[0] = TARGET_WEIGHT
    return (
        hidden,
        _compute_labels(np.vstack([target_boxes, scan.boxes.reshape(-1, 4)[window_indices]]), box),
        weights,
    )


def _compute_labels(boxes: Array, target: Box) -> Array:
    """Return Gaussian labels of each box's error in position and size, 1 for `target`."""
    position_errors = (
        (compute_centers(boxes) - compute_center(target)) / target[2:] / LABEL_POSITION_SIGMA
    )
    size_errors = np.log(boxes[:, 2:] / target[2:]) / LABEL_SIZE_SIGMA
    return np.exp(-0.5 * (position_errors**2 + size_errors**2).sum(axis=1), dtype=np.float32)
