"""Applies one frame's detections: corrects tracks, and starts and confirms tentative ones."""

import numpy as np

from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.limits import MAX_TRACKS
from finwake.stages.core.messages import DetectionResult
from finwake.stages.core.parameters import ASSOCIATION, LIFE_CYCLE
from finwake.stages.core.transforms import warp_box
from finwake.stages.core.types import Box, Detections, FrameInfo, TrackEndpoint, TrackRecord
from finwake.stages.detection.point_prompt import detect_near_box
from finwake.stages.tracking.multi_object.association import find_isolated_boxes, match_detections
from finwake.stages.tracking.multi_object.confirmation import Detection, Evidence, TentativeTrack
from finwake.stages.tracking.multi_object.identity import create_identity_batches
from finwake.stages.tracking.multi_object.life_cycle import (
    FrameUpdate,
    find_track_under,
    reidentify_track,
)
from finwake.stages.tracking.multi_object.track import (
    Track,
    TrackOrigin,
    TrackState,
    is_inside_frame,
)

MAX_TRUSTED_LATENCY_S = 0.2
MIN_TIME_LAPSE_INTERVAL_S = 0.3
CERTAIN_SCORE = 0.5
MIN_CROSSING_IOU = 0.2  # a detection of two crossing fish fits neither one's track closely


def apply_detections(update: FrameUpdate, result: DetectionResult) -> None:
    """Apply `result`, which is for the current frame or, in a live run, for a recent one."""
    state, time_s = update.state, result.frame.time_s
    frames_ago = update.context.frame.sequence_number - result.frame.sequence_number
    tracks = list(state.tracks.values())
    for track in tracks:
        track.apply_camera_motion(result.camera_motion)
    for tentative in state.tentative_tracks:
        tentative.detection_box = warp_box(tentative.detection_box, result.camera_motion)
    candidates = [track.create_match_candidate(time_s, frames_ago) for track in tracks]
    candidates += [tentative.create_match_candidate(time_s) for tentative in state.tentative_tracks]
    matches = match_detections(candidates, result.detections)
    indices = [matches.get(row) for row in range(len(candidates))]
    _update_tracks(update, result, indices[: len(tracks)], frames_ago)
    unmatched = sorted({*range(len(result.detections.scores))} - {*indices})
    _update_tentative_tracks(update, result, indices[len(tracks) :], unmatched)


def _get_detection(detections: Detections, index: int) -> Detection:
    box = tuple(detections.boxes[index].tolist())
    label = detections.labels[index] if detections.labels else ""
    return Detection(box, float(detections.scores[index]), detections.descriptors[index], label)


def _update_tracks(
    update: FrameUpdate,
    result: DetectionResult,
    indices: list[int | None],
    frames_ago: int,
) -> None:
    """Apply each track's detection, whose index is in `indices`, or its absence."""
    pairs = zip(update.state.tracks.values(), indices, strict=True)
    visible = [(track, index) for track, index in pairs if index is not None or track.is_active]
    boxes = [
        t.get_past_box(frames_ago) if i is None else result.detections.boxes[i] for t, i in visible
    ]
    # A detection next to another fish may cover both, so no model is trained on it.
    isolation_flags, isolated_indices = find_isolated_boxes(np.reshape(boxes, (-1, 4))), {}
    for (track, index), is_isolated in zip(visible, isolation_flags, strict=True):
        if index is None:
            _apply_miss(update, track, result.frame)
            continue
        detection = _get_detection(result.detections, index)
        track.evidence.add_hit(track.detection_box, detection)
        box = detection.box
        _correct_track(update, track, box, result.frame, is_isolated)
        update.record_endpoint(track, TrackEndpoint(result.frame.time_s, box))
        if is_isolated:
            track.update_velocity(track.last)
            isolated_indices[track.id] = index
    update.identity_batches += create_identity_batches(result.detections, isolated_indices)


def _apply_miss(update: FrameUpdate, track: Track, frame: FrameInfo) -> None:
    track.evidence.pending_miss_count += 1
    if track.first_unsupported_index is None:
        track.first_unsupported_index = frame.index
    is_expired = frame.time_s - track.last.time_s > LIFE_CYCLE.detection_timeout_s
    if is_expired and track.origin == TrackOrigin.DETECTOR:
        update.suspend_track(track)


