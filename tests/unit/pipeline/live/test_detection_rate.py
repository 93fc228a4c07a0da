import numpy as np
import pytest

from finwake.pipeline.live.detection_rate import DetectionRateController, LiveEnhancementStage
from finwake.pipeline.runtime.in_process import InProcessFrameBuffer
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import CapturedFrame, DetectionRequest
from finwake.stages.core.parameters import DETECTION
from finwake.stages.core.types import FrameInfo

FPS, QUEUE_S = 30, 0.2


def simulate_cpu_quota(get_interval_s, tracking_s, detection_s, duration_s=120):
    """Return the fraction of frames dropped by one CPU that does all work in order."""
    busy_until_s, next_detection_s, tracked_count = 0.0, 0.0, 0
    for index in range(duration_s * FPS):
        time_s = index / FPS
        if busy_until_s - time_s > QUEUE_S:
            continue
        interval_s = get_interval_s(FrameInfo(tracked_count, index, time_s, 640, 360))
        busy_until_s, tracked_count = max(busy_until_s, time_s) + tracking_s, tracked_count + 1
        if time_s >= next_detection_s:
            busy_until_s, next_detection_s = busy_until_s + detection_s, time_s + interval_s
    return 1 - tracked_count / (duration_s * FPS)


@pytest.mark.parametrize(("tracking_s", "detection_s"), [(0.02, 0.1), (0.025, 0.15)])
def test_detection_rate_falls_until_frames_are_not_dropped(tracking_s, detection_s):
    controller = DetectionRateController()
    assert simulate_cpu_quota(lambda _: DETECTION.interval_s, tracking_s, detection_s) > 0.3
    assert simulate_cpu_quota(controller.update_interval, tracking_s, detection_s) < 0.02
    sustainable_interval_s = detection_s / (1 - FPS * tracking_s)
    assert controller.interval_s < 2.5 * sustainable_interval_s


def test_detection_rate_recovers_when_load_ends():
    controller = DetectionRateController()
    controller.interval_s = 1.0
    assert simulate_cpu_quota(controller.update_interval, 0.005, 0.02) == 0
    assert controller.interval_s == DETECTION.interval_s


@pytest.mark.parametrize(("index_step", "expected_count"), [(1, 15), (2, 1)])
def test_stage_requests_fewer_detections_while_frames_are_dropped(index_step, expected_count):
    frame_buffer, request_times_s = InProcessFrameBuffer(), []
    stage = LiveEnhancementStage(TrackerConfig(discover=True, deterministic=False), frame_buffer)
    for number, index in enumerate(range(0, 8 * FPS, index_step)):
        frame = FrameInfo(number, index, index / FPS, 64, 48)
        frame_buffer.write_image(frame, np.full((48, 64, 3), 100, np.uint8))
        outputs = list(stage.handle_message(CapturedFrame(frame, [])))
        request_times_s += [frame.time_s] * isinstance(outputs[0], DetectionRequest)
    assert sum(time_s >= 6 for time_s in request_times_s) == expected_count
