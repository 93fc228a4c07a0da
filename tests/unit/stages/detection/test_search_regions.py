import cv2
import numpy as np
import pytest

from finwake.simulators.scene.backgrounds import generate_stone_texture
from finwake.stages.core.boxes import compute_center
from finwake.stages.core.messages import RedetectionRequest
from finwake.stages.core.types import FrameAnalysis, FrameInfo, RedetectionQuery
from finwake.stages.detection.search_regions import SearchRegionScheduler

BACKGROUND = generate_stone_texture(np.random.default_rng(0), 700, 700, 50)
PAN_PX_PER_FRAME = 2
LAST_BOX = (80, 80, 24, 24)


def create_request(index, lost_s=9.0):
    """The camera pans over stones, and a bright spot moves down from (400, 200)."""
    world = cv2.circle(BACKGROUND.copy(), (400, 200 + 4 * index), 12, (255, 255, 255), -1)
    image = np.ascontiguousarray(world[:360, PAN_PX_PER_FRAME * index :][:, :560])
    frame = FrameInfo(index, index, index / 30, 560, 360)
    analysis = FrameAnalysis((1, 0, -PAN_PX_PER_FRAME, 0), False)
    return image, RedetectionRequest(
        frame, analysis, [RedetectionQuery(1, LAST_BOX, lost_s, {})], []
    )


def test_search_starts_at_last_position_and_then_moves_away():
    selections = SearchRegionScheduler().select_boxes(*create_request(0, lost_s=0.1), count=2)
    first, second = (compute_center(box) for _, box in selections)
    assert first == pytest.approx(compute_center(LAST_BOX), abs=5)
    assert 20 < np.abs(np.subtract(second, first)).max() < 40


@pytest.mark.parametrize("frame_step", [1, 3, 8])
def test_search_prefers_motion_when_frames_are_skipped(frame_step):
    scheduler = SearchRegionScheduler()
    scheduler.select_boxes(*create_request(0), count=1)
    ((_, box),) = scheduler.select_boxes(*create_request(frame_step), count=1)
    expected = (400 - PAN_PX_PER_FRAME * frame_step, 200 + 2 * frame_step)
    assert compute_center(box) == pytest.approx(expected, abs=30)
