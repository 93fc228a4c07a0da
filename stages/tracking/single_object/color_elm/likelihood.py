"""The color cue, and the second ELM, which predicts its distance (equations 21 to 26)."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from finwake.stages.core.boxes import NEIGHBOR_OFFSETS, perturb_box
from finwake.stages.core.types import Array, Box
from finwake.stages.tracking.single_object.color_elm.patch import Patch, create_unit_grid
from finwake.stages.tracking.single_object.elm import HiddenLayer, fit_ridge
from finwake.stages.tracking.single_object.particles import normalize_weights

BIN_COUNTS = (8, 6, 6)  # of Y, Cr and Cb
BIN_RANGE_SIGMAS = 2.5  # the bins span ± this many standard deviations of the initial region
MIN_CHANNEL_SIGMAS = (10.0, 4.0, 4.0)  # gray levels; narrower bins would quantize noise
GRID_SIZE = 12  # sample points per box dimension
LIKELIHOOD_SIGMA = 0.07  # σ; lower concentrates the weight on fewer particles
K1 = 0.7  # weight of the reference model in the likelihood; k2 is 1 - k1
LAG_COUNT = 3  # τ: past distances that the second ELM takes as input
HIDDEN_NODE_COUNT = 8  # more overfits a short history
INPUT_GAIN = 2.0  # higher is less linear
RIDGE = 0.1  # higher pulls the prediction towards the last distance
# L of equation 21
_KERNEL = normalize_weights(1 - np.square(2 * create_unit_grid(GRID_SIZE) - 1).mean(axis=0))


def fit_color_bins(patch: Patch, boxes: Array) -> Array:
    """Return a lookup table from Y, Cr and Cb to bin index terms, fitted to `boxes`.

    Underwater colors span so small a range that fixed bins would merge target and background.
    """
    colors = patch.sample_grid(patch.ycrcb, boxes, GRID_SIZE, cv2.INTER_NEAREST).reshape(-1, 3)
    half_range = BIN_RANGE_SIGMAS * np.maximum(colors.std(axis=0), MIN_CHANNEL_SIGMAS)
    fractions = (np.arange(256)[:, None] - colors.mean(axis=0)) / (2 * half_range) + 0.5
    bins = np.clip(fractions * BIN_COUNTS, 0, np.subtract(BIN_COUNTS, 1)).astype(int)
    return (bins * (BIN_COUNTS[1] * BIN_COUNTS[2], BIN_COUNTS[2], 1)).astype(np.uint16)[None]


def compute_histograms(patch: Patch, table: Array, boxes: Array) -> Array:
    """Return each box's kernel-weighted color histogram (equation 21)."""
    bin_indices = cv2.transform(cv2.LUT(patch.ycrcb, table), np.ones((1, 3)))
    bin_count = BIN_COUNTS[0] * BIN_COUNTS[1] * BIN_COUNTS[2]
    bins = patch.sample_grid(bin_indices, boxes, GRID_SIZE, cv2.INTER_NEAREST)
    flat_indices = bins + bin_count * np.arange(len(boxes))[:, None]
    counts = np.bincount(flat_indices.ravel(), np.tile(_KERNEL, len(boxes)), bin_count * len(boxes))
    return counts.reshape(-1, bin_count).astype(np.float32)


def compute_target_histogram(patch: Patch, table: Array, box: Box) -> Array:
    """Return the histogram of `box`, with the colors of its surroundings down-weighted."""
    histograms = compute_histograms(
        patch, table, np.vstack([box, perturb_box(box, NEIGHBOR_OFFSETS)])
    )
    target, background = histograms[0], histograms[1:].mean(axis=0)
    return normalize_weights(target**2 / (target + background + 1e-9))


def compute_bhattacharyya_distances(candidates: Array, reference: Array) -> Array:
    """Return distances from 0, for an equal histogram, to 1, for a disjoint one."""
    return np.sqrt(np.maximum(1 - np.sqrt(candidates) @ np.sqrt(reference), 0))


def compute_color_likelihood(distances: Array, predicted_distance: float) -> Array:
    """Return each particle's likelihood (equations 22, 25 and 26)."""
    terms = np.exp(
        -0.5
        * np.square([distances, distances - predicted_distance], dtype=np.float64)
        / LIKELIHOOD_SIGMA**2
    )
    return (K1, 1 - K1) @ (terms / terms.sum(axis=1, keepdims=True))


class DistanceElm:
    """Predicts the target's distance from its reference model (equations 23 and 24)."""

    def __init__(self, seed: int) -> None:
        self._layer = HiddenLayer(LAG_COUNT, HIDDEN_NODE_COUNT, INPUT_GAIN, seed)

    def predict_distance(self, history: Sequence[float]) -> float:
        past = np.array(history)
        if len(past) <= LAG_COUNT:
            return float(past[-1]) if len(past) else 0.0
        windows = sliding_window_view(past, LAG_COUNT)
        hidden = self._layer(windows - past.mean())
        beta = fit_ridge(hidden[:-1], past[LAG_COUNT:] - windows[:-1, -1], RIDGE)
        return float(np.clip(past[-1] + hidden[-1] @ beta, 0, 1))
