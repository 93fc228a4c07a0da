"""Extreme learning machines: a random hidden layer, and output weights in closed form."""

from dataclasses import dataclass

import numpy as np

from finwake.stages.core.types import Array


class HiddenLayer:
    """Fixed random weights and tanh (Yu et al., equation 2; Nian et al., equation 9)."""

    def __init__(
        self, input_count: int, node_count: int, gain: float, seed: int, *, orthogonal: bool = False
    ) -> None:
        """Sample the weights and biases from `seed`.

        Args:
            gain: A node's standard deviation for a unit-length input; higher is less linear.
            orthogonal: Avoid redundant nodes, which matters with fewer nodes than inputs.
        """
        rng = np.random.default_rng(seed)
        self._weights = gain * rng.standard_normal((input_count, node_count), np.float32)
        if orthogonal:
            self._weights = gain * input_count**0.5 * np.linalg.qr(self._weights).Q
        self._biases = rng.uniform(-1, 1, node_count).astype(np.float32)

    def __call__(self, inputs: Array) -> Array:
        return np.tanh(inputs @ self._weights + self._biases)


def fit_ridge(hidden: Array, targets: Array, ridge: float) -> Array:
    """Return β = (HᵀH + λI)⁻¹HᵀT (Nian et al., equations 9, 18, 24 and 29).

    This is the paper's pseudo-inverse, regularized by λ so that it always exists.
    """
    return np.linalg.solve(hidden.T @ hidden + ridge * np.eye(hidden.shape[1]), hidden.T @ targets)


@dataclass(slots=True)
class OnlineElm:
    """OS-ELM: output weights learned one batch at a time (Yu et al., equations 7 to 9).

    The paper updates P, the inverse of K = HᵀH. This accumulates K and HᵀT and solves for β, which
    gives the same β and stays positive definite under forgetting. The first batch is exempt from
    forgetting, which anchors the classifier to the initial box.
    """

    ridge: float
    forgetting_factor: float = 1.0  # multiplies `later_moments` at each batch
    first_moments: np.ndarray | None = None  # K, with HᵀT as its last column
    later_moments: np.ndarray | None = None

    def partial_fit(self, hidden: Array, targets: Array, weights: Array) -> Array:
        """Add weighted samples, and return β."""
        samples = np.column_stack([hidden, targets]).astype(np.float64)
        moments = (samples[:, :-1].T * weights) @ samples
        if self.first_moments is None or self.later_moments is None:
            self.first_moments = moments + self.ridge * np.eye(*moments.shape)
            self.later_moments = np.zeros_like(moments)
        else:
            self.later_moments = self.forgetting_factor * self.later_moments + moments
        total = self.first_moments + self.later_moments
        return np.linalg.solve(total[:, :-1], total[:, -1]).astype(hidden.dtype)


EPSILON = 1e-9  # avoids division by zero for dead or duplicate nodes


def fit_pruned(hidden: Array, targets: Array, max_node_count: int, ridge: float) -> Array:
    """Return β with at most `max_node_count` nonzero rows (Nian et al., equations 18 to 20).

    This is OP-ELM: rank the nodes, and keep the prefix with the least leave-one-out error.
    """
    order = rank_nodes(hidden, targets, max_node_count)
    selected = order[: compute_leave_one_out_errors(hidden[:, order], targets, ridge).argmin()]
    beta = np.zeros((hidden.shape[1], targets.shape[1]))
    beta[selected] = fit_ridge(hidden[:, selected], targets, ridge)
    return beta


def rank_nodes(hidden: Array, targets: Array, count: int) -> list[int]:
    """Return the first `count` nodes by multiresponse sparse regression (MRSR, 2-norm form).

    The fit moves towards least squares on the active nodes, until another node is as correlated
    with the residual as they are. For one output this is least-angle regression.
    """
    nodes = hidden / (np.linalg.norm(hidden, axis=0) + EPSILON)
    gram, correlations = nodes.T @ nodes + EPSILON * np.eye(nodes.shape[1]), nodes.T @ targets
    order = [int(np.square(correlations).sum(axis=1).argmax())]
    while len(order) < min(count, len(gram)):
        columns = gram[:, order]
        change = columns @ np.linalg.solve(columns[order], correlations[order])
        # Node j joins at the step t where |correlation - t change|² = (1 - t)² level.
        strengths = np.square(correlations).sum(axis=1)
        level = strengths[order[0]]
        a = np.square(change).sum(axis=1) - level
        b = (correlations * change).sum(axis=1) - level
        c = strengths - level
        steps = c / np.minimum(b - np.sqrt(np.maximum(b * b - a * c, 0)), -(EPSILON**2))
        steps[order] = np.inf
        order.append(int(steps.argmin()))
        correlations = correlations - steps[order[-1]] * change
    return order


def compute_leave_one_out_errors(hidden: Array, targets: Array, ridge: float) -> Array:
    """Return equation 20 for the first 0, 1, 2... nodes, by PRESS and one factorization."""
    sample_count, node_count = hidden.shape
    basis = np.linalg.qr(np.vstack([hidden, ridge**0.5 * np.eye(node_count)])).Q[:sample_count]
    fits = np.cumsum(basis[..., None] * (basis.T @ targets), axis=1)
    leverages = np.cumsum(basis**2, axis=1)
    errors = np.square(targets[:, None] - fits).sum(axis=2) / (1 - leverages) ** 2
    return np.append(np.square(targets).sum(), errors.sum(axis=0)) / sample_count


def compute_dipole_activations(inputs: Array, starts: Array, ends: Array, width: float) -> Array:
    """Return inputs × neurons of Gaussian activations (Nian et al., equation 27).

    A dipole neuron is centered on the segment from its start to its end, not on a point.
    """
    axes = ends - starts
    squared_lengths = np.square(axes).sum(axis=1)
    projections = inputs @ axes.T - (starts * axes).sum(axis=1)
    fractions = np.clip(projections / np.maximum(squared_lengths, 1e-9), 0, 1)  # the paper's f
    squared_distances = np.square(inputs).sum(axis=1)[:, None] - 2 * inputs @ starts.T
    squared_distances += np.square(starts).sum(axis=1)
    return np.exp(
        (fractions * (2 * projections - fractions * squared_lengths) - squared_distances)
        / (2 * width**2)
    )
