import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from finwake.stages.tracking.single_object.color_elm.likelihood import (
    K1,
    DistanceElm,
    compute_bhattacharyya_distances,
    compute_color_likelihood,
    compute_histograms,
    fit_color_bins,
)
from finwake.stages.tracking.single_object.color_elm.mixture import (
    compute_cue_agreement,
    fit_mixture_weights,
)
from finwake.stages.tracking.single_object.color_elm.patch import Patch


def test_histogram_kernel_weights_box_center():
    image = np.full((72, 72, 3), (200, 40, 40), np.uint8)
    image[:, 24:48] = (40, 40, 200)
    box = np.array([[0, 0, 72, 72]], np.float32)
    patch = Patch(image, None, box)
    (histogram,) = compute_histograms(patch, fit_color_bins(patch, box), box)
    # The integral of 1 - (x² + y²) / 2 over the middle third is 11/27 of the whole.
    assert_allclose(np.sort(histogram)[-2:], [11 / 27, 16 / 27], atol=0.005)


def test_distance_is_opencvs_bhattacharyya():
    histograms = np.random.default_rng(0).dirichlet(np.ones(30), 5).astype(np.float32)
    expected = [cv2.compareHist(h, histograms[0], cv2.HISTCMP_BHATTACHARYYA) for h in histograms]
    assert_allclose(compute_bhattacharyya_distances(histograms, histograms[0]), expected, atol=1e-3)


def test_likelihood_weights_best_match_and_predicted_distance():
    weights = compute_color_likelihood(np.array([0.05, 0.5, 0.95]), predicted_distance=0.5)
    assert_allclose(weights, [K1, 1 - K1, 0], atol=1e-6)


def test_distance_elm_predicts_periodic_signal():
    distances, elm = 0.4 + 0.15 * np.sin(1.3 * np.arange(40)), DistanceElm(0)
    errors = [
        elm.predict_distance(distances[end - 20 : end]) - distances[end] for end in range(20, 40)
    ]
    assert np.abs(errors).mean() < 0.3 * np.abs(np.diff(distances)).mean()


def test_mixture_weights_converge_to_true_weights():
    rng, means = np.random.default_rng(0), np.array([-3, 0, 3])
    samples = rng.normal(rng.choice(means, 4000, p=[0.6, 0.1, 0.3]))
    densities, weights = np.exp(-0.5 * (samples[:, None] - means) ** 2), np.full(3, 1 / 3)
    for _ in range(10):
        weights = fit_mixture_weights(densities, weights)
    assert weights == pytest.approx([0.6, 0.1, 0.3], abs=0.03)


def test_contradicted_cue_gets_low_weight():
    cues = np.array([[0.6, 0.4, 0], [0.4, 0.5, 0.1], [0, 0, 1]])
    assert (
        fit_mixture_weights(np.tile(compute_cue_agreement(cues), (20, 1)), np.full(3, 1 / 3))[2]
        < 0.15
    )
