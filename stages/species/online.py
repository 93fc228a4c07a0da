"""Predicts species during tracking, at a cost of at most one crop per frame."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from finwake.stages.core.types import Array, Image, TrackRecord
from finwake.stages.species.classifier import Prediction, SpeciesClassifier
from finwake.stages.species.embedding import CROPS_PER_TRACK, average_embeddings, embed_crop

CROP_INTERVAL_S = 0.5  # of one track; longer samples more poses, and delays the final prediction


@dataclass
class _TrackSamples:
    embeddings: list[Array] = field(default_factory=list)
    next_time_s: float = -math.inf  # infinite once the track has all of its crops


class OnlineSpeciesPredictor:
    """`predictions` holds the latest result for each track id."""

    def __init__(self, classifier: SpeciesClassifier) -> None:
        self.predictions: dict[int, Prediction] = {}
        self._classifier = classifier
        self._samples: defaultdict[int, _TrackSamples] = defaultdict(_TrackSamples)

    def select_record(self, records: Iterable[TrackRecord]) -> TrackRecord | None:
        """Return the seen record whose next crop is the most overdue, if any is due."""
        due = [
            record
            for record in records
            if record.status == "seen"
            and record.time_s >= self._samples[record.track_id].next_time_s
        ]
        return min(due, key=lambda record: self._samples[record.track_id].next_time_s, default=None)

    def add_embedding(self, record: TrackRecord, embedding: Array) -> None:
        """Add the embedding of the record's box, and predict its track again."""
        samples = self._samples[record.track_id]
        samples.embeddings.append(embedding)
        samples.next_time_s = record.time_s + CROP_INTERVAL_S
        mean = average_embeddings(samples.embeddings)
        (self.predictions[record.track_id],) = self._classifier.predict_embeddings(mean[None])
        if len(samples.embeddings) == CROPS_PER_TRACK:
            self._samples[record.track_id] = _TrackSamples(next_time_s=math.inf)

    def update_predictions(self, image: Image, records: Iterable[TrackRecord]) -> None:
        if record := self.select_record(records):
            self.add_embedding(record, embed_crop(image, record.box))
