"""The tracker of Yu et al., with its confidence gate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import RedetectionRequest
from finwake.stages.core.seeding import create_rng
from finwake.stages.core.transforms import warp_box
from finwake.stages.core.types import (
    Array,
    Box,
    FrameAnalysis,
    FrameInfo,
    Image,
    MotionState,
    PredictedState,
    RedetectionCandidate,
    TrainingBatch,
)
from finwake.stages.detection.search_regions import SearchRegionScheduler
from finwake.stages.tracking.single_object.base import FrameContext, Measurement, TrackQuery
from finwake.stages.tracking.single_object.elm import OnlineElm
from finwake.stages.tracking.single_object.hog_elm.classifier import (
    HIDDEN_NODE_COUNT,
    WindowClassifier,
    WindowScan,
)
from finwake.stages.tracking.single_object.hog_elm.color import COLOR_UPDATE_RATE
from finwake.stages.tracking.single_object.hog_elm.sampling import (
    sample_initial_batch,
    sample_update_batch,
)

# The thresholds are relative to each track's running mean score.
VISIBLE_THRESHOLD = 0.3  # below this, the target is hidden; higher loses targets that change
# Below this, the target is occluded or the box has drifted; higher misses fast changes.
UPDATE_THRESHOLD = 0.45
REACQUIRE_THRESHOLD = 0.55  # for a lost target; lower accepts background
RUNNING_MEAN_RATE = 0.05  # per visible frame
INITIAL_MEAN_SCORE = 0.4  # typical of a track's second frame


@dataclass(slots=True)
class ConfidenceGate:
    mean_score: float = INITIAL_MEAN_SCORE

    def is_visible(self, score: float, is_lost: bool) -> bool:
        return score > (REACQUIRE_THRESHOLD if is_lost else VISIBLE_THRESHOLD) * self.mean_score

    def should_update(self, score: float) -> bool:
        """Update the running mean, and return whether to train on this visible frame."""
        is_reliable = score > UPDATE_THRESHOLD * self.mean_score
        self.mean_score += RUNNING_MEAN_RATE * (score - self.mean_score)
        return is_reliable


RIDGE = 30.0  # makes K invertible with fewer samples than nodes; higher smooths the scores
FORGETTING_FACTOR = 0.95  # per batch; higher remembers older appearances, and adapts more slowly
UPDATE_INTERVAL_S = 0.09  # each update costs about as much as a search
VELOCITY_STEP_COUNT = 3  # averaged for the velocity; more is steadier, and lags in a turn
MOMENTUM = 0.5  # fraction of that velocity that is applied; higher overshoots in a turn
VELOCITY_DECAY_S = 0.3  # time constant of a coasting track's velocity
REDETECTION_DELAY_S = 0.3  # after coasting for longer, a track is treated as lost


@dataclass(slots=True)
class TargetState:
    color_histograms: np.ndarray  # of the target and of its surroundings
    beta: np.ndarray = field(default_factory=lambda: np.zeros(HIDDEN_NODE_COUNT, np.float32))
    gate: ConfidenceGate = field(default_factory=ConfidenceGate)
    scan: WindowScan | None = None  # the latest
    last_update_s: float = -math.inf


class HogElmTracker:
    target_state_type = TargetState

    def __init__(self, config: TrackerConfig) -> None:
        self._seed = config.seed
        self._classifier, self.search_scheduler = (
            WindowClassifier(config.seed),
            SearchRegionScheduler(),
        )

    def predict_states(
        self,
        motion_states: Sequence[MotionState],
        frame: FrameInfo,
        analysis: FrameAnalysis,
        elapsed_s: float,
    ) -> list[PredictedState]:
        """Apply the constant-velocity model (equation 1)."""
        predictions = []
        for motion_state in motion_states:
            x, y, width, height = warp_box(motion_state.box, analysis.camera_motion)
            if len(motion_state.displacements):
                interval_s, dx, dy = (
                    motion_state.displacements[-VELOCITY_STEP_COUNT:, :3].sum(axis=0).tolist()
                )
                decay = math.exp(-motion_state.time_since_update_s / VELOCITY_DECAY_S)
                scale = MOMENTUM * min(elapsed_s, VELOCITY_DECAY_S) * decay / interval_s
                x, y = x + scale * dx, y + scale * dy
            box = (x, y, width, height)
            predictions.append(
                PredictedState(
                    motion_state.track_id, box, motion_state.particles, motion_state.weights
                )
            )
        return predictions

    def initialize_target(
        self, context: FrameContext, track_id: int, box: Box
    ) -> tuple[TargetState, TrainingBatch]:
        scan = self._classifier.scan_windows(context.image, box)
        samples = sample_initial_batch(self._classifier, context.image, box, scan)
        state = TargetState(scan.color_likelihood.compute_histograms(box))
        return state, TrainingBatch(track_id, *samples)

    def locate_targets(
        self, context: FrameContext, states: Sequence[TargetState], queries: Sequence[TrackQuery]
    ) -> list[Measurement]:
        measurements = []
        for state, query in zip(states, queries, strict=True):
            state.scan = self._classifier.scan_windows(context.image, query.prediction.box)
            box, score = self._classifier.locate_target(
                context.image, state.scan, state.beta, state.color_histograms
            )
            is_visible = state.gate.is_visible(
                score, is_lost=query.time_since_update_s > REDETECTION_DELAY_S
            )
            confidence = min(max(score, 0.0), 1.0)
            measurements.append(
                Measurement(box, is_visible, confidence, np.array([box], "f4"), np.ones(1, "f4"))
            )
        return measurements

    def update_appearance(
        self, context: FrameContext, state: TargetState, track_id: int, measurement: Measurement
    ) -> TrainingBatch | None:
        is_reliable = state.gate.should_update(measurement.confidence)
        if not is_reliable or context.frame.time_s - state.last_update_s < UPDATE_INTERVAL_S:
            return None
        assert state.scan
        state.last_update_s = context.frame.time_s
        histograms = state.scan.color_likelihood.compute_histograms(measurement.box)
        state.color_histograms = state.color_histograms + COLOR_UPDATE_RATE * (
            histograms - state.color_histograms
        )
        rng = create_rng(self._seed, track_id, context.frame.sequence_number)
        samples = sample_update_batch(
            self._classifier, context.image, measurement.box, state.scan, state.beta, rng
        )
        return TrainingBatch(track_id, *samples)

    def set_classifier_weights(self, state: TargetState, beta: Array) -> None:
        state.beta = beta

    def export_appearance_model(self, state: TargetState) -> dict[str, Array]:
        return {
            "beta": state.beta,
            "color_histograms": state.color_histograms,
            "mean_score": np.array([state.gate.mean_score]),
        }

    def redetect_targets(
        self, image: Image, request: RedetectionRequest
    ) -> list[RedetectionCandidate]:
        """Run one sliding-window search per frame, in the region that the scheduler selects."""
        if all(track.time_since_update_s < REDETECTION_DELAY_S for track in request.lost_tracks):
            return []
        ((lost_track, search_box),) = self.search_scheduler.select_boxes(image, request, 1)
        beta = lost_track.appearance_model["beta"]
        gate = ConfidenceGate(lost_track.appearance_model["mean_score"].item())
        scan = self._classifier.scan_windows(image, search_box)
        box, score = self._classifier.locate_target(
            image, scan, beta, lost_track.appearance_model["color_histograms"]
        )
        return (
            [RedetectionCandidate(lost_track.track_id, box, score)]
            if gate.is_visible(score, is_lost=True)
            else []
        )

    def create_classifier(self) -> OnlineElm:
        return OnlineElm(RIDGE, FORGETTING_FACTOR)
