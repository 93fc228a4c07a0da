"""The second pass over a recording: drops false tracks and joins the tracklets of one fish."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from finwake.stages.core.boxes import compute_center, compute_length, create_box_from_center
from finwake.stages.core.parameters import LIFE_CYCLE
from finwake.stages.core.types import Box, TrackSummary
from finwake.stages.tracking.multi_object.association import (
    MatchCandidate,
    compute_costs,
)
from finwake.stages.tracking.multi_object.identity import compute_hidden_activations


def refine_tracks(summaries: Sequence[TrackSummary]) -> dict[int, int | None]:
    """Return the new id of each track that is joined to an earlier one, and None for a false one.

    Tracks that a user or an imported file selected stay as they are.
    """
    detected = [summary for summary in summaries if summary.is_detected]
    new_ids: dict[int, int | None] = {s.track_id: None for s in detected if not s.is_counted}
    tracklets = sorted((s for s in detected if s.is_counted), key=lambda s: s.last.time_s)
    end_times_s = [tracklet.last.time_s for tracklet in tracklets]
    pairs = []
    for later in tracklets:
        start_s = later.first.time_s
        low, high = (
            bisect_left(end_times_s, start_s - age) for age in (LIFE_CYCLE.lost_timeout_s, 0)
        )
        candidates = [_create_candidate(earlier, start_s) for earlier in tracklets[low:high]]
        costs = compute_costs(
            candidates,
            np.array([_resize_box(later, later.first.box)]),
            np.array([later.descriptor]),
        )
        pairs += [
            (cost, earlier.track_id, later.track_id)
            for earlier, cost in zip(tracklets[low:high], costs[:, 0], strict=True)
            if np.isfinite(cost) and earlier.detector_species == later.detector_species
        ]
    predecessors: dict[int, int] = {}
    continued_ids = set()
    for _, earlier_id, later_id in sorted(pairs):
        if earlier_id not in continued_ids and later_id not in predecessors:
            predecessors[later_id] = earlier_id
            continued_ids.add(earlier_id)
    for tracklet in tracklets:  # a predecessor ends first, so it already has its final id
        if predecessor := predecessors.get(tracklet.track_id):
            new_ids[tracklet.track_id] = new_ids.get(predecessor, predecessor)
    return new_ids


def _create_candidate(tracklet: TrackSummary, time_s: float) -> MatchCandidate:
    box, age_s = _resize_box(tracklet, tracklet.last.box), time_s - tracklet.last.time_s
    weights = compute_hidden_activations(np.array(tracklet.descriptor))
    return MatchCandidate((box, box), (age_s, age_s), weights, compute_length(box), is_lost=True)


def _resize_box(tracklet: TrackSummary, box: Box) -> Box:
    """Return `box` at the tracklet's typical size, since a fish appears and vanishes in part."""
    scale = tracklet.typical_length / compute_length(box) or 1
    return create_box_from_center(*compute_center(box), scale * box[2], scale * box[3])
