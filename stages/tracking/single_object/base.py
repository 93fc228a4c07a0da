"""The interface between a single-object tracker and the stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import RedetectionRequest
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
from finwake.stages.tracking.single_object.elm import OnlineElm


@dataclass(slots=True)
class FrameContext:
    """A frame's image, metadata and analysis, in the evaluation stage."""

    image: Image
    frame: FrameInfo
    analysis: FrameAnalysis


@dataclass(slots=True)
class TrackQuery:
    """A request to locate one target in one frame."""

    prediction: PredictedState
    time_since_update_s: float  # zero if the target was visible in the previous frame
    neighbor_boxes: list[Box]  # predicted boxes of the other visible tracks
    distance_body_lengths: float = 0.0  # from the last visible box to a re-detection


@dataclass(slots=True)
class Measurement:
    """The result of a `TrackQuery`."""

    box: Box
    is_accepted: bool  # by the confidence gate
    confidence: float
    particles: Array
    weights: Array
    has_weak_measurement: bool = False  # rejected, but `box` is better than the prediction
    is_overlapping: bool = False  # with another track, so `box` is unreliable for velocity


class SingleObjectTracker[State](Protocol):
    """Each stage has its own instance, and calls only the methods that name that stage.

    `State` is the per-track state, which checkpoints serialize.
    """

    target_state_type: Any  # the dataclass of one target's state, for decoding a checkpoint
    search_scheduler: SearchRegionScheduler  # the only other state that outlasts a frame

    def __init__(self, config: TrackerConfig) -> None: ...

    def predict_states(
        self,
        motion_states: Sequence[MotionState],
        frame: FrameInfo,
        analysis: FrameAnalysis,
        elapsed_s: float,
    ) -> list[PredictedState]:
        """Prediction: propagate each track's box and particles by `elapsed_s`, to `frame`."""

    def initialize_target(
        self, context: FrameContext, track_id: int, box: Box
    ) -> tuple[State, TrainingBatch | None]:
        """Evaluation: return a new track's state, and its classifier's first batch, if any."""

    def locate_targets(
        self, context: FrameContext, states: Sequence[State], queries: Sequence[TrackQuery]
    ) -> list[Measurement]:
        """Evaluation: return one measurement for each pair of `states` and `queries`."""

    def update_appearance(
        self, context: FrameContext, state: State, track_id: int, measurement: Measurement
    ) -> TrainingBatch | None:
        """Evaluation: update `state` from an accepted measurement, and return any new batch."""

    def set_classifier_weights(self, state: State, beta: Array) -> None:
        """Evaluation: store the output weights that the learner has computed."""

    def export_appearance_model(self, state: State) -> dict[str, Array]:
        """Evaluation: return the arrays that `redetect_targets` needs for a lost track."""

    def redetect_targets(
        self, image: Image, request: RedetectionRequest
    ) -> list[RedetectionCandidate]:
        """Recognition: return at most one candidate for each lost track in `request`."""

    def create_classifier(self) -> OnlineElm:
        """Learner: return an untrained classifier."""
