import numpy as np
import pytest

from finwake.pipeline.runtime.in_process import InProcessFrameBuffer
from finwake.simulators.scene.scenarios import create_reef_scene
from finwake.stages.core.boxes import compute_center
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import CapturedFrame
from finwake.stages.core.transforms import IDENTITY_TRANSFORM, warp_box
from finwake.stages.core.types import FrameInfo
from finwake.stages.motion.camera_motion import estimate_camera_motion
from finwake.stages.workers.enhancement import EnhancementStage


def test_warp_box_tracks_static_background():
    scene, box = create_reef_scene(duration_s=2), (100.0, 250.0, 40.0, 20.0)
    expected = scene.get_camera_matrix(45) @ (*compute_center(box), 1)
    assert np.hypot(*(expected - compute_center(box))) > 40
    for transform in estimate_motions(map(scene.render_frame, range(46))):
        box = warp_box(box, transform)
    assert compute_center(box) == pytest.approx(expected, abs=4)


def test_camera_motion_is_none_without_texture():
    uniform_image = np.full((63, 112), 90, np.uint8)
    assert estimate_camera_motion(uniform_image, uniform_image, 5) is None


def estimate_motions(images):
    frame_buffer = InProcessFrameBuffer()
    stage = EnhancementStage(TrackerConfig(), frame_buffer)
    for index, image in enumerate(images):
        frame = FrameInfo(index, index, index / 30, *image.shape[1::-1])
        frame_buffer.write_image(frame, image)
        yield next(stage.handle_message(CapturedFrame(frame, []))).analysis.camera_motion


def create_panning_images(offsets_x):
    background = create_reef_scene(duration_s=1).render_frame(0)
    return [background[:280, offset_x : offset_x + 448].copy() for offset_x in offsets_x]


@pytest.mark.parametrize("stop", [6, 7])
def test_stopped_camera_gives_identity_transform(stop):
    assert list(estimate_motions(create_panning_images([min(index, stop) for index in range(16)])))[
        -5:
    ] == 5 * [IDENTITY_TRANSFORM]


@pytest.mark.parametrize("blank", [4, 5])
def test_motion_after_blank_frames_spans_one_frame(blank):
    images = create_panning_images(range(0, 48, 3))
    images[:blank] = [np.full_like(images[0], 90)] * blank
    shifts = [
        warp_box((224, 140, 0, 0), transform)[0] - 224
        for transform in estimate_motions(images)
        if transform
    ]
    assert shifts[-6:] == pytest.approx(6 * [-3], abs=1.5)
    assert min(shifts) > -4.5
