"""Particle weighting, estimation and gating for one track (algorithms 3, 4 and 6)."""

import numpy as np

from finwake.stages.core.boxes import compute_center, compute_centers
from finwake.stages.core.types import (
    Array,
    Box,
)
from finwake.stages.tracking.single_object.base import Measurement, TrackQuery
from finwake.stages.tracking.single_object.color_elm.gallery import compute_descriptors
from finwake.stages.tracking.single_object.color_elm.likelihood import (
    compute_bhattacharyya_distances,
    compute_color_likelihood,
    compute_histograms,
)
from finwake.stages.tracking.single_object.color_elm.mixture import compute_cue_agreement
from finwake.stages.tracking.single_object.color_elm.patch import Patch
from finwake.stages.tracking.single_object.color_elm.state import (
    CueValues,
    TargetState,
    compute_color_similarity,
)

MOTION_SIGMA = 0.3  # σ of the motion cue around the prediction, in box sizes
MEMBERSHIP_TEMPERATURE = 0.06  # the increase in membership that multiplies a weight by e
GATE_FRAME_COUNT = 2  # τ + 1, over which W is averaged; more detects an occlusion later


def update_particles(
    patch: Patch, state: TargetState, query: TrackQuery, particles: Array, predicted_distance: float
) -> Measurement:
    """Weight `particles`, estimate the target's box, and apply the gate.

    `predicted_distance` is the second ELM's prediction of the color distance.
    """
    distances, memberships = _measure_boxes(patch, state, particles)
    cues = _compute_cues(
        particles, distances, memberships, query.prediction.box, predicted_distance
    )
    weights = state.mixture_weights @ cues
    box = weights @ particles
    distance, membership = (value.item() for value in _measure_boxes(patch, state, box[None]))
    similarity = compute_color_similarity([*state.distances[1 - GATE_FRAME_COUNT :], distance])
    is_lost = state.is_occluded or state.gate.is_lost(similarity)
    if is_lost or not state.gate.is_target(membership, is_lost):
        best = memberships.argmax()
        if memberships[best] > membership:
            box, distance, membership = (
                particles[best],
                distances[best].item(),
                memberships[best].item(),
            )
    is_accepted = state.gate.is_target(membership, is_lost)
    if state.is_occluded:  # a search tests so many boxes that some patterns match by chance
        is_accepted = is_accepted and not state.gate.is_lost(compute_color_similarity(distance))
    state.cue_values = CueValues(distance, compute_cue_agreement(cues), similarity)
    confidence = min(max(membership, 0.0), 1.0)
    return Measurement(
        tuple(box.tolist()), is_accepted, confidence, particles, weights.astype(np.float32)
    )


def _measure_boxes(patch: Patch, state: TargetState, boxes: Array) -> tuple[Array, Array]:
    """Return each box's color distance from the reference model, and its membership."""
    histograms = compute_histograms(patch, state.color_bins, boxes)
    memberships = state.classifier.compute_memberships(compute_descriptors(patch, boxes))[:, 0]
    return compute_bhattacharyya_distances(histograms, state.reference_histogram), memberships


def _compute_cues(
    boxes: Array,
    distances: Array,
    memberships: Array,
    predicted_box: Box,
    predicted_distance: float,
) -> Array:
    """Return the three densities of equation 12, each normalized over `boxes`."""
    offsets = np.square(compute_centers(boxes) - compute_center(predicted_box)).sum(axis=1)
    motion = np.exp(-offsets / (2 * MOTION_SIGMA**2 * predicted_box[2] * predicted_box[3]))
    recognition = np.exp((memberships - memberships.max()) / MEMBERSHIP_TEMPERATURE)
    cues = (
        np.array([motion, compute_color_likelihood(distances, predicted_distance), recognition])
        + 1e-30
    )
    return cues / cues.sum(axis=1, keepdims=True)
