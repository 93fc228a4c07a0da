import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from finwake.stages.tracking.single_object.elm import (
    compute_leave_one_out_errors,
    fit_pruned,
    fit_ridge,
    rank_nodes,
)

SEEDS = st.integers(0, 999)


@given(SEEDS, st.integers(3, 15), st.integers(1, 6), st.integers(1, 3), st.floats(0.001, 2))
def test_fast_leave_one_out_equals_brute_force(seed, samples, nodes, outputs, ridge):
    rng = np.random.default_rng(seed)
    hidden, targets = rng.normal(size=(samples, nodes)), rng.normal(size=(samples, outputs))

    def compute_error(count, held_out):
        mask = np.arange(samples) != held_out
        beta = fit_ridge(hidden[mask, :count], targets[mask], ridge)
        return np.square(hidden[held_out, :count] @ beta - targets[held_out]).sum()

    expected = [
        np.mean([compute_error(count, held_out) for held_out in range(samples)])
        for count in range(nodes + 1)
    ]
    assert_allclose(compute_leave_one_out_errors(hidden, targets, ridge), expected, rtol=1e-6)


@given(SEEDS)
def test_ranking_equals_incremental_mrsr(seed):
    rng = np.random.default_rng(seed)
    hidden, targets = rng.normal(size=(12, 6)) + rng.normal(size=(12, 1)), rng.normal(size=(12, 2))
    nodes, residual = hidden / np.linalg.norm(hidden, axis=0), targets
    order = [np.linalg.norm(nodes.T @ residual, axis=1).argmax()]
    while len(order) < 4:
        direction = nodes[:, order] @ np.linalg.lstsq(nodes[:, order], residual)[0]
        path = residual - np.linspace(0, 1, 5000)[:, None, None] * direction
        strengths = np.linalg.norm(nodes.T @ path, axis=2)
        lead = strengths - strengths[:, order].max(axis=1, keepdims=True)
        step = (lead > 0).any(axis=1).argmax()
        order.append(lead[step].argmax())
        residual = path[step - 1]
    assert rank_nodes(hidden, targets, 4) == order


def test_pruning_keeps_the_nodes_that_made_the_targets():
    rng = np.random.default_rng(0)
    hidden, true_beta = rng.normal(size=(60, 20)), np.zeros((20, 2))
    true_beta[[3, 11]] = [[2, -1], [1, 1]]
    beta = fit_pruned(hidden, hidden @ true_beta + rng.normal(0, 0.05, (60, 2)), 10, 1e-6)
    assert_allclose(beta, true_beta, atol=0.05)
    assert np.count_nonzero(beta.any(axis=1)) < 10


def test_zero_targets_select_no_nodes():
    assert not fit_pruned(np.ones((10, 6)) * [0, 0, 1, 1, 2, 2], np.zeros((10, 7)), 4, 0.05).any()
