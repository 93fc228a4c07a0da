import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from finwake.stages.core.boxes import create_box_from_center
from finwake.stages.tracking.single_object.hog_elm.features import (
    CONTEXT_RATIO,
    WINDOW_PX,
    HogExtractor,
)

BOX_SIZE_PX = WINDOW_PX / CONTEXT_RATIO  # of a box whose window needs no resampling


@pytest.fixture(scope="module")
def image(reef):
    return reef.render_frame(0)


def compute_opencv_hog(image, box):
    """Return equations 10 and 11, computed on the full image."""
    block, cell = (WINDOW_PX // 2,) * 2, (WINDOW_PX // 4,) * 2
    hog = cv2.HOGDescriptor((WINDOW_PX,) * 2, block, cell, cell, 9, 1, 8, 0, 0.2, True, 64, True)
    corner = [round(float(edge) + (BOX_SIZE_PX - WINDOW_PX) / 2) for edge in box[:2]]
    return hog.compute(image, locations=[corner]).ravel()


def test_any_box_agrees_with_opencv(image):
    boxes = np.array(
        [create_box_from_center(x, y, BOX_SIZE_PX, BOX_SIZE_PX) for x, y in ((130, 70), (400, 200))]
    )
    features = HogExtractor().compute_features(image, boxes)
    assert features.shape == (2, 324)
    assert_allclose(features, [compute_opencv_hog(image, box) for box in boxes], atol=1e-3)


def test_sliding_features_agree_with_opencv(image):
    boxes, features, _ = HogExtractor().compute_sliding_features(
        image, create_box_from_center(130, 70, BOX_SIZE_PX, BOX_SIZE_PX), 9
    )
    inner = features.reshape(7, 7, 324)[1:-1, 1:-1]  # the outermost lack the pixel beyond
    expected = [[compute_opencv_hog(image, box) for box in row[1:-1]] for row in boxes[1:-1]]
    assert_allclose(inner, expected, atol=1e-3)


def test_bins_are_signed():
    ramp = np.tile(np.arange(100, dtype=np.uint8)[:, None, None] * 2, (1, 100, 3))
    box = np.array([create_box_from_center(50, 50, BOX_SIZE_PX, BOX_SIZE_PX)])
    down, up = (
        HogExtractor().compute_features(image, box).reshape(-1, 9).sum(axis=0)
        for image in (ramp, 255 - ramp)
    )
    assert (down.argmax(), up.argmax()) == (2, 6)  # 90° and 270°, in bins of 40°
