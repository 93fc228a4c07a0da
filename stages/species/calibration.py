"""Converts class scores to the probability that the top class is correct (Platt scaling)."""

import numpy as np

from finwake.stages.core.types import Array

# Of the intercept, the top score and its margin over the second, before any sample is labeled.
DEFAULT_COEFFICIENTS = np.array([-2.0, 2.0, 4.0])
PRIOR_PRECISION = 0.5  # higher needs more samples to move the coefficients
NEWTON_STEP_COUNT = 40


def _compute_features(scores: Array) -> Array:
    second, top = np.sort(np.pad(scores, [(0, 0), (0, 2)]), axis=1)[:, -2:].T
    return np.column_stack([np.ones(len(scores)), top, top - second])


def _apply_logistic(features: Array, coefficients: Array) -> Array:
    return (1 + np.tanh(features @ coefficients / 2)) / 2


def compute_probabilities(scores: Array, coefficients: Array) -> Array:
    """Return one probability for each row of samples × classes."""
    return _apply_logistic(_compute_features(scores), coefficients)


def fit_calibration(scores: Array, labels: Array, prior_coefficients: Array) -> Array:
    """Return the coefficients that best explain which held-out `scores` select their label."""
    if not len(labels):
        return prior_coefficients
    features, is_correct = _compute_features(scores), scores.argmax(axis=1) == labels
    coefficients = prior_coefficients
    for _ in range(NEWTON_STEP_COUNT):
        probabilities = _apply_logistic(features, coefficients)
        gradient = features.T @ (probabilities - is_correct)
        gradient += PRIOR_PRECISION * (coefficients - prior_coefficients)
        hessian = features.T * (probabilities * (1 - probabilities)) @ features
        step = np.linalg.solve(hessian + PRIOR_PRECISION * np.eye(len(gradient)), gradient)
        coefficients = coefficients - step / max(np.linalg.norm(step), 1)  # limited, to converge
    return coefficients
