import cv2
import numpy as np
import pytest

from finwake.stages.motion.frame_history import FrameHistory

NOISE = np.random.default_rng(0).integers(0, 256, (30, 60, 3), np.uint8)
SCENERY = cv2.resize(NOISE, None, fx=14, fy=14, interpolation=cv2.INTER_CUBIC)


def render_frame(pan_px, fish_x=None):
    image = SCENERY[:352, pan_px : pan_px + 640].copy()
    if fish_x is not None:
        image[100:120, fish_x : fish_x + 40] = 255
    return image


@pytest.mark.parametrize("step_px", [0, 3, 12])
def test_history_is_aligned_so_that_only_the_fish_differs(step_px):
    history = FrameHistory()
    for index in range(6):
        image = render_frame(index * step_px, 60 * index)
        planes, motion = history.add_image(image, index / 8)
    assert motion[2:] == pytest.approx((-step_px, 0), abs=0.7)
    for plane in planes:
        difference = cv2.absdiff(plane, image)
        assert difference[100:120, 300:340].mean() > 80
        assert difference[150:].mean() < 5


def test_first_frame_scene_change_and_new_size_have_no_history():
    history = FrameHistory()
    images = [render_frame(0), render_frame(0)[::-1].copy(), render_frame(0)[:320]]
    assert [history.add_image(image, index)[0] for index, image in enumerate(images)] == [[]] * 3
