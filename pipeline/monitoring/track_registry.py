"""The current tracks and running counts of a run, accumulated from the track manager's results."""

from collections import Counter
from typing import get_args

from msgspec import Struct, field

from finwake.pipeline.monitoring.status import EventType, RunEvent, TrackInfo, TrackStateName
from finwake.stages.core.messages import FrameResult
from finwake.stages.core.parameters import LIFE_CYCLE

EVENT_TYPES, TRACK_STATES = get_args(EventType.__value__), get_args(TrackStateName.__value__)
# A restarting gateway can miss the event that removes a track, so lost tracks also expire.
TRACK_EXPIRY_S = LIFE_CYCLE.lost_timeout_s + 1


class TrackRegistry(Struct):
    tracks: dict[int, TrackInfo] = field(default_factory=dict)  # in view, or lost
    event_counts: dict[str, int] = field(default_factory=dict)
    ever_counted_ids: set[int] = field(default_factory=set)
    uncounted_ids: set[int] = field(default_factory=set)  # according to their latest summaries
    max_n_track_ids: set[int] = field(default_factory=set)  # in the frame with the most fish
    max_n_frame_index: int = 0

    @property
    def total_track_count(self) -> int:
        return len(self.ever_counted_ids - self.uncounted_ids)

    @property
    def max_n(self) -> int:
        return len(self.max_n_track_ids - self.uncounted_ids)

    def apply_result(self, result: FrameResult) -> list[RunEvent]:
        """Update the tracks and counts, and return the frame's public events."""
        frame, events = result.frame, []
        for summary in result.summaries:
            if summary.is_counted:
                self.uncounted_ids.discard(summary.track_id)
            else:
                self.uncounted_ids.add(summary.track_id)
        for event in result.events:
            if event.kind in ("released", "removed"):
                self.tracks.pop(event.track_id, None)
            if event.kind != "removed":
                events.append(RunEvent(event.kind, frame.index, frame.time_s, event.track_id))
                self.count_event(event.kind)
        self._update_tracks(result)
        self._update_max_n(result)
        return events

    def count_event(self, event_type: EventType) -> None:
        self.event_counts[event_type] = self.event_counts.get(event_type, 0) + 1

    def get_event_totals(self) -> dict[str, int]:
        """Return a count for each event type. "found" omits targets that were never counted."""
        totals = {name: self.event_counts.get(name, 0) for name in EVENT_TYPES}
        return totals | {"found": len(self.ever_counted_ids)}

    def count_tracks_by_state(self) -> dict[str, int]:
        counts = Counter(track.state for track in self.tracks.values())
        return {state: counts[state] for state in TRACK_STATES}

    def _update_tracks(self, result: FrameResult) -> None:
        time_s = result.frame.time_s
        for track in list(self.tracks.values()):
            track.state = "lost"
            if time_s - track.last_record_time_s > TRACK_EXPIRY_S:
                del self.tracks[track.track_id]
        for record in result.records:
            track_id, previous = record.track_id, self.tracks.get(record.track_id)
            is_counted = track_id not in self.uncounted_ids
            self.tracks[track_id] = TrackInfo(
                track_id,
                record.status,
                record.confidence,
                start_time_s=previous.start_time_s if previous else time_s,
                last_record_time_s=time_s,
                is_selected=track_id in result.command_track_ids
                or bool(previous and previous.is_selected),
                is_counted=is_counted,
                species=record.species,
            )
            if is_counted:
                self.ever_counted_ids.add(track_id)

    def _update_max_n(self, result: FrameResult) -> None:
        for track_id, first_frame_index in result.retractions.items():
            if first_frame_index <= self.max_n_frame_index:
                self.max_n_track_ids.discard(track_id)
        visible_ids = {record.track_id for record in result.records if record.status == "seen"}
        if len(visible_ids - self.uncounted_ids) > self.max_n:
            self.max_n_track_ids, self.max_n_frame_index = visible_ids, result.frame.index
