import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from finwake.stages.tracking.single_object.particles import normalize_weights, resample_particles

WEIGHTS = st.lists(st.just(0.0) | st.floats(1e-6, 1e3), min_size=1, max_size=12).filter(any)


@given(WEIGHTS, st.integers(1, 30))
def test_resampling_is_unbiased_and_never_picks_a_zero(weights, count):
    weights, offsets = np.array(weights), (np.arange(200) + 0.5) / 200
    picks = np.concatenate([resample_particles(weights, count, offset) for offset in offsets])
    copies = np.bincount(picks, minlength=len(weights)) / len(offsets)
    assert_allclose(copies, count * weights / weights.sum(), atol=0.0051)
    assert weights[picks].all()


@given(st.floats(0.001, 0.999))
def test_with_all_weights_zero_every_particle_survives(offset):
    assert resample_particles(np.zeros(5), 5, offset).tolist() == [0, 1, 2, 3, 4]
    assert_allclose(normalize_weights(np.zeros(5)), 0.2)
