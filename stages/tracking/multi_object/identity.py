"""The identity model: an OS-ELM for each track, trained against the track's neighbors.

The hidden nodes are random Fourier features (Rahimi and Recht), so the product of two hidden
vectors approximates a Gaussian kernel. A track's score therefore falls to zero for a descriptor
unlike all of its own, even if the track never had a neighbor to learn from.
"""

import numpy as np

from finwake.stages.core.boxes import compute_centers
from finwake.stages.core.types import Array, Detections, TrainingBatch
from finwake.stages.detection.descriptors import DESCRIPTOR_LENGTH
from finwake.stages.tracking.single_object.elm import OnlineElm

FREQUENCY_COUNT = 48
KERNEL_WIDTH = 2.0  # in descriptor units; less separates similar fish, and rejects turned ones
RIDGE = 0.3
FORGETTING_FACTOR = 0.98
NEIGHBOR_COUNT = 4
NEIGHBOR_WEIGHT = 0.2
_FREQUENCIES = np.random.default_rng(0).normal(
    0, 1 / KERNEL_WIDTH, (DESCRIPTOR_LENGTH, FREQUENCY_COUNT)
)


def compute_hidden_activations(descriptors: Array) -> Array:
    """Return unit vectors. One of them also serves as the weights of an untrained model."""
    phases = descriptors @ _FREQUENCIES
    activations = np.concatenate([np.cos(phases), np.sin(phases)], axis=-1)
    return activations.astype(np.float32) / FREQUENCY_COUNT**0.5


def create_identity_classifier() -> OnlineElm:
    return OnlineElm(RIDGE, FORGETTING_FACTOR)


def create_identity_batches(
    detections: Detections, indices_by_track: dict[int, int]
) -> list[TrainingBatch]:
    """Return a batch for each track: its own detection, and those of its nearest neighbors."""
    indices = list(indices_by_track.values())
    hidden = compute_hidden_activations(detections.descriptors[indices])
    centers = compute_centers(detections.boxes[indices])
    nearest = np.linalg.norm(centers[:, None] - centers, axis=-1).argsort(axis=1, kind="stable")
    targets = np.zeros(min(len(indices), NEIGHBOR_COUNT + 1), np.float32)
    targets[:1] = 1
    weights = np.where(targets, 1, NEIGHBOR_WEIGHT)
    return [
        TrainingBatch(track_id, hidden[order[: len(targets)]], targets, weights)
        for track_id, order in zip(indices_by_track, nearest, strict=True)
    ]
