"""The live capture stage in this thread, with the test as its source and as the other stages."""

import time
from dataclasses import replace
from queue import SimpleQueue

import pytest
from live_harness import FPS, create_test_scene, get_true_box, wait_until

from finwake.pipeline.live.capture import MAX_FRAMES_IN_FLIGHT, MAX_PENDING_FRAMES, LiveCaptureStage
from finwake.pipeline.runtime.in_process import InProcessFrameBuffer
from finwake.pipeline.runtime.messages import (
    CaptureStatus,
    CommandAck,
    CommandRequest,
    TelemetryUpdate,
)
from finwake.pipeline.runtime.wakeup import WakeupEvent
from finwake.stages.core.boxes import compute_center, compute_iou
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import CapturedFrame, FrameResult, StartRun, StopRun
from finwake.stages.core.types import PointPromptCommand, StartTrackCommand
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.streams.base import EncodedFrame, StreamStats


class CaptureHarness:
    name, troubleshooting_hint = "the test", "send a frame"

    def __init__(self, dive):
        self.stats, self.outputs, self._queue, self._consumed_count = (
            StreamStats(),
            [],
            SimpleQueue(),
            0,
        )
        self._capture = LiveCaptureStage(
            TrackerConfig(deterministic=False), InProcessFrameBuffer(), self, dive, dive
        )
        self.send_message(StartRun())

    def __iter__(self):
        while True:
            yield self._queue.get()
            self._consumed_count += 1

    def send_message(self, message):
        self.outputs += self._capture.handle_message(message)

    def get_outputs(self, message_type):
        return [message for message in self.outputs if isinstance(message, message_type)]

    def send_frames(self, indices, interval_s=0.0, corrupt_index=None, should_decode=True):
        expected_count, now_s = self._consumed_count + len(indices), time.monotonic()
        for index in indices:
            arrival_time_s = now_s - interval_s * (indices[-1] - index)
            encoded_frame = EncodedFrame(
                "h264", create_test_scene()[2][index], index / FPS, arrival_time_s, index % 30 == 0
            )
            self._queue.put(replace(encoded_frame, is_corrupt=index == corrupt_index))
        wait_until(lambda: self._consumed_count == expected_count)
        for _ in indices if should_decode else ():
            self.send_message(WakeupEvent())

    def acknowledge_frame(self, captured):
        self.send_message(FrameResult(captured.frame, None, [], [], [], False))

    def track_frames(self, indices):
        for index in indices:
            self.send_frames([index])
            self.acknowledge_frame(self.get_outputs(CapturedFrame)[-1])


@pytest.fixture
def harness(tmp_path):
    create_test_scene()
    harness = CaptureHarness(tmp_path)
    yield harness
    harness.send_message(StopRun())


def test_overload_drops_oldest_frames_but_records_them(harness, tmp_path):
    harness.send_frames(range(20))
    for sequence_number in range(MAX_FRAMES_IN_FLIGHT + MAX_PENDING_FRAMES):
        harness.acknowledge_frame(harness.get_outputs(CapturedFrame)[sequence_number])
    harness.send_message(StopRun())
    frames = [message.frame for message in harness.get_outputs(CapturedFrame)]
    assert [frame.index for frame in frames] == [
        *range(MAX_FRAMES_IN_FLIGHT),
        *range(20 - MAX_PENDING_FRAMES, 20),
    ]
    assert [frame.sequence_number for frame in frames] == list(range(len(frames)))
    assert harness.get_outputs(CaptureStatus)[-1].dropped_frame_count == 20 - len(frames)
    with VideoReader(tmp_path / "video.mkv") as video:
        assert len(list(video)) == 20


def test_decoding_backlog_skips_to_newest_keyframe(harness):
    harness.track_frames([0])
    harness.send_frames(range(1, 65), interval_s=1 / FPS)
    assert [message.frame.index for message in harness.get_outputs(CapturedFrame)] == [0, 60, 61]


@pytest.mark.parametrize(
    ("backlog_s", "should_decode", "expected_count"), [(1, True, 65), (3, True, 45), (3, False, 65)]
)
def test_frames_after_packet_loss_are_recorded_unless_backlog_is_large(
    harness, tmp_path, backlog_s, should_decode, expected_count
):
    harness.track_frames([0])
    harness.send_frames(
        range(1, 65), interval_s=backlog_s / 64, corrupt_index=10, should_decode=should_decode
    )
    harness.send_message(StopRun())
    with VideoReader(tmp_path / "video.mkv") as video:
        assert (
            len(list(video)) == harness.get_outputs(CaptureStatus)[-1].frame_count == expected_count
        )


@pytest.mark.parametrize("is_box", [False, True])
def test_command_on_past_frame_is_tracked_to_current_frame(harness, is_box):
    harness.track_frames(range(25))
    past_box = get_true_box(2)
    harness.send_message(
        CommandRequest(
            7,
            StartTrackCommand(past_box)
            if is_box
            else PointPromptCommand(*compute_center(past_box)),
            2,
        )
    )
    harness.track_frames(range(25, 35))
    (captured,) = [message for message in harness.get_outputs(CapturedFrame) if message.commands]
    current_box = get_true_box(captured.frame.index)
    assert compute_iou(past_box, current_box) < 0.1
    assert compute_iou(captured.commands[0].box, current_box) > 0.4
    assert harness.get_outputs(CommandAck) == [
        CommandAck(7, captured.frame.sequence_number, captured.commands[0].box)
    ]


def test_invalid_command_is_rejected_with_reason(harness):
    harness.send_message(CommandRequest(1, PointPromptCommand(9, 9), None))
    harness.track_frames(range(75))
    harness.send_message(CommandRequest(2, PointPromptCommand(9, 9), 0))
    harness.send_message(CommandRequest(3, PointPromptCommand(999, 9), None))
    harness.track_frames([75])
    reasons = ["no live video", "has expired", "outside"]
    assert all(
        word in message.rejection_reason
        for word, message in zip(reasons, harness.get_outputs(CommandAck), strict=True)
    )
    assert not any(message.commands for message in harness.get_outputs(CapturedFrame))


def test_telemetry_fields_expire_independently(harness):
    now_s = time.monotonic()
    harness.send_message(TelemetryUpdate({"depth_m": 4, "altitude_m": 2}, now_s - 3.1))
    harness.send_message(TelemetryUpdate({"lights": 0.0}, now_s + 60))
    harness.track_frames([0])
    harness.send_message(TelemetryUpdate({"altitude_m": 2}, now_s - 15.1))
    harness.track_frames([1])
    telemetry = [message.frame.telemetry for message in harness.get_outputs(CapturedFrame)]
    assert telemetry == [{"altitude_m": 2, "lights": 0}, {"lights": 0}]
