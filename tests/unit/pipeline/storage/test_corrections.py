import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline import load_dive
from finwake.pipeline.storage.corrections import (
    AddBoxes,
    AnnotatedBox,
    DeleteTrack,
    FrameRangeLabel,
    MergeTracks,
    SetSpecies,
    SplitTrack,
    TrackReference,
    write_corrections,
)
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.dive_reader import CorrectedDive

LEFT, RIGHT, EMPTY = (75, 90, 50, 20), (375, 90, 50, 20), (200, 200, 50, 20)
FISH = {
    1: create_linear_path(100 + 100j, interval_s=(0, 1)),
    2: create_linear_path(400 + 100j),
    3: create_linear_path(100 + 100j, interval_s=(2, 4)),
}


def create_boxes(box, frames):
    return [AnnotatedBox(frame, box, "seen", 1) for frame in frames]


def apply_corrections(directory, *corrections):
    write_corrections(directory, list(corrections))
    with CorrectedDive(directory) as dive:
        return dive.get_track_spans(), dive.unmatched_corrections


@pytest.fixture
def dive(tmp_path):
    return write_dive(tmp_path, FISH)


def test_corrections_apply_in_order_and_leave_the_database_unchanged(dive):
    original_bytes = (dive / "dive.sqlite").read_bytes()
    spans, _ = apply_corrections(
        dive,
        SetSpecies(TrackReference(60, LEFT), "cod"),
        MergeTracks(TrackReference(60, LEFT), TrackReference(0, LEFT)),
        SplitTrack(TrackReference(80, RIGHT)),
        DeleteTrack(TrackReference(0, RIGHT)),
        AddBoxes(create_boxes(EMPTY, range(85, 90))),
    )
    assert spans == [(1, 0, 99, 75), (4, 80, 99, 20), (5, 85, 89, 5)]
    tables = load_dive(dive)
    assert tables.fish.species.tolist() == ["cod", "", ""]
    assert (tables.summary.maxn[0], tables.summary.maxn_frame[0]) == (3, 85)
    assert (dive / "dive.sqlite").read_bytes() == original_bytes


def test_fix_replaces_boxes_and_splits_off_a_mismatched_remainder(dive):
    shifted_box = (378, 90, 50, 20)
    assert apply_corrections(
        dive, AddBoxes(create_boxes(shifted_box, range(10, 20)), TrackReference(10, RIGHT))
    )[0][1:] == [
        (2, 0, 99, 100),
        (3, 50, 99, 50),
    ]
    assert load_dive(dive).tracks.query("track_id == 2 and x == 378").frame.tolist() == [
        *range(10, 20)
    ]
    spans, _ = apply_corrections(
        dive, AddBoxes(create_boxes(EMPTY, range(10, 20)), TrackReference(10, RIGHT))
    )
    assert (spans[1], spans[3]) == ((2, 0, 19, 20), (4, 20, 99, 80))


def test_species_in_another_case_replaces_the_spelling(dive):
    apply_corrections(
        dive,
        SetSpecies(TrackReference(0, LEFT), "cod"),
        SetSpecies(TrackReference(0, RIGHT), " Cod"),
    )
    with CorrectedDive(dive) as database:
        assert [row.species for row in database.iter_track_records(0, 0)] == ["Cod", "Cod"]
    assert load_dive(dive).summary.set_index("species").maxn["Cod"] == 2


def test_corrections_match_by_position_after_tracking_again(dive):
    unmatched = DeleteTrack(TrackReference(0, LEFT))
    corrections = (
        SetSpecies(TrackReference(5, RIGHT), "cod"),
        unmatched,
        AddBoxes(create_boxes(EMPTY, range(100))),
    )
    write_dive(dive, {7: create_linear_path(403 + 101j), 8: create_linear_path(226 + 210j)})
    assert apply_corrections(dive, *corrections)[1] == [unmatched]
    tables = load_dive(dive)
    assert tables.fish.set_index("track_id").species.to_dict() == {7: "cod", 9: ""}
    assert tables.summary.maxn[0] == 2  # the added fish, which the tracker now finds, counts once


def test_corrections_of_another_video_or_input_hash_are_unmatched(dive):
    corrections = [
        DeleteTrack(TrackReference(0, LEFT), video_fingerprint="other"),
        FrameRangeLabel("reviewed", 0, 99, "other"),
    ]
    assert apply_corrections(dive, *corrections)[1] == corrections


def test_range_labels_set_counted_and_reviewed_frames(dive):
    apply_corrections(
        dive,
        FrameRangeLabel("counted", 25, 99),
        FrameRangeLabel("skipped", 50, 74),
        FrameRangeLabel("reviewed", 0, 49),
    )
    tables = load_dive(dive, time_bin_s=1)
    assert tables.over_time.seconds_observed.tolist() == pytest.approx([1, 0, 1])
    assert tables.over_time.reviewed.dropna().tolist() == [True, False]
    assert not tables.summary.reviewed[0]


ANCHORS = st.builds(TrackReference, st.integers(0, 99), st.sampled_from([LEFT, RIGHT]))


@settings(max_examples=20)
@given(
    st.lists(
        st.builds(SplitTrack, ANCHORS) | st.builds(SetSpecies, ANCHORS, st.text("ab")), max_size=6
    )
)
def test_splits_and_names_keep_every_box(tmp_path_factory, corrections):
    dive = write_dive(tmp_path_factory.mktemp("dive"), FISH)
    write_corrections(dive, corrections)
    with DiveDatabase(dive) as original, CorrectedDive(dive) as corrected_dive:
        expected, actual = (
            sorted((row.frame, row.box) for row in item.iter_track_records())
            for item in (original, corrected_dive)
        )
    assert expected == actual
