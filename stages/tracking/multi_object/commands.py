"""Applies users' commands to the tracks. A command never gives one fish a second id."""

import numpy as np

from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.parameters import ASSOCIATION
from finwake.stages.core.types import StartTrackCommand, StopTrackCommand, TrackEndpoint, TrackEvent
from finwake.stages.detection.descriptors import compute_descriptors
from finwake.stages.tracking.multi_object.confirmation import Evidence
from finwake.stages.tracking.multi_object.life_cycle import (
    FrameUpdate,
    find_track_under,
    reidentify_track,
)
from finwake.stages.tracking.multi_object.track import TrackOrigin, TrackState


def apply_start_command(update: FrameUpdate, command: StartTrackCommand) -> None:
    """Track the fish in the command's box, under the id that it already has, if it has one."""
    box, tracks = command.box, list(update.state.tracks.values())
    origin = TrackOrigin.IMPORT if command.is_imported else TrackOrigin.USER
    endpoint = TrackEndpoint(update.context.frame.time_s, box)
    (descriptor,) = compute_descriptors(update.context.image, np.array([box]))
    if command.source_id is not None:  # two tracks of the file are two fish
        tracks = [track for track in tracks if track.source_id in (None, command.source_id)]
    # Two boxes for one frame are two fish, unless they nearly coincide.
    selectable = [
        track
        for track in tracks
        if track.id not in update.command_track_ids
        or compute_iou(box, track.box) > ASSOCIATION.duplicate_iou
    ]
    # A user's lost fish is left to re-detection, which verifies it more strictly.
    hidden = [t for t in tracks if t.state != TrackState.TRACKED and t.origin != TrackOrigin.USER]
    same_source = [
        t for t in tracks if t.source_id is not None and t.source_id == command.source_id
    ]
    covered = find_track_under(box, same_source or selectable)
    track = (
        covered or next(iter(same_source), None) or reidentify_track(hidden, endpoint, descriptor)
    )
    if not track:
        track = update.start_track(box, origin, Evidence(descriptor))
    elif not (command.is_imported and covered and track.state == TrackState.TRACKED):
        update.restart_track(track, box)
    update.command_track_ids.append(track.id if track else None)
    if track:
        track.origin, track.was_selected = max(track.origin, origin), True
        track.ambiguous_time_s, track.is_ending = (
            0.0,
            command.is_last and track.origin != TrackOrigin.USER,
        )
        if command.source_id is not None:
            track.source_id = command.source_id
        if command.species:
            track.vote_for_species(command.species, command.score)
        update.record_endpoint(track, endpoint)
        track.last_isolated, track.velocity = None, (0.0, 0.0)
        update.commands.append(command)


def apply_stop_command(update: FrameUpdate, command: StopTrackCommand) -> None:
    """Release tracks. Each stays as a lost track, so that its fish can get its id back."""
    tracks = [track for track in update.state.tracks.values() if not track.is_released]
    if box := command.box:
        tracks.sort(key=lambda track: -compute_iou(track.box, box))
        tracks = [track for track in tracks[:1] if compute_iou(track.box, box)]
    else:
        tracks = [track for track in tracks if command.track_id in (None, track.id)]
    for track in tracks:
        track.model, track.origin = None, TrackOrigin.DETECTOR
        track.is_released, track.has_record = True, False
        track.ambiguous_time_s = track.time_since_update_s
        update.commands.append(StopTrackCommand(track.id, track.box))
        update.events.append(TrackEvent("released", track.id))
