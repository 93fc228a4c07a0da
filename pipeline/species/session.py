"""Suggests species for the unnamed tracks of a dive under review."""

from dataclasses import replace

import numpy as np

from finwake.pipeline.species.embeddings import DiveCrops, read_embeddings, select_dive_crops
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.species import compute_species_key
from finwake.stages.core.types import Array
from finwake.stages.species.classifier import (
    NOT_A_FISH,
    Prediction,
    SpeciesClassifier,
    TrainingSet,
)
from finwake.stages.species.embedding import EMBEDDING_SIZE


class SpeciesSession:
    """A classifier that mirrors one dive's names and deleted tracks. Not thread-safe.

    Args:
        training_set: Samples from other dives to start from.
    """

    def __init__(self, training_set: TrainingSet | None = None) -> None:
        # Classes are species keys, so that two spellings of a name are one class.
        names = training_set.names if training_set else []
        self._pretrained_spellings = {compute_species_key(name): name for name in names}
        self._spellings = self._pretrained_spellings
        self._classifier = SpeciesClassifier(
            training_set and replace(training_set, names=list(map(compute_species_key, names)))
        )
        self._sample_indices: dict[str, int] = {}  # by embedding key
        self._embeddings: dict[int, Array] = {}  # by sample index
        self._track_samples: dict[int, int] = {}  # sample index by track id
        self._rejected_samples: list[int] = []
        self._names: dict[int, str] = {}  # by track id

    def sync_dive(self, dive: CorrectedDive, boxes_changed: bool = True) -> None:
        """Learn and unlearn whatever differs from the previous call. This decodes no video.

        Args:
            dive: The dive, with its current corrections.
            boxes_changed: False if only names have changed, which avoids reading every box.
        """
        if boxes_changed:
            self._load_samples(select_dive_crops(dive), read_embeddings(dive.directory))
        self._names = dive.get_species()
        keys = {name: compute_species_key(name) for name in set(self._names.values())}
        self._spellings = self._pretrained_spellings | {key: name for name, key in keys.items()}
        labels = dict.fromkeys(self._embeddings, "")
        labels |= dict.fromkeys(self._rejected_samples, NOT_A_FISH)
        for track_id in self._names.keys() & self._track_samples.keys():
            labels[self._track_samples[track_id]] = keys[self._names[track_id]]
        self._classifier.set_names(np.array(list(labels), int), list(labels.values()))

    def get_suggestions(self) -> dict[int, Prediction]:
        """Return a prediction by track id, for each unnamed track that has an embedding."""
        track_ids = [track_id for track_id in self._track_samples if track_id not in self._names]
        indices = np.array([self._track_samples[track_id] for track_id in track_ids], int)
        return {
            track_id: Prediction(self._spellings.get(key, key), probability)
            for track_id, (key, probability) in zip(
                track_ids, self._classifier.predict_samples(indices), strict=True
            )
        }

    def sort_by_similarity(self, track_id: int) -> list[int]:
        """Return `track_id`, then the other embedded tracks from the most similar to the least."""
        if track_id not in self._track_samples:
            return []
        query = self._embeddings[self._track_samples[track_id]]
        similarities = {
            other_id: float(self._embeddings[index] @ query)
            for other_id, index in self._track_samples.items()
        }
        return sorted(similarities, key=lambda other: (other != track_id, -similarities[other]))

    def _load_samples(self, crops: DiveCrops, stored: dict[str, Array]) -> None:
        known = self._sample_indices
        keys = {track.key for track in (*crops.tracks.values(), *crops.rejected)}
        new_keys = sorted(keys & stored.keys() - known.keys())
        embeddings = np.array([stored[key] for key in new_keys], np.float32)
        indices = self._classifier.add_samples(embeddings.reshape(-1, EMBEDDING_SIZE)).tolist()
        known.update(zip(new_keys, indices, strict=True))
        self._embeddings.update(zip(indices, embeddings, strict=True))
        self._track_samples = {
            track_id: known[track.key]
            for track_id, track in crops.tracks.items()
            if track.key in known
        }
        self._rejected_samples = [
            known[track.key] for track in crops.rejected if track.key in known
        ]
