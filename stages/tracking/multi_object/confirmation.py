"""Accumulates the detector's evidence about a track, and confirms tentative tracks by it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from finwake.stages.core.boxes import compute_center, compute_iou, compute_length
from finwake.stages.core.parameters import ASSOCIATION, LIFE_CYCLE
from finwake.stages.core.types import Array, Box, FrameInfo, TrackEndpoint
from finwake.stages.tracking.multi_object.association import (
    MatchCandidate,
    compute_velocity,
    extrapolate_box,
)
from finwake.stages.tracking.multi_object.identity import compute_hidden_activations

TOP_SCORE_COUNT = 3
LENGTH_RATE = 0.05
MAX_BACKFILL_FRAMES = 600
# Logistic weights of `Evidence.compute_features`, fitted by `training.track_classifier`.
FISH_WEIGHTS = np.array([-6.34, 9.82, 9.0, -1.63, 6.73])


class Detection(NamedTuple):
    box: Box
    score: float
    descriptor: Array
    label: str


@dataclass(slots=True)
class Evidence:
    """Running statistics of the detections that were matched to one track."""

    descriptor_sum: np.ndarray  # weighted by score
    top_scores: list[float] = field(default_factory=list)
    score_sum: float = 0.0
    hit_count: int = 0
    miss_count: int = 0  # between the first hit and the last
    pending_miss_count: int = 0  # since the last hit
    length: float = 0.0  # a running mean
    displacement_x: float = 0.0  # in lengths, relative to the scenery
    displacement_y: float = 0.0
    max_displacement: float = 0.0
    votes: dict[str, float] = field(default_factory=dict)  # summed scores by label

    @property
    def descriptor(self) -> Array:
        return self.descriptor_sum / (self.score_sum or 1)

    def add_hit(self, previous_box: Box, detection: Detection) -> None:
        box, score, descriptor, label = detection
        self.votes[label] = self.votes.get(label, 0) + score
        self.descriptor_sum = self.descriptor_sum * bool(self.hit_count) + score * descriptor
        self.top_scores = sorted([*self.top_scores, score])[-TOP_SCORE_COUNT:]
        self.score_sum += score
        self.miss_count += self.pending_miss_count * bool(self.hit_count)
        self.hit_count, self.pending_miss_count = self.hit_count + 1, 0
        self.length += max(1 / self.hit_count, LENGTH_RATE) * (compute_length(box) - self.length)
        if not compute_iou(box, previous_box):
            return  # a jump may be from one stone to another, so it is no evidence of swimming
        (x, y), (previous_x, previous_y) = compute_center(box), compute_center(previous_box)
        self.displacement_x += (x - previous_x) / compute_length(box)
        self.displacement_y += (y - previous_y) / compute_length(box)
        displacement = math.hypot(self.displacement_x, self.displacement_y)
        self.max_displacement = max(self.max_displacement, displacement)

    def merge(self, other: Evidence) -> None:
        self.descriptor_sum = self.descriptor_sum * bool(self.hit_count) + other.descriptor_sum
        self.top_scores = sorted(self.top_scores + other.top_scores)[-TOP_SCORE_COUNT:]
        self.score_sum += other.score_sum
        for label, vote in other.votes.items():
            self.votes[label] = self.votes.get(label, 0) + vote
        self.hit_count += other.hit_count
        self.length = self.length or other.length
        self.miss_count, self.pending_miss_count = self.miss_count + other.miss_count, 0
        self.max_displacement = max(self.max_displacement, other.max_displacement)

    def compute_features(self) -> Array:
        """Return a constant, the peak and mean scores, and the hit count and motion in [0, 1)."""
        return np.array(
            [
                1,
                sum(self.top_scores) / max(len(self.top_scores), 1),
                self.score_sum / max(self.hit_count + self.miss_count, 1),
                1 - 1 / max(self.hit_count, 1),
                self.max_displacement / (self.max_displacement + 1),
            ]
        )

    def compute_fish_probability(self) -> float:
        return 1 / (1 + math.exp(-float(self.compute_features() @ FISH_WEIGHTS)))


def compute_confirmation_threshold(sensitivity: float) -> float:
    max_threshold, min_threshold = LIFE_CYCLE.confirmation_probabilities
    return max_threshold + sensitivity * (min_threshold - max_threshold)


class Observation(NamedTuple):
    frame_index: int
    time_s: float
    box: Box


@dataclass(slots=True)
class TentativeTrack:
    """A chain of detections that has no id yet."""

    evidence: Evidence
    detection_box: Box  # the latest, moved with the scenery
    observations: list[Observation] = field(default_factory=list)
    velocity: tuple[float, float] = (0.0, 0.0)  # in pixels per second, relative to the scenery

    def add_detection(self, frame: FrameInfo, detection: Detection) -> None:
        box = detection.box
        if self.observations and (elapsed_s := frame.time_s - self.observations[-1].time_s):
            self.velocity = compute_velocity(self.detection_box, box, elapsed_s)
        self.evidence.add_hit(self.detection_box, detection)
        self.detection_box, oldest_index = box, frame.index - MAX_BACKFILL_FRAMES // 2
        self.observations = [old for old in self.observations if old.frame_index > oldest_index]
        self.observations.append(Observation(frame.index, frame.time_s, box))

    def get_endpoints(self) -> tuple[TrackEndpoint, TrackEndpoint]:
        first, last = self.observations[0], self.observations[-1]
        return TrackEndpoint(first.time_s, first.box), TrackEndpoint(last.time_s, last.box)

    def predict_box(self, time_s: float) -> Box:
        elapsed_s = time_s - self.observations[-1].time_s
        return extrapolate_box(self.detection_box, self.velocity, elapsed_s)

    def create_match_candidate(self, time_s: float) -> MatchCandidate:
        age_s = time_s - self.observations[-1].time_s
        return MatchCandidate(
            (self.predict_box(time_s), self.detection_box),
            (age_s, age_s),
            compute_hidden_activations(self.evidence.descriptor),
            self.evidence.length,
            extra_cost=ASSOCIATION.tentative_cost,
        )

    def is_expired(self, time_s: float) -> bool:
        return time_s - self.observations[-1].time_s > LIFE_CYCLE.detection_timeout_s
