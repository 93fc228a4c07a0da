"""A multi-class OS-ELM that learns and unlearns samples in closed form."""

from functools import cache
from itertools import batched

import numpy as np

from finwake.stages.core.types import Array

RANDOM_NODE_COUNT = 1024
RIDGE = 0.05  # higher smooths over label noise, and favors the commonest class
BATCH_SIZE = 256  # samples per update; its cost has a term cubic in this
UNLABELED = -1


@cache
def _create_hidden_weights(input_count: int) -> Array:
    weights = np.random.default_rng(0).standard_normal((input_count, RANDOM_NODE_COUNT), np.float32)
    return weights / RANDOM_NODE_COUNT**0.5


def compute_hidden_activations(embeddings: Array) -> Array:
    """Return activations of about unit length for unit-length embeddings.

    A ReLU node is (z + |z|) / 2. Direct links replace the linear halves, with no sampling noise.
    """
    inputs = embeddings.astype(np.float32)
    return np.hstack([inputs, np.abs(inputs @ _create_hidden_weights(inputs.shape[1]))]) * 0.5**0.5


class MulticlassElm:
    """Ridge regression from hidden activations H to one-hot targets T, by recursive least squares.

    Attributes:
        hidden: The activations of every sample, labeled or not.
        labels: Each sample's class index, or `UNLABELED`.
        leverages: Each sample's hPhᵀ, where P = (HᵀH + λI)⁻¹ over the labeled samples.
        output_weights: β = PHᵀT, as nodes × classes.
    """

    def __init__(self, input_count: int) -> None:
        node_count = input_count + RANDOM_NODE_COUNT
        self.hidden = np.empty((0, node_count), np.float32)
        self.labels, self.leverages = np.empty(0, int), np.empty(0)
        self.output_weights = np.empty((node_count, 0))
        self._inverse = np.eye(node_count) / RIDGE

    def add_samples(self, embeddings: Array) -> Array:
        """Add unlabeled samples, and return their indices."""
        hidden, first_index = compute_hidden_activations(embeddings), len(self.labels)
        if len(hidden):
            self.leverages = np.append(self.leverages, self.compute_leverages(hidden))
            self.hidden = np.vstack([self.hidden, hidden])
            self.labels = np.append(self.labels, np.full(len(hidden), UNLABELED))
        return np.arange(first_index, len(self.labels))

    def compute_leverages(self, hidden: Array) -> Array:
        if (self.labels == UNLABELED).all():
            return np.square(hidden).sum(axis=1) / RIDGE
        return (hidden @ self._inverse * hidden).sum(axis=1)

    def set_labels(self, indices: Array, labels: Array) -> None:
        """Unlearn the previous label of each sample whose label differs, and learn the new one."""
        new_class_count = labels.max(initial=UNLABELED) + 1 - self.output_weights.shape[1]
        self.output_weights = np.pad(self.output_weights, [(0, 0), (0, max(new_class_count, 0))])
        is_changed = self.labels[indices] != labels
        indices, labels = indices[is_changed], labels[is_changed]
        self._update_weights(indices, sign=-1)
        self.labels[indices] = labels
        self._update_weights(indices, sign=1)

    def compute_scores(self, hidden: Array) -> Array:
        return hidden @ self.output_weights.astype(np.float32)

    def compute_leave_one_out(self, indices: Array) -> tuple[Array, Array]:
        """Return the scores and leverages that each labeled sample would have if unlearned."""
        leverages = self.leverages[indices]
        scores = self.compute_scores(self.hidden[indices])
        scores -= leverages[:, None] * self._get_targets(indices)
        return scores / (1 - leverages[:, None]), leverages / (1 - leverages)

    def compute_leave_group_out(self, indices: Array) -> tuple[Array, Array]:
        """Return the scores and leverages that labeled samples would have if all were unlearned."""
        hidden, targets = self.hidden[indices], self._get_targets(indices)
        inflation = np.linalg.inv(np.eye(len(indices)) - hidden @ self._inverse @ hidden.T)
        residuals = targets - hidden @ self.output_weights
        return targets - inflation @ residuals, inflation.diagonal() - 1

    def _get_targets(self, indices: Array) -> Array:
        return self.labels[indices, None] == np.arange(self.output_weights.shape[1])

    def _update_weights(self, indices: Array, sign: int) -> None:
        """Add (1) or remove (-1) the labeled ones of these samples, by the Woodbury identity."""
        for batch in batched(indices[self.labels[indices] != UNLABELED], BATCH_SIZE, strict=False):
            rows = np.array(batch)
            hidden = self.hidden[rows].astype(np.float64)
            projected = hidden @ self._inverse
            factor = np.linalg.cholesky(np.eye(len(rows)) + sign * projected @ hidden.T)
            gain = np.linalg.solve(factor, projected)
            residuals = self._get_targets(rows) - hidden @ self.output_weights
            self.output_weights += sign * gain.T @ np.linalg.solve(factor, residuals)
            self._inverse -= np.dot(sign * gain.T, gain)
            self.leverages -= sign * np.square(self.hidden @ gain.T.astype(np.float32)).sum(axis=1)
