"""Matches detections to tentative, tracked and lost fish, by position, size and appearance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from finwake.stages.core.boxes import (
    compute_center,
    compute_centers,
    compute_iou,
    compute_iou_batch,
)
from finwake.stages.core.parameters import ASSOCIATION
from finwake.stages.core.types import Array, Box, Detections
from finwake.stages.tracking.multi_object.identity import compute_hidden_activations

MAX_EXTRAPOLATION_S = 0.4  # a fish may turn, so its velocity is trusted no longer than this
MAX_DISAGREEMENT_COST = 1.0  # added if only one of a candidate's two hypotheses fits
MAX_DIFFUSION_TIME_S = 4.0  # by then a fish may be anywhere, and only its appearance counts


class MatchCandidate(NamedTuple):
    """Two hypotheses of where one fish is: the tracker's, and one from its detections."""

    boxes: tuple[Box, Box]
    ages_s: tuple[float, float]  # how long each has gone unverified
    identity_weights: Array
    typical_length: float  # a fish that is half hidden has a smaller box than this
    is_lost: bool = False
    extra_cost: float = 0.0


def compute_costs(candidates: Sequence[MatchCandidate], boxes: Array, descriptors: Array) -> Array:
    """Return the cost of each candidate (row) for each box (column), or infinity past the gate."""
    if not candidates:
        return np.empty((0, len(boxes)))
    expected, ages_s, identity_weights, typical_lengths, is_lost, extra_costs = map(
        np.array, zip(*candidates, strict=True)
    )
    expected = expected[:, :, None]
    expected_lengths, lengths = (np.hypot(b[..., 2], b[..., 3]) for b in (expected, boxes))
    distances = np.linalg.norm(compute_centers(expected) - compute_centers(boxes), axis=-1)
    growth = ASSOCIATION.position_diffusion * np.sqrt(ages_s.clip(0, MAX_DIFFUSION_TIME_S))
    deviations = (ASSOCIATION.position_deviation + growth)[..., None]
    typical_lengths = typical_lengths[:, None, None]
    units = np.maximum(np.maximum(expected_lengths, typical_lengths), lengths)
    position_costs = 0.5 * (distances / units / deviations) ** 2
    position_costs += np.log(deviations / ASSOCIATION.position_deviation)
    size_errors = np.minimum(
        *(np.log(x / lengths) ** 2 for x in (expected_lengths, typical_lengths))
    )
    size_costs = 0.5 * size_errors / ASSOCIATION.size_deviation**2
    identity_scores = (identity_weights @ compute_hidden_activations(descriptors).T).clip(0, 1)
    costs = position_costs + size_costs
    costs = np.minimum(costs.mean(axis=1), costs.min(axis=1) + MAX_DISAGREEMENT_COST)
    costs += ASSOCIATION.identity_cost * (1 - identity_scores)
    gates = np.where(is_lost, ASSOCIATION.max_reidentification_cost, ASSOCIATION.max_cost)
    return np.where(costs < gates[:, None], costs + extra_costs[:, None], np.inf)


def assign_greedily(costs: Array) -> dict[int, int]:
    """Return a column for each row that gets one, taking finite costs in ascending order."""
    rows, columns = np.nonzero(np.isfinite(costs))
    order = costs[rows, columns].argsort(kind="stable")
    matches: dict[int, int] = {}
    matched_columns = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in matches and column not in matched_columns:
            matches[row] = column
            matched_columns.add(column)
    return matches


def match_detections(
    candidates: Sequence[MatchCandidate], detections: Detections
) -> dict[int, int]:
    """Return detection indices by candidate index.

    Confident detections are matched first and weak ones second, as in ByteTrack (Zhang et al.).
    A weak detection must fit more closely, and never recovers a lost track.
    """
    costs = compute_costs(candidates, detections.boxes, detections.descriptors)
    is_confident = detections.scores >= ASSOCIATION.confident_score
    matches = assign_greedily(np.where(is_confident, costs, np.inf))
    costs[[*matches, *(row for row, c in enumerate(candidates) if c.is_lost)]] = np.inf
    extra_costs = np.reshape([candidate.extra_cost for candidate in candidates], (-1, 1))
    is_allowed = ~is_confident & (costs - extra_costs < ASSOCIATION.max_weak_cost)
    return matches | assign_greedily(np.where(is_allowed, costs, np.inf))


def find_isolated_boxes(boxes: Array, min_iou: float = 0.05) -> Array:
    """Return whether each box overlaps no other."""
    return (compute_iou_batch(boxes[:, None], boxes) > min_iou).sum(axis=1) <= 1


def suppress_duplicates(boxes: Sequence[Box], max_ious: Sequence[float]) -> list[bool]:
    """Return whether each box is retained: its IoU with every earlier retained one is in limit."""
    retained: list[Box] = []
    flags = []
    for box, max_iou in zip(boxes, max_ious, strict=True):
        flags.append(all(compute_iou(box, other) <= max_iou for other in retained))
        if flags[-1]:
            retained.append(box)
    return flags


def compute_velocity(previous: Box, current: Box, elapsed_s: float) -> tuple[float, float]:
    (x, y), (previous_x, previous_y) = compute_center(current), compute_center(previous)
    return (x - previous_x) / elapsed_s, (y - previous_y) / elapsed_s


def extrapolate_box(box: Box, velocity: tuple[float, float], elapsed_s: float) -> Box:
    elapsed_s = min(elapsed_s, MAX_EXTRAPOLATION_S)
    return box[0] + velocity[0] * elapsed_s, box[1] + velocity[1] * elapsed_s, box[2], box[3]
