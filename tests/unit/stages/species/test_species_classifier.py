import numpy as np
import pytest

from finwake.stages.species.calibration import (
    DEFAULT_COEFFICIENTS,
    compute_probabilities,
    fit_calibration,
)
from finwake.stages.species.elm import RIDGE, UNLABELED, MulticlassElm
from finwake.stages.species.embedding import CROP_SIZE_PX, extract_crop, select_crop_indices

SAMPLE_COUNT, CLASS_COUNT = 30, 4


def create_elm(rng):
    embeddings = rng.normal(size=(SAMPLE_COUNT, 8))
    elm = MulticlassElm(8)
    elm.add_samples(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True))
    return elm


def solve_ridge(elm, is_used):
    """Return every sample's scores and leverage, from batch ridge regression in its dual form."""
    kernel = elm.hidden.astype(float) @ elm.hidden.T
    inverse = np.linalg.inv(kernel[is_used][:, is_used] + RIDGE * np.eye(is_used.sum()))
    weights = kernel[:, is_used] @ inverse
    leverages = (kernel.diagonal() - (weights * kernel[:, is_used]).sum(axis=1)) / RIDGE
    return weights @ np.eye(CLASS_COUNT)[elm.labels[is_used]], leverages


@pytest.mark.parametrize("seed", range(2))
def test_elm_equals_batch_ridge_after_any_sequence_of_label_changes(seed):
    rng = np.random.default_rng(seed)
    elm = create_elm(rng)
    for _ in range(12):
        indices = rng.choice(SAMPLE_COUNT, 8, replace=False)
        elm.set_labels(indices, rng.integers(UNLABELED, CLASS_COUNT, 8))
    scores, leverages = solve_ridge(elm, elm.labels != UNLABELED)
    np.testing.assert_allclose(elm.compute_scores(elm.hidden), scores, atol=1e-4)
    np.testing.assert_allclose(elm.leverages, leverages, atol=1e-3)
    np.testing.assert_allclose(elm.compute_leverages(elm.hidden), leverages, atol=1e-3)


def test_held_out_results_equal_refitting_without_the_samples():
    elm, indices = create_elm(np.random.default_rng(0)), np.arange(SAMPLE_COUNT)
    elm.set_labels(indices, indices % CLASS_COUNT)
    for compute, group in (
        (elm.compute_leave_one_out, indices[:1]),
        (elm.compute_leave_group_out, indices[3:12]),
    ):
        expected = solve_ridge(elm, ~np.isin(indices, group))
        for actual_values, expected_values in zip(compute(group), expected, strict=True):
            np.testing.assert_allclose(actual_values, expected_values[group], atol=1e-3)


def test_calibration_recovers_the_probabilities_that_generated_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0, 1, (5000, 2))
    expected = compute_probabilities(scores, np.array([1.0, -2.0, 3.0]))
    labels = np.where(rng.random(5000) < expected, scores.argmax(axis=1), scores.argmin(axis=1))
    coefficients = fit_calibration(scores, labels, DEFAULT_COEFFICIENTS)
    np.testing.assert_allclose(compute_probabilities(scores, coefficients), expected, atol=0.06)


def test_crop_selection_takes_the_largest_box_of_each_part():
    boxes = np.ones((10, 4))
    boxes[[1, 2, 5, 6, 9], 2] = 2
    assert select_crop_indices(boxes, np.ones(10)) == [1, 2, 5, 6, 9]


@pytest.mark.parametrize("box", [(-50, -50, 10, 10), (500, 5, 9, 9), (3, 3, 0, 0), (-9, 0, 99, 99)])
def test_crop_of_a_box_outside_the_image_has_the_input_size(box):
    crop = extract_crop(np.zeros((20, 30, 3), np.uint8), box)
    assert crop.shape == (CROP_SIZE_PX, CROP_SIZE_PX, 3)
