from finwake.stages.core.types import TrackEndpoint, TrackSummary
from finwake.stages.detection.descriptors import DESCRIPTOR_LENGTH
from finwake.stages.tracking.multi_object.refinement import refine_tracks


def create_summary(track_id, start_s, end_s, appearance=0, is_counted=True, is_detected=True):
    first, last = (TrackEndpoint(time_s, (100, 100, 60, 24)) for time_s in (start_s, end_s))
    descriptor = [float(appearance)] * DESCRIPTOR_LENGTH
    return TrackSummary(track_id, 0.9, is_counted, is_detected, first, last, descriptor)


def test_chain_of_tracklets_takes_the_first_id():
    summaries = [create_summary(3, 6, 7), create_summary(1, 0, 2), create_summary(2, 3, 5)]
    assert refine_tracks(summaries) == {2: 1, 3: 1}


def test_tracklets_stay_apart_if_concurrent_distant_in_time_or_different():
    for later in (create_summary(2, 1, 5), create_summary(2, 20, 25), create_summary(2, 3, 5, 4)):
        assert refine_tracks([create_summary(1, 0, 2), later]) == {}


def test_one_tracklet_is_continued_by_only_one_of_two_concurrent_ones():
    summaries = [create_summary(1, 0, 2), create_summary(2, 2.5, 5), create_summary(3, 3, 5)]
    assert refine_tracks(summaries) == {2: 1}


def test_false_track_is_dropped_unless_a_user_selected_it():
    selected = create_summary(2, 3, 5, is_counted=False, is_detected=False)
    assert refine_tracks([create_summary(1, 0, 2, is_counted=False), selected]) == {1: None}
