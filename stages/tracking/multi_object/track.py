"""One confirmed track, and its transitions between the tracked, coasting and lost states."""

import math
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Any

import numpy as np

from finwake.stages.core.boxes import (
    clip_box,
    compute_center,
    compute_length,
    create_box_from_center,
)
from finwake.stages.core.parameters import LIFE_CYCLE
from finwake.stages.core.transforms import warp_box
from finwake.stages.core.types import (
    Box,
    FrameInfo,
    MotionState,
    PredictedState,
    SimilarityTransform,
    TrackEndpoint,
    TrackRecord,
    TrackStatus,
)
from finwake.stages.tracking.multi_object.association import (
    MatchCandidate,
    compute_velocity,
    extrapolate_box,
)
from finwake.stages.tracking.multi_object.confirmation import Evidence
from finwake.stages.tracking.single_object.base import Measurement

DISPLACEMENT_COUNT = 30  # the history from which the motion ELM learns
RECENT_BOX_COUNT = 90  # more frames than a live detection is late by
AGE_COST_PER_S = 0.3  # of two lost tracks that fit a fish, the one lost later is preferred
MIN_SIDE_PX = 3.0
MIN_VISIBLE_FRACTION = 0.25  # of a box, inside the frame


class TrackOrigin(IntEnum):
    """What started a track. Of two tracks on one fish, the one with the higher origin stays."""

    DETECTOR = 0
    IMPORT = 1
    USER = 2


class TrackState(StrEnum):
    """The states after confirmation. Before it, a track is a `TentativeTrack`."""

    TRACKED = "tracked"  # written as "seen"
    COASTING = "coasting"  # written as "predicted"
    LOST = "lost"
    REMOVED = "removed"


def create_point_prediction(track_id: int, box: Box) -> PredictedState:
    """Return a prediction whose only particle is `box`."""
    return PredictedState(track_id, box, np.array([box], np.float32), np.ones(1, np.float32))


def is_inside_frame(box: Box, frame: FrameInfo) -> bool:
    *_, width, height = clip_box(box, frame.width, frame.height)
    return min(width, height) >= 1 and width * height >= MIN_VISIBLE_FRACTION * box[2] * box[3]


