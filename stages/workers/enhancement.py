"""The enhancement stage: measures light and camera motion, and schedules detection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.image_ops import create_thumbnail
from finwake.stages.core.messages import AnalyzedFrame, CapturedFrame, DetectionRequest, Message
from finwake.stages.core.parameters import DETECTION
from finwake.stages.core.transforms import IDENTITY_TRANSFORM, compute_residual_transform
from finwake.stages.core.types import Array, FrameAnalysis, SimilarityTransform
from finwake.stages.enhancement.filters import compute_illumination_gains
from finwake.stages.motion.camera_motion import estimate_camera_motion
from finwake.stages.tracking.single_object.registry import TRACKERS_WITH_ENHANCEMENT
from finwake.stages.workers.base import FrameBuffer

MAX_DARK_LEVEL = 20  # a brighter frame is never dark, so that exposure changes do not count
MAX_BLACK_LEVEL = 6  # a darker frame shows nothing, however long it lasts
DARK_FRACTION = 0.2  # of the running mean of the brightness
BRIGHTNESS_RATE = 0.1  # of that running mean, per measured frame
SKIP_TIME_S = 0.05  # a steady camera is not measured for this long; the next measurement catches up
MAX_STEADY_CHANGE_PX = 0.2  # in a thumbnail, between the motions of consecutive frames


@dataclass(slots=True)
class EnhancementState:
    next_detection_s: float
    previous_thumbnail: Array | None = None
    last_motion: SimilarityTransform | None = IDENTITY_TRANSFORM
    was_skipped: bool = False  # the previous frame was assumed to move by `last_motion`
    mean_brightness: float = 0.0
    skip_until_s: float = -math.inf


class EnhancementStage:
    def __init__(self, config: TrackerConfig, frame_buffer: FrameBuffer) -> None:
        self._frame_buffer = frame_buffer
        self._detection_interval_s = DETECTION.interval_s
        self._is_enhancing = config.method in TRACKERS_WITH_ENHANCEMENT
        self._state = EnhancementState(-math.inf if config.discover else math.inf)

    @staticmethod
    def get_state_type(config: TrackerConfig) -> type:
        return EnhancementState

    def get_state(self) -> EnhancementState:
        return self._state

    def set_state(self, state: EnhancementState) -> None:
        self._state = state

    def handle_message(self, message: Message) -> Iterator[Message]:
        assert isinstance(message, CapturedFrame)
        frame, analysis = message.frame, self._analyze_frame(message)
        # Requested here, so that detection runs ahead of evaluation and beside it.
        if is_due := frame.time_s >= self._state.next_detection_s and not analysis.is_dark:
            self._state.next_detection_s = frame.time_s + self._detection_interval_s
            yield DetectionRequest(frame)
        yield AnalyzedFrame(frame, message.commands, analysis, is_due)

    def _analyze_frame(self, message: CapturedFrame) -> FrameAnalysis:
        if message.frame.time_s < self._state.skip_until_s and not message.commands:
            self._state.was_skipped = True
            if self._state.last_motion != IDENTITY_TRANSFORM:
                self._state.skip_until_s = -math.inf
            return FrameAnalysis(self._state.last_motion, False)
        with self._frame_buffer.read_image(message.frame) as image:
            thumbnail, scale = create_thumbnail(image)
        is_dark = self._update_brightness(cv2.mean(thumbnail)[0], bool(message.commands))
        previous, self._state.previous_thumbnail = (
            self._state.previous_thumbnail,
            None if is_dark else thumbnail,
        )
        measured, assumed = None, self._state.last_motion
        is_comparable = not is_dark and previous is not None and previous.shape == thumbnail.shape
        if is_comparable and previous is not None:
            measured = estimate_camera_motion(previous, thumbnail, scale)
        motion = measured
        if measured and self._state.was_skipped:  # the measurement spans both frames
            motion = compute_residual_transform(measured, assumed) if assumed else None
        self._state.last_motion = measured if measured == IDENTITY_TRANSFORM else motion or measured
        self._state.was_skipped = False
        if (
            is_comparable
            and _is_steady(assumed, self._state.last_motion, scale)
            and not self._is_enhancing
        ):
            self._state.skip_until_s = message.frame.time_s + SKIP_TIME_S
        gains = compute_illumination_gains(thumbnail) if self._is_enhancing else None
        return FrameAnalysis(motion, is_dark, gains)

    def _update_brightness(self, brightness: float, has_commands: bool) -> bool:
        """Return whether the frame is dark. One on which a user selects a fish never is."""
        threshold = min(MAX_DARK_LEVEL, DARK_FRACTION * self._state.mean_brightness)
        is_dark = brightness < threshold and not has_commands
        if not is_dark or brightness > MAX_BLACK_LEVEL:  # lasting dim light becomes the baseline
            rate = 1 if has_commands else BRIGHTNESS_RATE
            self._state.mean_brightness += rate * (brightness - self._state.mean_brightness)
        return is_dark


def _is_steady(
    previous: SimilarityTransform | None, current: SimilarityTransform | None, scale: float
) -> bool:
    if previous is None or current is None:
        return previous is current
    change_px = math.dist(previous[2:], current[2:])
    return current == IDENTITY_TRANSFORM or change_px < MAX_STEADY_CHANGE_PX * scale
