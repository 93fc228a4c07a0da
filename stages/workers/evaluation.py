"""The evaluation stage: updates the tracks in each frame, and sends requests to the sidecars."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import (
    AnalyzedFrame,
    DetectionResult,
    Message,
    MotionSnapshot,
    PredictedFrame,
    RedetectionRequest,
    RedetectionResult,
    TrainingResult,
)
from finwake.stages.core.types import RedetectionQuery
from finwake.stages.tracking.multi_object.life_cycle import TrackManagerState
from finwake.stages.tracking.multi_object.track import TrackOrigin, TrackState
from finwake.stages.tracking.multi_object.track_manager import TrackManager
from finwake.stages.tracking.single_object.base import FrameContext
from finwake.stages.tracking.single_object.registry import create_tracker
from finwake.stages.workers.base import FrameBuffer
from finwake.stages.workers.delayed_results import DelayedResultQueue


@dataclass(slots=True)
class EvaluationState[Model]:
    manager_state: TrackManagerState[Model]
    training: DelayedResultQueue[TrainingResult]
    redetection: DelayedResultQueue[RedetectionResult]
    detection_results: list[DetectionResult]
    pending_frame: PredictedFrame | None


class EvaluationStage:
    def __init__(self, config: TrackerConfig, frame_buffer: FrameBuffer) -> None:
        self._tracker = create_tracker(config)
        self._config, self._frame_buffer = config, frame_buffer
        self._manager = TrackManager(config, self._tracker)
        self._training: DelayedResultQueue[TrainingResult] = DelayedResultQueue()
        self._redetection: DelayedResultQueue[RedetectionResult] = DelayedResultQueue()
        self._detection_results: list[DetectionResult] = []
        self._pending_frame: PredictedFrame | None = None

    @staticmethod
    def get_state_type(config: TrackerConfig) -> type:
        target_state_type = create_tracker(config).target_state_type
        return EvaluationState[target_state_type]  # type: ignore[valid-type]

    def get_state(self) -> EvaluationState[Any]:
        return EvaluationState(
            self._manager.state,
            self._training,
            self._redetection,
            self._detection_results,
            self._pending_frame,
        )

    def set_state(self, state: EvaluationState[Any]) -> None:
        self._manager.state = state.manager_state
        self._training, self._redetection = state.training, state.redetection
        self._detection_results, self._pending_frame = state.detection_results, state.pending_frame

    def handle_message(self, message: Message) -> Iterator[Message]:
        match message:
            case PredictedFrame():
                self._pending_frame = message
            case TrainingResult():
                self._training.add_result(message)
            case RedetectionResult():
                self._redetection.add_result(message)
            case DetectionResult():
                self._detection_results.append(message)
        if self._pending_frame and not self._must_wait(self._pending_frame.analyzed_frame):
            predicted, self._pending_frame = self._pending_frame, None
            yield from self._evaluate_frame(predicted)

    def _must_wait(self, analyzed: AnalyzedFrame) -> bool:
        """A replay waits for a frame's own detections, and for the sidecar results that are due."""
        number = analyzed.frame.sequence_number
        return self._config.deterministic and (
            self._training.is_late(number)
            or self._redetection.is_late(number)
            or (analyzed.is_detection_requested and not self._detection_results)
        )

    def _evaluate_frame(self, predicted: PredictedFrame) -> Iterator[Message]:
        frame, analysis = predicted.analyzed_frame.frame, predicted.analyzed_frame.analysis
        number = frame.sequence_number
        for training_result in self._training.pop_due_results(number):
            self._apply_training_result(training_result)
        redetections = {
            candidate.track_id: candidate.box
            for result in self._redetection.pop_due_results(number)
            for candidate in result.redetections
        }
        due = [r for r in self._detection_results if r.frame.sequence_number <= number]
        del self._detection_results[: len(due)]
        with self._frame_buffer.read_image(frame) as image:
            context = FrameContext(image, frame, analysis)
            result, request = self._manager.update_tracks(context, predicted, redetections, due)
        tracks = [track for track in self._manager.state.tracks.values() if track.model is not None]
        yield MotionSnapshot(frame.time_s, [track.create_motion_state() for track in tracks])
        yield result
        if request:
            self._training.add_request(number)
            yield request
        queries = [
            RedetectionQuery(
                track.id,
                track.box,
                track.time_since_update_s,
                self._tracker.export_appearance_model(track.model),
            )
            for track in tracks
            if track.time_since_update_s and track.origin != TrackOrigin.DETECTOR
        ]
        if queries and not analysis.is_dark:
            self._redetection.add_request(number)
            occupied_boxes = [track.box for track in tracks if track.state == TrackState.TRACKED]
            yield RedetectionRequest(frame, analysis, queries, occupied_boxes)

    def _apply_training_result(self, result: TrainingResult) -> None:
        for track in self._manager.state.tracks.values():
            track.identity_weights = result.identity_weights.get(track.id, track.identity_weights)
            weights = result.output_weights.get(track.id)
            is_current = track.start_sequence_number <= result.sequence_number
            if weights is not None and track.model is not None and is_current:
                self._tracker.set_classifier_weights(track.model, weights)
