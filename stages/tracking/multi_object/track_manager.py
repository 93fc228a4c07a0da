"""The multi-object tracker: the order of the steps that update the tracks in one frame."""

from collections.abc import Iterable, Mapping
from typing import Any

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import (
    DetectionResult,
    FrameResult,
    PredictedFrame,
    TrainingRequest,
)
from finwake.stages.core.types import Box, StopTrackCommand
from finwake.stages.tracking.multi_object.commands import apply_start_command, apply_stop_command
from finwake.stages.tracking.multi_object.confirmation import (
    MAX_BACKFILL_FRAMES,
    compute_confirmation_threshold,
)
from finwake.stages.tracking.multi_object.detection_update import apply_detections
from finwake.stages.tracking.multi_object.life_cycle import FrameUpdate, TrackManagerState
from finwake.stages.tracking.multi_object.propagation import propagate_tracks
from finwake.stages.tracking.single_object.base import FrameContext, SingleObjectTracker


class TrackManager:
    """Owns the tracks and their ids."""

    def __init__(self, config: TrackerConfig, tracker: SingleObjectTracker[Any]) -> None:
        threshold = compute_confirmation_threshold(config.sensitivity)
        self._tracker, self._threshold = tracker, threshold if config.discover else None
        self.state = TrackManagerState()

    def update_tracks(
        self,
        context: FrameContext,
        predicted: PredictedFrame,
        redetections: Mapping[int, Box],
        detection_results: Iterable[DetectionResult],
    ) -> tuple[FrameResult, TrainingRequest | None]:
        """Advance every track by one frame.

        Args:
            context: The frame.
            predicted: The tracks' predictions for it, and the users' commands.
            redetections: Where the recognition stage has found hidden fish, by track id.
            detection_results: Detections in this frame or, in a live run, in recent ones.

        Returns:
            The frame's result, and the learner's work if there is any.
        """
        state, frame = self.state, context.frame
        update = FrameUpdate(state, self._tracker, context, self._threshold)
        for batch in propagate_tracks(
            self._tracker,
            context,
            state.tracks,
            predicted.predictions,
            redetections,
            predicted.elapsed_s,
        ):
            update.batches[batch.track_id] = batch
        for command in predicted.analyzed_frame.commands:
            if isinstance(command, StopTrackCommand):
                apply_stop_command(update, command)
            else:
                apply_start_command(update, command)
        for detection_result in detection_results:
            apply_detections(update, detection_result)
        result = FrameResult(
            frame,
            context.analysis,
            update.finish_frame(),
            update.commands,
            update.backfilled_records,
            frame.time_s < state.saturated_until_s,
            update.command_track_ids,
            update.events,
            list(update.summaries.values()),
            update.retractions,
        )
        if self._threshold is not None:
            state.recent_frames.append(frame)
            del state.recent_frames[:-MAX_BACKFILL_FRAMES]
        has_batches = update.batches or update.identity_batches
        return result, _create_training_request(update) if has_batches else None


def _create_training_request(update: FrameUpdate) -> TrainingRequest:
    number, tracks = update.context.frame.sequence_number, update.state.tracks
    # A track that restarts in this frame starts a new classifier.
    retained_ids = [
        track.id
        for track in tracks.values()
        if track.model is not None and track.start_sequence_number != number
    ]
    batches = list(update.batches.values())
    return TrainingRequest(number, batches, retained_ids, update.identity_batches, list(tracks))
