"""Moves tracks from one frame to the next with the single-object tracker."""

from collections.abc import Mapping, Sequence
from typing import Any

from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.parameters import ASSOCIATION
from finwake.stages.core.transforms import warp_box
from finwake.stages.core.types import Box, FrameInfo, PredictedState, TrainingBatch
from finwake.stages.tracking.multi_object.association import suppress_duplicates
from finwake.stages.tracking.multi_object.track import (
    Track,
    TrackState,
    create_point_prediction,
    is_inside_frame,
)
from finwake.stages.tracking.single_object.base import (
    FrameContext,
    Measurement,
    SingleObjectTracker,
    TrackQuery,
)

MAX_RECOVERY_IOU = (
    0.3  # a hidden fish is not recovered under a box that a tracked one overlaps more
)


def propagate_tracks(
    tracker: SingleObjectTracker[Any],
    context: FrameContext,
    tracks: Mapping[int, Track],
    predictions: Sequence[PredictedState],
    redetections: Mapping[int, Box],
    elapsed_s: float,
) -> list[TrainingBatch]:
    """Update every track to the frame of `context`, and return the batches for the learner."""
    frame, camera_motion = context.frame, context.analysis.camera_motion
    predicted = {prediction.track_id: prediction for prediction in predictions}
    queries = {} if context.analysis.is_dark else _create_queries(tracks, predicted, redetections)
    models = [tracks[track_id].model for track_id in queries]
    results = tracker.locate_targets(context, models, list(queries.values())) if queries else []
    measurements = dict(zip(queries, results, strict=True))
    accepted_ids = _select_measurements(frame, tracks, queries, measurements)
    batches = []
    for track in tracks.values():
        measurement = measurements.get(track.id)
        if measurement and track.id in accepted_ids:
            track.apply_measurement(measurement, frame, camera_motion, elapsed_s)
            if batch := tracker.update_appearance(context, track.model, track.id, measurement):
                batches.append(batch)
        elif measurement and measurement.has_weak_measurement and not measurement.is_accepted:
            weak = PredictedState(
                track.id, measurement.box, measurement.particles, measurement.weights
            )
            track.coast(weak, frame, elapsed_s)
        else:
            prediction = predicted.get(track.id)
            track.coast(prediction or track.estimate, frame, elapsed_s)
            if camera_motion and not prediction:
                track.move_to(warp_box(track.box, camera_motion))
    return batches


def _create_queries(
    tracks: Mapping[int, Track],
    predictions: Mapping[int, PredictedState],
    redetections: Mapping[int, Box],
) -> dict[int, TrackQuery]:
    """Return where to measure each track: at its re-detection if it has one, or its prediction."""
    known = [(tracks[key], prediction) for key, prediction in predictions.items() if key in tracks]
    active_boxes = {track.id: prediction.box for track, prediction in known if track.is_active}
    queries = {}
    for track, prediction in known:
        neighbors, distance = [box for key, box in active_boxes.items() if key != track.id], 0.0
        if track.time_since_update_s and track.model is not None and track.id in redetections:
            prediction = create_point_prediction(track.id, redetections[track.id])
            distance = track.compute_distance_lengths(prediction.box)
        elif not track.is_active:
            continue
        queries[track.id] = TrackQuery(prediction, track.time_since_update_s, neighbors, distance)
    return queries


def _select_measurements(
    frame: FrameInfo,
    tracks: Mapping[int, Track],
    queries: Mapping[int, TrackQuery],
    measurements: Mapping[int, Measurement],
) -> set[int]:
    """Return the ids of the accepted measurements, with at most one for each fish."""

    def compute_priority(key: int) -> tuple[int, bool, float]:
        track, measurement = tracks[key], measurements[key]
        agreement = measurement.confidence * compute_iou(
            queries[key].prediction.box, measurement.box
        )
        return track.origin, track.state == TrackState.TRACKED, agreement

    def get_max_iou(key: int) -> float:
        is_crossing = tracks[key].is_active and measurements[key].is_overlapping
        is_continuous = tracks[key].state == TrackState.TRACKED or is_crossing
        return ASSOCIATION.duplicate_iou if is_continuous else MAX_RECOVERY_IOU

    ids = [
        key
        for key, measurement in measurements.items()
        if measurement.is_accepted and is_inside_frame(measurement.box, frame)
    ]
    ids.sort(key=compute_priority, reverse=True)
    flags = suppress_duplicates([measurements[key].box for key in ids], [*map(get_max_iou, ids)])
    return {key for key, is_retained in zip(ids, flags, strict=True) if is_retained}
