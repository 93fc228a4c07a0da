import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finwake.stages.core.boxes import clip_box, compute_iou, compute_iou_batch

boxes = st.tuples(
    st.integers(-20, 40), st.integers(-20, 40), st.integers(1, 40), st.integers(1, 40)
)


def list_pixels(box):
    return {(x, y) for x in range(box[0], box[0] + box[2]) for y in range(box[1], box[1] + box[3])}


@given(boxes, boxes)
def test_iou_equals_pixel_count_ratio(first, second):
    expected = len(list_pixels(first) & list_pixels(second)) / len(
        list_pixels(first) | list_pixels(second)
    )
    assert compute_iou(first, second) == pytest.approx(expected)
    assert compute_iou_batch(np.array(first), np.array(second)) == pytest.approx(expected)


@given(boxes)
def test_clip_box_keeps_pixels_inside_image(box):
    assert list_pixels([int(value) for value in clip_box(box, 30, 20)]) == list_pixels(
        box
    ) & list_pixels((0, 0, 30, 20))
