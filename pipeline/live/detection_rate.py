"""The live enhancement stage, which lowers the detection rate while frames are being dropped."""

from collections.abc import Iterator

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import CapturedFrame, Message
from finwake.stages.core.parameters import DETECTION
from finwake.stages.core.types import FrameInfo
from finwake.stages.workers.base import FrameBuffer
from finwake.stages.workers.enhancement import EnhancementStage

BACKOFF_FACTOR = 1.5  # on the interval, for each overload
BACKOFF_HOLD_S = 0.5  # between two backoffs, in which the queued frames drain
RECOVERY_HALF_LIFE_S = 30.0  # of the interval; less finds spare CPU sooner, and drops more frames
MAX_INTERVAL_S = 2.0


class DetectionRateController:
    """Multiplicative backoff on dropped frames, and slow recovery without them.

    Process priority is not enough: a container's CPU quota throttles every process alike.
    """

    def __init__(self) -> None:
        self.interval_s = DETECTION.interval_s
        self._previous_frame: FrameInfo | None = None
        self._next_backoff_s = 0.0

    def update_interval(self, frame: FrameInfo) -> float:
        """Take the next frame to track, and return the interval between detections."""
        previous, self._previous_frame = self._previous_frame, frame
        if previous and frame.index == previous.index + 1:
            self.interval_s *= 0.5 ** ((frame.time_s - previous.time_s) / RECOVERY_HALF_LIFE_S)
        elif previous and frame.time_s >= self._next_backoff_s:
            self.interval_s *= BACKOFF_FACTOR
            self._next_backoff_s = frame.time_s + BACKOFF_HOLD_S
        self.interval_s = min(max(self.interval_s, DETECTION.interval_s), MAX_INTERVAL_S)
        return self.interval_s


class LiveEnhancementStage(EnhancementStage):
    def __init__(self, config: TrackerConfig, frame_buffer: FrameBuffer) -> None:
        super().__init__(config, frame_buffer)
        self._rate_controller = DetectionRateController()

    def handle_message(self, message: Message) -> Iterator[Message]:
        assert isinstance(message, CapturedFrame)
        self._detection_interval_s = self._rate_controller.update_interval(message.frame)
        return super().handle_message(message)