def _correct_track(
    update: FrameUpdate, track: Track, box: Box, frame: FrameInfo, is_isolated: bool
) -> None:
    """Move `track` to its detection in `frame`, plus the distance that it has moved since."""
    past_box = track.get_past_box(update.context.frame.sequence_number - frame.sequence_number)
    box = box[0] + track.box[0] - past_box[0], box[1] + track.box[1] - past_box[1], *box[2:]
    iou = compute_iou(box, track.box)
    if track.is_tracked_for_user:  # the user's own choice of box stands while it touches the fish
        is_misplaced = is_isolated and not iou
    else:
        min_iou = ASSOCIATION.restart_iou if is_isolated else MIN_CROSSING_IOU
        is_misplaced = track.state != TrackState.TRACKED or iou < min_iou
    if not is_misplaced:
        if is_isolated and not track.is_tracked_for_user:
            track.move_to(box)
    elif current_box := _find_current_box(update, box, frame.time_s):
        update.restart_track(track, current_box)
    elif track.origin == TrackOrigin.DETECTOR:
        update.suspend_track(track)


def _find_current_box(update: FrameUpdate, expected: Box, detected_s: float) -> Box | None:
    """Return where a fish is now. On a slow machine it has left the box of its detection."""
    if update.context.frame.time_s - detected_s <= MAX_TRUSTED_LATENCY_S:
        return expected
    return detect_near_box(update.context.image, expected)


def _update_tentative_tracks(
    update: FrameUpdate,
    result: DetectionResult,
    indices: list[int | None],
    unmatched_indices: list[int],
) -> None:
    pairs = list(zip(update.state.tentative_tracks, indices, strict=True))
    for new_index in unmatched_indices:
        box, score, descriptor, _ = _get_detection(result.detections, new_index)
        if score >= ASSOCIATION.tentative_score and len(pairs) < MAX_TRACKS:
            pairs.append((TentativeTrack(Evidence(descriptor), box), new_index))
    update.state.tentative_tracks = []
    # One detection is sufficient only if it is certain, or the fish may be gone by the next frame.
    is_time_lapse = any(
        update.context.frame.time_s - previous.time_s > MIN_TIME_LAPSE_INTERVAL_S
        for previous in update.state.recent_frames[-1:]
    )
    for tentative, index in pairs:
        if index is None:
            tentative.evidence.pending_miss_count += 1
            is_finished = tentative.is_expired(result.frame.time_s)
        else:
            detection = _get_detection(result.detections, index)
            tentative.add_detection(result.frame, detection)
            probability = tentative.evidence.compute_fish_probability()
            is_fish = probability >= (update.confirmation_threshold or 0)
            is_sufficient = (
                tentative.evidence.hit_count > 1 or is_time_lapse or detection.score > CERTAIN_SCORE
            )
            is_finished = is_fish and is_sufficient and confirm_track(update, tentative)
        if not is_finished:
            update.state.tentative_tracks.append(tentative)


def confirm_track(update: FrameUpdate, tentative: TentativeTrack) -> bool:
    """Start or recover a track from `tentative`. Return False if it must stay tentative."""
    frame, tracks = update.context.frame, update.state.tracks.values()
    first, last = tentative.get_endpoints()
    if not (box := _find_current_box(update, tentative.predict_box(frame.time_s), last.time_s)):
        return False
    track = find_track_under(box, tracks)
    has_own_detection = track and track.evidence.hit_count and track.last.time_s >= last.time_s
    if has_own_detection or not is_inside_frame(box, frame):
        return False
    undetected = [t for t in tracks if t.last.time_s < first.time_s and not t.is_tracked_for_user]
    if track := track or reidentify_track(undetected, first, tentative.evidence.descriptor):
        track.evidence.merge(tentative.evidence)
        if not track.is_tracked_for_user:
            update.restart_track(track, box)
    elif track := update.start_track(box, TrackOrigin.DETECTOR, tentative.evidence):
        track.first = first
    else:
        return False
    update.record_endpoint(track, last)
    track.last_isolated, track.velocity, track.ambiguous_time_s = last, tentative.velocity, 0.0
    update.backfilled_records += _backfill_records(update, track, tentative)
    return True


def _backfill_records(
    update: FrameUpdate, track: Track, tentative: TentativeTrack
) -> list[TrackRecord]:
    """Return the records from before confirmation, interpolated between the detections."""
    indices = [observation.frame_index for observation in tentative.observations]
    boxes = np.array([*(observation.box for observation in tentative.observations), track.box])
    first_index = max(indices[0], track.last_record_index + 1)
    frames = [frame for frame in update.state.recent_frames if frame.index >= first_index]
    indices.append(update.context.frame.index)
    columns = [np.interp([frame.index for frame in frames], indices, column) for column in boxes.T]
    return [
        track.create_record(frame, box)
        for frame, box in zip(frames, zip(*columns, strict=True), strict=True)
    ]
