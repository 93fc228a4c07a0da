"""The tracking stages of a live run, which resume from a checkpoint after a restart."""

import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from msgspec import Raw, Struct

from finwake.pipeline.runtime.checkpoint import CheckpointFile
from finwake.pipeline.runtime.messages import DrainRequest, RetransmittedFrames, WorkerRestarted
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import (
    EndOfStream,
    FrameResult,
    Message,
    MotionSnapshot,
    TrainingRequest,
    TrainingResult,
)
from finwake.stages.workers.base import FrameBuffer
from finwake.stages.workers.evaluation import EvaluationStage
from finwake.stages.workers.learner import LearnerStage
from finwake.stages.workers.prediction import PredictionStage, PredictionState

TRACK_CHECKPOINT_INTERVAL_S = 0.5  # less resumes closer to each fish, and costs CPU time
LEARNER_CHECKPOINT_INTERVAL_S = 2.0
RETRANSMITTED_FRAME_COUNT = 600  # more than the recorder can miss before its watchdog fires


class _TrackCheckpoint[State](Struct):
    """Evaluation's state and prediction's input, in one file so that they match."""

    snapshot: MotionSnapshot
    evaluation_state: State


class LiveEvaluationStage(EvaluationStage):
    def __init__(
        self,
        config: TrackerConfig,
        frame_buffer: FrameBuffer,
        run_directory: Path,
        worker_stats: WorkerStats,
    ) -> None:
        super().__init__(config, frame_buffer)
        self._checkpoint_file = CheckpointFile(run_directory, "evaluation")
        state_type = self.get_state_type(config)
        checkpoint_type = _TrackCheckpoint[state_type]  # type: ignore[valid-type]
        if checkpoint := self._checkpoint_file.load_state(checkpoint_type):
            self.set_state(checkpoint.evaluation_state)
        self._last_checkpoint_s, self._saved_track_id = 0.0, self._manager.state.last_track_id
        self._unsaved_snapshot: MotionSnapshot | None = None
        self._recent_results: deque[FrameResult] = deque(maxlen=RETRANSMITTED_FRAME_COUNT)
        self._pending_requests: deque[tuple[int, float]] = deque()  # sequence number, send time
        self._learner_stats = worker_stats.get_row("learner")

    def handle_message(self, message: Message) -> Iterator[Message]:
        pending = self._pending_requests
        match message:
            case DrainRequest():
                yield message.final_status
                yield EndOfStream(0, False, "")
            case WorkerRestarted(stage="recorder"):
                yield RetransmittedFrames(list(self._recent_results))
            case WorkerRestarted(stage="learner"):  # its queue was lost
                pending.clear()
            case TrainingResult():
                while pending and pending[0][0] <= message.sequence_number:
                    pending.popleft()
        for output in super().handle_message(message):
            match output:
                case MotionSnapshot():
                    self._unsaved_snapshot = output
                case FrameResult():
                    self._recent_results.append(output)
                    # Saved before it is published, so that no id or record is issued twice.
                    has_new_track = self._manager.state.last_track_id != self._saved_track_id
                    if has_new_track or output.commands or output.backfilled_records:
                        self._save_checkpoint()
                case TrainingRequest() if len(pending) < RETRANSMITTED_FRAME_COUNT:
                    pending.append((output.sequence_number, time.monotonic()))
            yield output
        self._learner_stats["oldest_request_s"] = pending[0][1] if pending else 0.0
        if time.monotonic() - self._last_checkpoint_s > TRACK_CHECKPOINT_INTERVAL_S:
            self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        if snapshot := self._unsaved_snapshot:
            self._checkpoint_file.save_state(_TrackCheckpoint(snapshot, self.get_state()))
            self._last_checkpoint_s, self._unsaved_snapshot = time.monotonic(), None
            self._saved_track_id = self._manager.state.last_track_id


class LivePredictionStage(PredictionStage):
    def __init__(
        self, config: TrackerConfig, frame_buffer: FrameBuffer, run_directory: Path
    ) -> None:
        super().__init__(config, frame_buffer)
        checkpoint_file = CheckpointFile(run_directory, "evaluation")
        if checkpoint := checkpoint_file.load_state(_TrackCheckpoint[Raw]):
            self.set_state(PredictionState(checkpoint.snapshot, []))


class LiveLearnerStage(LearnerStage):
    def __init__(
        self, config: TrackerConfig, frame_buffer: FrameBuffer, run_directory: Path
    ) -> None:
        super().__init__(config, frame_buffer)
        self._checkpoint_file = CheckpointFile(run_directory, "learner")
        self._last_checkpoint_s = 0.0
        if state := self._checkpoint_file.load_state(self.get_state_type(config)):
            self.set_state(state)

    def handle_message(self, message: Message) -> Iterator[Message]:
        assert isinstance(message, TrainingRequest)
        state = self.get_state()
        previous_ids = state.classifiers.keys() & message.retained_track_ids
        yield from super().handle_message(message)
        # A classifier's first batch is its permanent reference, and is never sent again.
        has_first_batch = bool(state.classifiers.keys() - previous_ids)
        is_due = time.monotonic() - self._last_checkpoint_s > LEARNER_CHECKPOINT_INTERVAL_S
        if has_first_batch or is_due:
            self._checkpoint_file.save_state(state)
            self._last_checkpoint_s = time.monotonic()
