import numpy as np
import pytest

from finwake.stages.core.types import FrameInfo
from finwake.stages.detection.descriptors import compute_descriptors
from finwake.stages.detection.detector import Detector, apply_nms, resize_for_detection


def test_nms_removes_duplicates_and_parts_and_weakens_a_small_box_inside():
    whole, shifted, head = (0, 0, 200, 80), (4, 0, 200, 80), (130, 5, 65, 70)
    small, distant = (60, 30, 30, 12), (400, 0, 50, 20)
    boxes = np.array([whole, shifted, head, small, distant], float)
    fused, scores = apply_nms(boxes, np.array([0.7, 0.65, 0.62, 0.6, 0.05]))
    assert scores == pytest.approx([0.7, 0.6 * 0.3])
    assert fused.ravel() == pytest.approx([*whole, *small], abs=2)


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (4000, 6), (333, 217), (3840, 2160)])
def test_any_frame_size_is_accepted_and_blank_water_has_no_fish(size):
    detector, image = Detector(), np.full((*size[::-1], 3), (140, 115, 25), np.uint8)
    for index in range(2):
        frame = FrameInfo(index, index, index / 8, *size)
        detections, _ = detector.detect_fish(resize_for_detection(image), frame)
        assert detections.scores.max(initial=0) < 0.2


def test_descriptor_ignores_the_heading_and_not_the_markings():
    image = np.full((40, 300, 3), 60, np.uint8)
    image[:, 20:40] = image[:, 160:180] = image[10:18, 200:] = 230
    right, left, striped = compute_descriptors(
        image, np.array([(x, 0, 100, 40) for x in (0, 100, 200)])
    )
    assert np.linalg.norm(right - left) < 0.3
    assert np.linalg.norm(right - striped) > 1.5
