import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from finwake.stages.tracking.single_object.elm import compute_dipole_activations


@given(st.integers(0, 999), st.floats(0, 2))
def test_activation_is_constant_along_segment(seed, distance):
    start, end, normal = np.random.default_rng(seed).normal(size=(3, 5))
    axis = end - start
    normal -= axis * (normal @ axis) / (axis @ axis)
    line = np.linspace(start, end, 9) + distance * normal / np.linalg.norm(normal)
    assert_allclose(
        compute_dipole_activations(line, start[None], end[None], 0.7), np.exp(-(distance**2) / 0.98)
    )


def test_activation_beyond_endpoint_is_gaussian():
    starts, ends = np.zeros((2, 2)), np.array([[3.0, 0], [0, 0]])
    activations = compute_dipole_activations(np.array([[-1.0, 1], [4, 0]]), starts, ends, 1)
    assert_allclose(activations, np.exp(-np.array([[2, 2], [1, 16]]) / 2))
