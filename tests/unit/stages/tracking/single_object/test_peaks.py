import pytest
from hypothesis import given
from hypothesis import strategies as st

from finwake.stages.tracking.single_object.peaks import refine_peak


@given(st.floats(-3, 3), st.floats(0.01, 100))
def test_refine_peak_returns_parabola_vertex_within_one_step(vertex, curvature):
    scores = [-curvature * (x - vertex) ** 2 for x in (-1, 0, 1)]
    assert refine_peak(*scores) == pytest.approx(min(max(vertex, -1), 1), abs=1e-9)


def test_refine_peak_of_equal_scores_is_zero():
    assert refine_peak(0.5, 0.5, 0.5) == 0
