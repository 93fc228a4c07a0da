from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finwake.pipeline.report.comparison import compute_species_accumulation
from finwake.pipeline.report.images import place_labels
from finwake.stages.core.boxes import compute_iou


@given(st.lists(st.sets(st.integers(0, 5)), min_size=1, max_size=6))
def test_species_accumulation_equals_the_mean_over_all_subsets(dives):
    incidences = [sum(species in dive for dive in dives) for species in range(6)]
    expected = [
        np.mean([len(set().union(*subset)) for subset in combinations(dives, size)])
        for size in range(1, len(dives) + 1)
    ]
    assert compute_species_accumulation(incidences, len(dives)) == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(-20, 640), st.integers(-20, 360)), max_size=12))
def test_labels_lie_inside_the_frame_and_do_not_intersect(corners):
    boxes = np.reshape([(x, y, 30, 20) for x, y in corners], (-1, 4))
    labels = [box for _, box in place_labels(boxes, (640, 360))]
    assert len(labels) == len(boxes)
    assert all(0 <= x <= 640.01 - w and 0 <= y <= 360.01 - h for x, y, w, h in labels)
    assert all(compute_iou(*pair) < 1e-9 for pair in combinations(labels, 2))
