from frame_results import create_result
from hypothesis import given
from hypothesis import strategies as st

from finwake.pipeline.monitoring.track_registry import TRACK_EXPIRY_S, TrackRegistry


def apply_frame(registry, *arguments, **options):
    events = registry.apply_result(create_result(*arguments, **options))
    return [(event.event, event.track_id) for event in events]


def test_events_are_the_track_managers_except_removal():
    registry = TrackRegistry()
    assert apply_frame(registry, 0, seen=[1, 2], events=[("found", 1)]) == [("found", 1)]
    assert apply_frame(registry, 1, predicted=[2], events=[("lost", 1)]) == [("lost", 1)]
    assert [track.state for track in registry.tracks.values()] == ["lost", "predicted"]
    assert apply_frame(registry, 2, seen=[2], events=[("removed", 1)]) == []
    assert (list(registry.tracks), registry.total_track_count) == ([2], 2)


def test_released_track_that_is_recovered_is_counted_once():
    registry = TrackRegistry()
    apply_frame(registry, 0, seen=[1], events=[("found", 1)], command_track_ids=[1])
    assert registry.tracks[1].is_selected
    assert apply_frame(registry, 1, events=[("released", 1)]) == [("released", 1)]
    assert not registry.tracks
    assert apply_frame(registry, 2, seen=[1], events=[("recovered", 1)]) == [("recovered", 1)]
    assert not registry.tracks[1].is_selected
    assert registry.total_track_count == registry.get_event_totals()["found"] == 1


def test_uncounted_target_is_in_no_total_until_the_detector_confirms_it():
    registry = TrackRegistry()

    def get_totals():
        return registry.total_track_count, registry.get_event_totals()["found"], registry.max_n

    apply_frame(registry, 0, seen=[1, 2], events=[("found", 1), ("found", 2)], counted={1: False})
    apply_frame(registry, 1, seen=[1, 2])
    assert get_totals() == (1, 1, 1)
    assert not registry.tracks[1].is_counted
    apply_frame(registry, 2, seen=[1, 2], counted={1: True})
    assert get_totals() == (2, 2, 2)
    apply_frame(registry, 3, counted={2: False})
    assert get_totals() == (1, 2, 1)  # a Prometheus counter never falls


def test_max_n_excludes_retracted_records():
    registry = TrackRegistry()
    apply_frame(registry, 5, seen=[1, 2, 3])
    apply_frame(registry, 9, retractions={1: 5, 2: 6})
    assert registry.max_n == 2


@given(st.lists(st.sets(st.integers(1, 6)), min_size=1, max_size=8))
def test_max_n_is_the_most_seen_tracks_in_one_frame(frames):
    registry = TrackRegistry()
    for index, track_ids in enumerate(frames):
        apply_frame(registry, index, seen=track_ids, predicted=[7])
    assert registry.max_n == max(map(len, frames))


def test_lost_track_expires_if_its_removal_event_is_missed():
    registry = TrackRegistry()
    apply_frame(registry, 0, seen=[1])
    apply_frame(registry, int(TRACK_EXPIRY_S) - 1)
    assert list(registry.tracks) == [1]
    apply_frame(registry, int(TRACK_EXPIRY_S) + 1)
    assert not registry.tracks
