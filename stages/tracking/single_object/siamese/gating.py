"""The three-way gate (Nian et al., algorithm 6), on the log-odds that a box is on its target."""

import math
from enum import Enum, auto
from typing import NamedTuple

from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.parameters import SIAMESE
from finwake.stages.core.types import Box
from finwake.stages.tracking.single_object.base import TrackQuery

MAX_RELATIVE_SCORE = 1.2  # a higher score is no further evidence
MIN_RELATIVE_MOTION = 0.45  # less is no further evidence, so a fish that rests stays tracked
# The scale of the distance that a lost target covers, in body lengths: at once, and per second.
DISTANCE_SCALE, DISTANCE_SCALE_PER_S = 0.5, 2.0


class GateDecision(Enum):
    REJECT = auto()  # the track coasts on its prediction, and re-detection starts
    WEAK = auto()  # the same, but the track coasts on the measured box
    ACCEPT = auto()
    UPDATE = auto()  # accepted, and reliable enough to update the appearance model


class GateEvidence(NamedTuple):
    box: Box
    relative_score: float  # the score over its running mean
    gallery_distance: float
    relative_motion: float  # the frame difference in the box over its running mean


def compute_log_odds(evidence: GateEvidence, query: TrackQuery) -> float:
    """Return the log-odds that the box is on the target, from appearance and from motion."""
    elapsed_s, distance = query.time_since_update_s, query.distance_body_lengths
    log_odds = (
        SIAMESE.gate_bias
        + SIAMESE.gate_score_weight * min(evidence.relative_score, MAX_RELATIVE_SCORE)
        - SIAMESE.gate_gallery_weight * math.log1p(evidence.gallery_distance)
        + SIAMESE.gate_motion_weight
        * math.log(min(max(evidence.relative_motion, MIN_RELATIVE_MOTION), 1))
    )
    if distance:  # a re-detection, whose query is not a prediction
        relative_distance = distance / (DISTANCE_SCALE + DISTANCE_SCALE_PER_S * elapsed_s)
        return log_odds - SIAMESE.gate_distance_weight * math.log1p(relative_distance**2)
    continuity = math.exp(-elapsed_s / SIAMESE.continuity_decay_s)
    iou = compute_iou(evidence.box, query.prediction.box)
    return log_odds + SIAMESE.gate_continuity_weight * continuity * iou


def validate_measurement(evidence: GateEvidence, query: TrackQuery) -> tuple[GateDecision, float]:
    """Return the gate's decision, and the probability that the box is on the target."""
    log_odds = compute_log_odds(evidence, query)
    slope, intercept = SIAMESE.confidence_calibration
    confidence = 0.5 + 0.5 * math.tanh((slope * log_odds + intercept) / 2)
    if log_odds > 0:
        is_reliable = log_odds > SIAMESE.update_log_odds
        return GateDecision.UPDATE if is_reliable else GateDecision.ACCEPT, confidence
    # A weak box elsewhere must not move the track, or it would gain the evidence of continuity.
    is_near = (
        not query.distance_body_lengths and compute_iou(evidence.box, query.prediction.box) > 0
    )
    is_weak = is_near and log_odds > SIAMESE.weak_log_odds
    return GateDecision.WEAK if is_weak else GateDecision.REJECT, confidence
