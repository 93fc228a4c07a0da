import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from finwake.stages.tracking.single_object.elm import HiddenLayer, OnlineElm


def create_batches(seed, sizes, nodes=12):
    rng = np.random.default_rng(seed)
    return [(rng.normal(size=(n, nodes)), rng.normal(size=n), rng.random(n) + 0.1) for n in sizes]


def solve_ridge_regression(hidden, targets, weights, ridge):
    """Solve by augmented least squares, which shares no step with the code under test."""
    nodes, roots = hidden.shape[1], np.sqrt(weights)
    augmented = np.vstack([roots[:, None] * hidden, ridge**0.5 * np.eye(nodes)])
    return np.linalg.lstsq(augmented, np.append(roots * targets, np.zeros(nodes)))[0]


@given(st.integers(0, 999), st.lists(st.integers(1, 20), min_size=1, max_size=6), st.floats(0.5, 1))
def test_online_elm_equals_ridge_regression_with_forgetting(seed, sizes, forgetting_factor):
    elm, training_batches = OnlineElm(0.3, forgetting_factor), create_batches(seed, sizes)
    betas = [elm.partial_fit(*batch) for batch in training_batches]
    hidden, targets, weights = map(np.concatenate, zip(*training_batches, strict=True))
    decay = np.append(1, forgetting_factor ** np.arange(len(sizes) - 1)[::-1])
    expected = solve_ridge_regression(hidden, targets, weights * np.repeat(decay, sizes), 0.3)
    assert_allclose(betas[-1], expected, atol=1e-8)


def test_equals_the_recursion_of_equations_8_and_9():
    elm, inverse, beta = OnlineElm(0.3), np.eye(12) / 0.3, np.zeros(12)
    for hidden, targets, _ in create_batches(0, [5, 1, 30, 7]):
        inner = np.linalg.inv(np.eye(len(hidden)) + hidden @ inverse @ hidden.T)
        inverse = inverse - inverse @ hidden.T @ inner @ hidden @ inverse
        beta = beta + inverse @ hidden.T @ (targets - hidden @ beta)
        assert_allclose(elm.partial_fit(hidden, targets, np.ones(len(hidden))), beta, atol=1e-9)


def test_online_elm_is_stable_over_100_000_repeated_updates():
    # Three samples leave most directions unexcited, where a recursive inverse diverges.
    activations = HiddenLayer(4, 16, 1.0, 0)(np.eye(4, dtype=np.float32)[:3])
    labels, elm, ones = np.array([1.0, 0.0, 0.5]), OnlineElm(0.01, 0.95), np.ones(1)
    for index in range(100_000):
        beta = elm.partial_fit(activations[None, index % 3], labels[None, index % 3], ones)
    assert_allclose(activations @ beta, labels, atol=0.01)
    assert np.abs(beta).max() < 1


def test_orthogonal_nodes_keep_distances_between_small_inputs():
    layer, inputs = HiddenLayer(20, 20, 20**-0.5, 0, orthogonal=True), 0.01 * np.eye(20, dtype="f4")
    differences = np.arctanh(layer(inputs)) - np.arctanh(layer(0 * inputs))
    assert_allclose(differences @ differences.T / 1e-4, np.eye(20), atol=1e-3)
