"""Predicts the species of tracks from the tracks that a person has named."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from finwake.stages.core.types import Array
from finwake.stages.species.calibration import (
    DEFAULT_COEFFICIENTS,
    compute_probabilities,
    fit_calibration,
)
from finwake.stages.species.elm import RIDGE, UNLABELED, MulticlassElm, compute_hidden_activations
from finwake.stages.species.embedding import EMBEDDING_SIZE

NOT_A_FISH, UNKNOWN = "not a fish", "unknown"
# Novelty is the fraction of a sample's squared activations that the labeled samples do not span.
# A lower limit rejects more tracks of new species, and more of the learned ones.
MAX_NOVELTY = 0.6
MIN_SCORE = 0.35  # of the top class; below it, no class resembles the sample


class Prediction(NamedTuple):
    species: str  # a name, `NOT_A_FISH` or `UNKNOWN`
    probability: float  # that `species` is correct; 0 for `UNKNOWN`


@dataclass(frozen=True)
class TrainingSet:
    """Labeled embeddings from other dives, and the calibration that holds between dives."""

    embeddings: Array
    names: list[str]
    calibration: Array


class SpeciesClassifier:
    """Holds samples by index, and learns or unlearns their names in any order.

    Args:
        training_set: Samples to learn first.
        allows_unknown: If false, every sample gets the nearest class.
    """

    def __init__(
        self, training_set: TrainingSet | None = None, allows_unknown: bool = True
    ) -> None:
        self._allows_unknown = allows_unknown
        self._elm = MulticlassElm(EMBEDDING_SIZE)
        self._class_indices: dict[str, int] = {}
        self._prior_calibration = training_set.calibration if training_set else DEFAULT_COEFFICIENTS
        self._pretrained_count = len(training_set.names) if training_set else 0
        self.calibration = self._prior_calibration
        if training_set:
            self.set_names(self.add_samples(training_set.embeddings), training_set.names)

    def add_samples(self, embeddings: Array) -> Array:
        """Add unnamed samples, and return their indices."""
        return self._elm.add_samples(embeddings)

    def set_names(self, indices: Array, names: Sequence[str]) -> None:
        """Give each sample its name, where "" removes one, and calibrate again."""
        classes, elm = self._class_indices, self._elm
        labels = [classes.setdefault(name, len(classes)) if name else UNLABELED for name in names]
        elm.set_labels(indices, np.array(labels, int))
        # Leave-one-out would be optimistic for the training set, whose dives are not this one.
        named = np.flatnonzero(elm.labels != UNLABELED)
        named = named[named >= self._pretrained_count]
        scores, _ = elm.compute_leave_one_out(named)
        self.calibration = fit_calibration(scores, elm.labels[named], self._prior_calibration)

    def predict_samples(self, indices: Array) -> list[Prediction]:
        """Return a prediction for each of these unnamed samples."""
        scores = self._elm.compute_scores(self._elm.hidden)[indices]
        return self._decode_scores(scores, self._elm.leverages[indices])

    def predict_embeddings(self, embeddings: Array) -> list[Prediction]:
        """Return a prediction for each embedding, without adding it."""
        hidden = compute_hidden_activations(embeddings)
        return self._decode_scores(
            self._elm.compute_scores(hidden), self._elm.compute_leverages(hidden)
        )

    def cross_validate(self, groups: Sequence[Array]) -> list[Prediction]:
        """Predict each group of named samples from all others, and calibrate on the results.

        Returns:
            The predictions, in the order of the concatenated groups.
        """
        results = [self._elm.compute_leave_group_out(indices) for indices in groups]
        scores, leverages = map(np.concatenate, zip(*results, strict=True))
        labels = self._elm.labels[np.concatenate(groups)]
        self.calibration = fit_calibration(scores, labels, self._prior_calibration)
        return self._decode_scores(scores, leverages)

    def _decode_scores(self, scores: Array, leverages: Array) -> list[Prediction]:
        unknown, names = Prediction(UNKNOWN, 0.0), list(self._class_indices)
        if not names:
            return [unknown] * len(scores)
        is_known = (RIDGE * leverages <= MAX_NOVELTY) & (scores.max(axis=1) >= MIN_SCORE)
        is_known |= not self._allows_unknown
        probabilities = compute_probabilities(scores, self.calibration).round(3).tolist()
        return [
            Prediction(names[label], probability) if is_accepted else unknown
            for label, probability, is_accepted in zip(
                scores.argmax(axis=1).tolist(), probabilities, is_known.tolist(), strict=True
            )
        ]
