"""One dive under review: its corrected rows, and the actions that change them."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from finwake.pipeline.rendering.annotated import format_caption
from finwake.pipeline.rendering.crops import TrackBoxes
from finwake.pipeline.review.actions import Action, group_actions
from finwake.pipeline.review.overview import DiveOverview
from finwake.pipeline.review.tracks_writer import TracksWriter
from finwake.pipeline.storage import track_index
from finwake.pipeline.storage.corrections import (
    RULES_VERSION,
    AddBoxes,
    Correction,
    DeleteTrack,
    FrameRangeLabel,
    MergeTracks,
    SetSchoolCount,
    SetSpecies,
    SignOffMaxN,
    SplitTrack,
    TrackReference,
)
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.lock import lock_dive
from finwake.pipeline.storage.tracks_recovery import is_tracks_csv_outdated
from finwake.pipeline.storage.video_lookup import find_chapters
from finwake.stages.core.errors import FinwakeError

MAX_BLOCKING_BOX_COUNT = 200_000  # in a larger dive, a response does not wait for tracks.csv


class ReviewSession:
    """Holds the dive's lock until `close`. For one thread only.

    A method that changes the dive saves the change, or raises `FinwakeError` and changes nothing.
    """

    def __init__(self, directory: Path, video_path: Path | None) -> None:
        self.id = secrets.token_hex(6)
        self.revision = 0  # increases with each change
        self.track_id_epoch = 0  # increases when an existing track id may come to mean another
        with ExitStack() as resources:
            resources.enter_context(lock_dive(directory))
            # The integrity check of a long dive takes seconds, so the page requests it later.
            self.dive = CorrectedDive(directory, check_integrity=False)
            resources.callback(lambda: self.dive.close())
            find_chapters(self.dive, video_path)
            if track_index.find_nearest_frame(self.dive, 0, is_backward=False) is None:
                raise FinwakeError(f"{directory} has no frames to review")
            self.fps = track_index.estimate_fps(self.dive)
            self.is_large = track_index.has_more_boxes_than(self.dive, MAX_BLOCKING_BOX_COUNT)
            self.writer = TracksWriter(directory)
            resources.callback(self.writer.close)
            if is_tracks_csv_outdated(self.dive):  # a live run or review was killed
                self.writer.schedule_write()
            self.close = resources.pop_all().close
        self._actions = group_actions(self.dive.corrections)
        self._assign_track_ids()
        self._overview: DiveOverview | None = None

    def get_state(self) -> dict[str, Any]:
        dive, source = self.dive, self.dive.get_metadata().source
        return {
            "session_id": self.id,
            "revision": self.revision,
            "track_id_epoch": self.track_id_epoch,
            "name": dive.directory.resolve().name.encode(errors="replace").decode(),
            "width": source.width,
            "height": source.height,
            "last_frame": dive.get_last_frame()[0],
            "fps": self.fps,
            "counted_range": dive.get_counted_range(),
            "range_labels": msgspec.to_builtins(dive.range_labels),
            "markers": dive.get_markers(),
            "actions": [action.serialize() for action in self._get_active_actions()],
            "warnings": dive.get_warnings(),
        }

    def get_overview(self) -> DiveOverview:
        self._overview = self._overview or DiveOverview(self.dive, self._track_index)
        return self._overview

    def get_frame(self, requested_index: int, is_backward: bool = False) -> dict[str, Any]:
        """Return the nearest stored frame, since a live run may have dropped the requested one."""
        index = track_index.find_nearest_frame(self.dive, requested_index, is_backward) or 0
        ((frame, records),) = self.dive.iter_frames_with_tracks(index, index)
        uncounted_ids = self.dive.get_uncounted_track_ids()
        return {
            "frame": index,
            "time_s": frame.time_s,
            "track_id_epoch": self.track_id_epoch,
            "telemetry": format_caption(frame, self.dive.get_metadata().start_utc_s),
            "exclusion_reason": self._get_exclusion_reason(index),
            "tracks": [
                asdict(record) | {"is_counted": record.track_id not in uncounted_ids}
                for record in records
            ],
            "schools": [
                (school.species, school.count)
                for school in self.dive.get_school_counts()
                if school.frame == index
            ],
        }

    def read_track_boxes(self, track_id: int) -> TrackBoxes:
        if not len(rows := track_index.read_seen_boxes(self.dive, track_id)):
            raise FinwakeError(f"track {track_id} no longer exists")
        return TrackBoxes(rows[:, 0], rows[:, 1:5], rows[:, 5])

    def apply_correction(self, correction: Correction) -> Action:
        match correction:
            case FrameRangeLabel(first_frame=first_frame, last_frame=last_frame):
                if not first_frame <= last_frame <= self.dive.get_last_frame()[0]:
                    raise FinwakeError(
                        f"frames {first_frame} to {last_frame} are not a range of this dive"
                    )
                correction = replace(correction, input_hash=self.dive.get_metadata().input_hash)
            case SetSchoolCount(frame=frame_index):
                if not self.dive.has_frame(frame_index) or self._get_exclusion_reason(frame_index):
                    raise FinwakeError(f"frame {frame_index} is not counted")
            case SignOffMaxN(frame=frame_index, species=species, count=count):
                frame_count, maxn = self.get_overview().count_fish(species, frame_index)
                if not count == frame_count == maxn:
                    raise FinwakeError(
                        f"MaxN is now {maxn}, and frame {frame_index} has {frame_count}: check the"
                        " count again"
                    )
        return self._apply_action([correction])

    def edit_tracks(
        self, species_by_track: dict[int, str | None], track_id_epoch: int, frame_index: int | None
    ) -> Action:
        """Name tracks, or delete those whose species is None, as one action.

        Args:
            track_id_epoch: The epoch in which the caller read the ids.
            frame_index: A frame that has the tracks, or None to use each one's middle frame.
        """
        if track_id_epoch != self.track_id_epoch:
            raise FinwakeError("another tab has renumbered the tracks: select them again")
        corrections: list[Correction] = []
        for track_id, species in species_by_track.items():
            reference = self._create_reference(track_id, frame_index)
            corrections.append(
                DeleteTrack(reference) if species is None else SetSpecies(reference, species)
            )
        return self._apply_action(corrections)

    def add_boxes(self, drawing: AddBoxes, species: str) -> Action:
        """Apply `drawing`. An added fish gets `species`, unless it joins a track with a name."""

        def iter_corrections() -> Iterator[Correction]:
            yield drawing
            track_id = min(self.dive.edited_track_ids[-1] or [0])
            if species and not drawing.track and track_id not in self.dive.get_species():
                yield SetSpecies(self._create_reference(track_id, drawing.boxes[0].frame), species)

        return self._apply_action(iter_corrections())

    def set_action_removed(self, action_id: str, is_removed: bool) -> Action:
        """Remove an action, or restore it at its position. Repeating this changes nothing."""
        if not (action := next((item for item in self._actions if item.id == action_id), None)):
            raise FinwakeError("that correction is not in this review session")
        if action.is_removed == is_removed:
            return action
        with ExitStack() as on_failure:
            action.is_removed = is_removed
            on_failure.callback(setattr, action, "is_removed", not is_removed)
            dive = on_failure.enter_context(self._open_dive())
            self._check_dependent_actions(action, dive)
            self.writer.save_corrections(dive.corrections)
            on_failure.pop_all()
        self._replace_dive(dive)
        self.revision += 1
        self.track_id_epoch += action.has_correction(SplitTrack, MergeTracks, AddBoxes)
        return action

    @cached_property
    def _track_index(self) -> track_index.TrackIndex:
        return track_index.TrackIndex(self.dive)

    def _get_active_actions(self) -> list[Action]:
        return [action for action in self._actions if not action.is_removed]

    def _get_exclusion_reason(self, frame_index: int) -> str:
        first_frame, last_frame = self.dive.get_counted_range()
        if not first_frame <= frame_index <= last_frame:
            return "outside the counted interval"
        for label in self.dive.range_labels:
            if label.role == "skipped" and label.first_frame <= frame_index <= label.last_frame:
                return "in an excluded range"
        return "too dark" if track_index.is_frame_dark(self.dive, frame_index) else ""

    def _create_reference(self, track_id: int, frame_index: int | None) -> TrackReference:
        if frame_index is None and (track := self.get_overview().tracks.get(track_id)):
            middle_row = track.frame_rows[len(track.frame_rows) // 2]
            frame_index = int(self.get_overview().frame_indices[middle_row])
        if frame_index is None or not (
            box := track_index.read_box(self.dive, frame_index, track_id)
        ):
            raise FinwakeError(f"track {track_id} has changed or was deleted: select it again")
        return TrackReference(frame_index, box, track_id)

    def _apply_action(self, corrections: Iterable[Correction]) -> Action:
        action, fingerprint = Action(), self.dive.get_metadata().source.fingerprint
        with ExitStack() as on_failure:
            on_failure.callback(lambda: self._replace_dive(self._open_dive()))
            for correction in corrections:
                correction = replace(
                    correction,
                    video_fingerprint=fingerprint,
                    rules_version=RULES_VERSION,
                    action_id=action.id,
                )
                track_ids = self.dive.apply_correction(correction)
                for target in (self.dive, action):
                    target.corrections.append(correction)
                    target.edited_track_ids.append(track_ids)
            self.writer.save_corrections(self.dive.corrections)
            on_failure.pop_all()
        self._actions.append(action)
        self._overview = None
        self.revision += 1
        return action

    def _open_dive(self) -> CorrectedDive:
        corrections = [item for action in self._get_active_actions() for item in action.corrections]
        return CorrectedDive(self.dive.directory, check_integrity=False, corrections=corrections)

    def _replace_dive(self, dive: CorrectedDive) -> None:
        self.dive.close()
        self.dive, self._overview = dive, None
        self._assign_track_ids()

    def _pair_track_ids(self, dive: CorrectedDive) -> list[tuple[Action, list[list[int] | None]]]:
        remaining = iter(dive.edited_track_ids)
        actions = self._get_active_actions()
        return [(action, list(islice(remaining, len(action.corrections)))) for action in actions]

    def _assign_track_ids(self) -> None:
        for action, track_ids in self._pair_track_ids(self.dive):
            action.edited_track_ids = track_ids

    def _check_dependent_actions(self, changed: Action, dive: CorrectedDive) -> None:
        """Raise `FinwakeError` if, in `dive`, another action fails or edits different boxes."""
        later_ids = {action.id for action in self._actions[self._actions.index(changed) + 1 :]}
        # A split or a merge decides which boxes a later edit of those tracks applies to.
        is_regrouping = changed.has_correction(SplitTrack, MergeTracks)
        regrouped_ids = changed.get_track_ids() if is_regrouping else set()
        for action, track_ids in self._pair_track_ids(dive):
            is_failing = track_ids.count(None) > action.edited_track_ids.count(None)
            if action is changed and is_failing:
                raise FinwakeError(f"“{action.describe()}” no longer applies to the tracks")
            if action.id in later_ids and (is_failing or regrouped_ids & action.get_track_ids()):
                raise FinwakeError(
                    f"the later correction “{action.describe()}” depends on this: remove it first"
                )