@dataclass(slots=True)
class Track[Model = Any]:
    id: int
    origin: TrackOrigin
    estimate: PredictedState
    evidence: Evidence
    identity_weights: np.ndarray
    first: TrackEndpoint
    last: TrackEndpoint  # the latest detection or user's box
    detection_box: Box  # the box of `last`, moved with the scenery
    # The single-object tracker's state. A track without one waits for a detection or a command.
    model: Model | None = None
    start_sequence_number: int = 0  # of the frame in which `model` was initialized
    species: str = ""
    species_scores: dict[str, float] = field(default_factory=dict)  # the summed votes
    source_id: int | None = None  # of the imported track that it follows
    is_ending: bool = False  # it is suspended after this frame's record
    confidence: float = 1.0
    fish_probability: float = 1.0
    time_since_update_s: float = 0.0
    ambiguous_time_s: float = 0.0  # spent hidden or overlapping, since it was last detected alone
    # In pixels per second relative to the scenery, between its last two isolated detections.
    velocity: tuple[float, float] = (0.0, 0.0)
    last_isolated: TrackEndpoint | None = None  # the later of those, moved with the scenery
    has_record: bool = False  # in the latest frame
    last_record_index: int = -1
    first_unsupported_index: int | None = None  # the first frame whose detections it missed
    is_released: bool = False
    was_selected: bool = False  # by a command, so that the second pass must leave it as it is
    displacements: np.ndarray = field(default_factory=lambda: np.zeros((0, 5), np.float32))
    recent_boxes: list[Box] = field(default_factory=list)  # one for each of the latest frames

    @property
    def box(self) -> Box:
        return self.estimate.box

    @property
    def state(self) -> TrackState:
        if self.time_since_update_s > LIFE_CYCLE.lost_timeout_s:
            return TrackState.REMOVED
        if self.model is None or self.time_since_update_s > LIFE_CYCLE.coast_timeout_s:
            return TrackState.LOST
        return TrackState.COASTING if self.time_since_update_s else TrackState.TRACKED

    @property
    def is_active(self) -> bool:
        return self.state in (TrackState.TRACKED, TrackState.COASTING)

    @property
    def is_tracked_for_user(self) -> bool:
        return self.origin == TrackOrigin.USER and self.state == TrackState.TRACKED

    def restart(self, model: Any, box: Box, frame: FrameInfo) -> None:
        if not self.is_active:
            self.displacements = self.displacements[:0]
        self.model, self.start_sequence_number = model, frame.sequence_number
        self.estimate, self.recent_boxes = create_point_prediction(self.id, box), []
        self.confidence, self.time_since_update_s, self.is_released = 1.0, 0.0, False

    def vote_for_species(self, species: str, score: float) -> None:
        self.species_scores[species] = self.species_scores.get(species, 0.0) + score
        self.species = max(self.species_scores, key=self.species_scores.__getitem__)

    def apply_measurement(
        self,
        measurement: Measurement,
        frame: FrameInfo,
        camera_motion: SimilarityTransform | None,
        elapsed_s: float,
    ) -> None:
        (x, y), (width, height) = (
            compute_center(measurement.box),
            _limit_size(measurement.box, frame),
        )
        if self.state == TrackState.LOST:
            self.displacements = self.displacements[:0]
        elif self.state == TrackState.TRACKED and not measurement.is_overlapping:
            previous = warp_box(self.box, camera_motion)
            previous_x, previous_y = compute_center(previous)
            row = (
                elapsed_s,
                x - previous_x,
                y - previous_y,
                width - previous[2],
                height - previous[3],
            )
            retained = self.displacements[1 - DISPLACEMENT_COUNT :]
            self.displacements = np.concatenate([retained, [row]], dtype=np.float32)
        box = create_box_from_center(x, y, width, height)
        self.estimate = PredictedState(self.id, box, measurement.particles, measurement.weights)
        self.confidence, self.time_since_update_s = measurement.confidence, 0.0
        self.ambiguous_time_s += elapsed_s * measurement.is_overlapping

    def coast(self, prediction: PredictedState, frame: FrameInfo, elapsed_s: float) -> None:
        """Move to `prediction`, but stay within one box of the frame."""
        (x, y), (width, height) = compute_center(prediction.box), _limit_size(prediction.box, frame)
        x = min(max(x, -width), frame.width + width)
        y = min(max(y, -height), frame.height + height)
        box = create_box_from_center(x, y, width, height)
        self.estimate = PredictedState(self.id, box, prediction.particles, prediction.weights)
        decay = 0.5 ** (elapsed_s / LIFE_CYCLE.coast_timeout_s)
        self.confidence *= decay
        self.time_since_update_s += elapsed_s
        self.ambiguous_time_s += elapsed_s

    def move_to(self, box: Box) -> None:
        particles = self.estimate.particles + np.subtract(box, self.box, dtype=np.float32)
        self.estimate = PredictedState(self.id, box, particles, self.estimate.weights)

    def get_past_box(self, frames_ago: int) -> Box:
        recent_boxes = self.recent_boxes[-frames_ago:] if frames_ago and self.is_active else []
        return recent_boxes[0] if recent_boxes else self.box

    def append_recent_box(self) -> None:
        self.recent_boxes = [*self.recent_boxes[1 - RECENT_BOX_COUNT :], self.box]

    def apply_camera_motion(self, motion: SimilarityTransform | None) -> None:
        """Move the past detections by the camera's motion between two detection frames."""
        self.detection_box = warp_box(self.detection_box, motion)
        if self.last_isolated:
            self.last_isolated = TrackEndpoint(
                self.last_isolated.time_s, warp_box(self.last_isolated.box, motion)
            )

    def update_velocity(self, detection: TrackEndpoint) -> None:
        if self.last_isolated:
            elapsed_s = detection.time_s - self.last_isolated.time_s
            self.velocity = compute_velocity(self.last_isolated.box, detection.box, elapsed_s)
        self.last_isolated, self.ambiguous_time_s = detection, 0.0

    def compute_distance_lengths(self, box: Box) -> float:
        return math.dist(compute_center(self.box), compute_center(box)) / compute_length(box)

    def create_match_candidate(self, time_s: float, frames_ago: int = 0) -> MatchCandidate:
        last_isolated = self.last_isolated or TrackEndpoint(self.last.time_s, self.detection_box)
        age_s = time_s - last_isolated.time_s
        return MatchCandidate(
            (
                self.get_past_box(frames_ago),
                extrapolate_box(last_isolated.box, self.velocity, age_s),
            ),
            (self.ambiguous_time_s, age_s),
            self.identity_weights,
            self.evidence.length or compute_length(self.box),
            not self.is_active,
            AGE_COST_PER_S * self.time_since_update_s,
        )

    def create_motion_state(self) -> MotionState:
        estimate = self.estimate
        return MotionState(
            self.id,
            estimate.box,
            estimate.particles,
            estimate.weights,
            self.displacements,
            self.time_since_update_s,
        )

    def create_record(self, frame: FrameInfo, box: Box) -> TrackRecord:
        status: TrackStatus = "seen" if self.state == TrackState.TRACKED else "predicted"
        confidence = self.confidence
        if self.origin == TrackOrigin.DETECTOR:
            confidence *= self.fish_probability
        x, y, w, h = (round(float(value), 2) for value in clip_box(box, frame.width, frame.height))
        return TrackRecord(
            frame.index,
            frame.time_s,
            self.id,
            x,
            y,
            w,
            h,
            status,
            round(confidence, 3),
            self.species,
        )


def _limit_size(box: Box, frame: FrameInfo) -> tuple[float, float]:
    return min(max(box[2], MIN_SIDE_PX), frame.width), min(max(box[3], MIN_SIDE_PX), frame.height)
