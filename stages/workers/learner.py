"""The learner stage: trains each track's OS-ELMs, outside the path that every frame takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import Message, TrainingRequest, TrainingResult
from finwake.stages.core.types import Array, TrainingBatch
from finwake.stages.tracking.multi_object.identity import create_identity_classifier
from finwake.stages.tracking.single_object.elm import OnlineElm
from finwake.stages.tracking.single_object.registry import create_tracker
from finwake.stages.workers.base import FrameBuffer


@dataclass(slots=True)
class LearnerState:
    classifiers: dict[int, OnlineElm]  # by track id
    identity_classifiers: dict[int, OnlineElm]


class LearnerStage:
    def __init__(self, config: TrackerConfig, frame_buffer: FrameBuffer) -> None:
        self._tracker = create_tracker(config)
        self._state = LearnerState({}, {})

    @staticmethod
    def get_state_type(config: TrackerConfig) -> type:
        return LearnerState

    def get_state(self) -> LearnerState:
        return self._state

    def set_state(self, state: LearnerState) -> None:
        self._state = state

    def handle_message(self, message: Message) -> Iterator[Message]:
        assert isinstance(message, TrainingRequest)
        output_weights = train_classifiers(
            self._state.classifiers,
            message.retained_track_ids,
            message.batches,
            self._tracker.create_classifier,
        )
        identity_weights = train_classifiers(
            self._state.identity_classifiers,
            message.identity_track_ids,
            message.identity_batches,
            create_identity_classifier,
        )
        yield TrainingResult(message.sequence_number, output_weights, identity_weights)


def train_classifiers(
    classifiers: dict[int, OnlineElm],
    retained_track_ids: list[int],
    batches: list[TrainingBatch],
    create_classifier: Callable[[], OnlineElm],
) -> dict[int, Array]:
    """Update `classifiers` in place, and return the new output weights by track id."""
    for track_id in classifiers.keys() - retained_track_ids:
        del classifiers[track_id]
    weights = {}
    for batch in batches:
        classifier = classifiers.get(batch.track_id) or create_classifier()
        classifiers[batch.track_id] = classifier
        weights[batch.track_id] = classifier.partial_fit(
            batch.hidden_activations, batch.targets, batch.weights
        )
    return weights
