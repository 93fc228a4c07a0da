"""Starts, restarts, suspends and removes tracks, and collects what that changes in one frame."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.limits import MAX_DETECTED_TRACKS, MAX_TRACKS
from finwake.stages.core.types import (
    Array,
    Box,
    FrameInfo,
    TrackCommand,
    TrackEndpoint,
    TrackEvent,
    TrackRecord,
    TrackSummary,
    TrainingBatch,
)
from finwake.stages.detection.detector import is_duplicate
from finwake.stages.tracking.multi_object.association import assign_greedily, compute_costs
from finwake.stages.tracking.multi_object.confirmation import Evidence, TentativeTrack
from finwake.stages.tracking.multi_object.identity import compute_hidden_activations
from finwake.stages.tracking.multi_object.track import (
    Track,
    TrackOrigin,
    TrackState,
    create_point_prediction,
    is_inside_frame,
)
from finwake.stages.tracking.single_object.base import FrameContext, SingleObjectTracker

SATURATION_TIME_S = 1.0  # frames stay marked this long after a fish was skipped for a limit


@dataclass(slots=True)
class TrackManagerState[Model = Any]:
    """Everything that lasts from frame to frame, which is what a checkpoint stores."""

    tracks: dict[int, Track[Model]] = field(default_factory=dict)
    tentative_tracks: list[TentativeTrack] = field(default_factory=list)
    last_track_id: int = 0
    recent_frames: list[FrameInfo] = field(default_factory=list)  # for backfilled records
    saturated_until_s: float = -math.inf


@dataclass(slots=True)
class FrameUpdate:
    """The changes to `state` in the frame of `context`."""

    state: TrackManagerState
    tracker: SingleObjectTracker[Any]
    context: FrameContext
    confirmation_threshold: float | None  # None if the detector does not run
    batches: dict[int, TrainingBatch] = field(default_factory=dict)
    identity_batches: list[TrainingBatch] = field(default_factory=list)
    commands: list[TrackCommand] = field(default_factory=list)
    command_track_ids: list[int | None] = field(default_factory=list)
    events: list[TrackEvent] = field(default_factory=list)
    backfilled_records: list[TrackRecord] = field(default_factory=list)
    summaries: dict[int, TrackSummary] = field(default_factory=dict)
    retractions: dict[int, int] = field(default_factory=dict)

    def start_track(self, box: Box, origin: TrackOrigin, evidence: Evidence) -> Track | None:
        """Give a fish the next id. Return None, and mark the frames, if a limit is reached."""
        state, time_s = self.state, self.context.frame.time_s
        limit = MAX_DETECTED_TRACKS if origin == TrackOrigin.DETECTOR else MAX_TRACKS
        if sum(track.model is not None for track in state.tracks.values()) >= limit:
            state.saturated_until_s = time_s + SATURATION_TIME_S
            return None
        state.last_track_id += 1
        estimate = create_point_prediction(state.last_track_id, box)
        weights = compute_hidden_activations(evidence.descriptor)
        endpoint = TrackEndpoint(time_s, box)
        track = Track(
            state.last_track_id, origin, estimate, evidence, weights, endpoint, endpoint, box
        )
        state.tracks[track.id] = track
        self.restart_track(track, box)
        return track

    def restart_track(self, track: Track, box: Box) -> None:
        """Initialize the single-object tracker on `box`."""
        model, batch = self.tracker.initialize_target(self.context, track.id, box)
        self.batches.pop(track.id, None)
        if batch:  # fitted at once, because the next frame cannot wait for the learner
            classifier = self.tracker.create_classifier()
            weights = classifier.partial_fit(batch.hidden_activations, batch.targets, batch.weights)
            self.tracker.set_classifier_weights(model, weights)
            self.batches[track.id] = batch
        track.restart(model, box, self.context.frame)

    def suspend_track(self, track: Track) -> None:
        """Lose a track until a detection or a command recovers it."""
        if track.first_unsupported_index is not None and track.model is not None:
            self.retractions[track.id] = track.first_unsupported_index
        track.model = None

    def record_endpoint(self, track: Track, endpoint: TrackEndpoint) -> None:
        """Note that a detection or a user has placed `track`, and summarize its evidence."""
        track.last, track.detection_box, track.first_unsupported_index = (
            endpoint,
            endpoint.box,
            None,
        )
        if self.confirmation_threshold is None:
            return
        evidence = track.evidence
        track.fish_probability = probability = evidence.compute_fish_probability()
        self.summaries[track.id] = TrackSummary(
            track.id,
            round(probability, 3),
            probability >= self.confirmation_threshold or track.origin == TrackOrigin.IMPORT,
            not track.was_selected,
            track.first,
            track.last,
            evidence.descriptor.tolist(),
            round(evidence.score_sum / evidence.hit_count, 3) if evidence.hit_count else None,
            max(evidence.votes, key=evidence.votes.__getitem__, default=""),
            evidence.length,
        )

    def finish_frame(self) -> list[TrackRecord]:
        """Return the frame's records, add its events, and remove expired tracks."""
        frame, records = self.context.frame, []
        for track in list(self.state.tracks.values()):
            has_record = track.is_active and is_inside_frame(track.box, frame)
            if has_record and not track.has_record:
                is_new = track.last_record_index < 0
                self.events.append(TrackEvent("found" if is_new else "recovered", track.id))
            elif track.has_record and not has_record:
                self.events.append(TrackEvent("lost", track.id))
            track.has_record = has_record
            if has_record:
                records.append(track.create_record(frame, track.box))
                track.last_record_index = frame.index
            if track.is_ending:
                track.model, track.is_ending = None, False
            if track.is_active:
                track.append_recent_box()
            elif track.state == TrackState.REMOVED:
                del self.state.tracks[track.id]
                self.events.append(TrackEvent("removed", track.id))
            elif track.origin == TrackOrigin.DETECTOR:
                self.suspend_track(track)
        return records


def find_track_under(box: Box, tracks: Iterable[Track]) -> Track | None:
    """Return the active track whose fish `box` covers, if there is one."""
    active = [track for track in tracks if track.is_active]
    track = max(active, key=lambda track: compute_iou(box, track.box), default=None)
    return track if track and is_duplicate(np.array(box), np.array(track.box)) else None


def reidentify_track(
    tracks: Sequence[Track], endpoint: TrackEndpoint, descriptor: Array
) -> Track | None:
    """Return which of `tracks` a fish that appears at `endpoint` most probably is, if any."""
    candidates = [t.create_match_candidate(endpoint.time_s)._replace(is_lost=True) for t in tracks]
    costs = compute_costs(candidates, np.array([endpoint.box]), descriptor[None])
    return next((tracks[index] for index in assign_greedily(costs)), None)
