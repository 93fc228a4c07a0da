"""The prediction stage, which pairs each frame with the previous frame's motion snapshot."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import AnalyzedFrame, Message, MotionSnapshot, PredictedFrame
from finwake.stages.tracking.single_object.registry import create_tracker
from finwake.stages.workers.base import FrameBuffer

MIN_ELAPSED_S = 1e-3  # two frames can share a timestamp


@dataclass(slots=True)
class PredictionState:
    snapshot: MotionSnapshot | None
    pending_frames: list[AnalyzedFrame]


class PredictionStage:
    def __init__(self, config: TrackerConfig, frame_buffer: FrameBuffer) -> None:
        self._tracker = create_tracker(config)
        self._pending_frames: deque[AnalyzedFrame] = deque()
        self._snapshot: MotionSnapshot | None = MotionSnapshot(0.0, [])

    @staticmethod
    def get_state_type(config: TrackerConfig) -> type:
        return PredictionState

    def get_state(self) -> PredictionState:
        return PredictionState(self._snapshot, list(self._pending_frames))

    def set_state(self, state: PredictionState) -> None:
        self._snapshot, self._pending_frames = state.snapshot, deque(state.pending_frames)

    def handle_message(self, message: Message) -> Iterator[Message]:
        match message:
            case AnalyzedFrame():
                self._pending_frames.append(message)
            case MotionSnapshot():
                self._snapshot = message
        if self._pending_frames and self._snapshot:
            analyzed_frame, snapshot, self._snapshot = (
                self._pending_frames.popleft(),
                self._snapshot,
                None,
            )
            elapsed_s = max(analyzed_frame.frame.time_s - snapshot.time_s, MIN_ELAPSED_S)
            predictions = self._tracker.predict_states(
                snapshot.motion_states, analyzed_frame.frame, analyzed_frame.analysis, elapsed_s
            )
            yield PredictedFrame(analyzed_frame, elapsed_s, predictions)
