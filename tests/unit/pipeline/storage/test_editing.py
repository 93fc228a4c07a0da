"""The current correction rules, and the version 1 rules that stored corrections keep."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline import load_dive
from finwake.pipeline.storage.corrections import (
    RULES_VERSION,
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
LOOSE_LEFT = (70, 86, 62, 32)  # IoU 0.5 with LEFT
ALL_REVIEWED = FrameRangeLabel("reviewed", 0, 99)


def create_left_path(start_s=0, end_s=4):
    return create_linear_path(100 + 100j, interval_s=(start_s, end_s))


def create_boxes(box, first, last, status="seen"):
    return [AnnotatedBox(frame, box, status, 1) for frame in range(first, last + 1)]


def apply_corrections(dive, *corrections, rules_version=RULES_VERSION):
    """Return the tracks' spans and the number of refused corrections."""
    write_corrections(dive, [replace(edit, rules_version=rules_version) for edit in corrections])
    with CorrectedDive(dive) as store:
        return store.get_track_spans(), len(store.unmatched_corrections)


def read_unreviewed_frames(dive):
    return load_dive(dive).frames.query("not reviewed").frame.tolist()


@pytest.mark.parametrize("box", [LEFT, LOOSE_LEFT, (92, 92, 50, 20)])
def test_added_fish_extends_the_track_that_starts_later(tmp_path, box):
    write_dive(
        tmp_path, {1: create_left_path(1), 2: create_linear_path(400 + 100j)}, species={1: "cod"}
    )
    spans, _ = apply_corrections(tmp_path, AddBoxes(create_boxes(box, 10, 60)))
    assert spans == [(1, 10, 99, 90), (2, 0, 99, 100)]
    tables = load_dive(tmp_path)
    assert tables.summary.set_index("species").maxn["cod"] == 1
    assert set(tables.tracks.query("track_id == 1 and frame >= 25").x) == {LEFT[0]}


@pytest.mark.parametrize(
    ("later_species", "expected_spans"),
    [("Cod", [(1, 10, 99, 90)]), ("ling", [(1, 10, 74, 65), (2, 75, 99, 25)])],
)
def test_added_fish_joins_fragments_of_one_species(tmp_path, later_species, expected_spans):
    fish = {1: create_left_path(1, 2), 2: create_left_path(3)}
    write_dive(tmp_path, fish, species={1: "cod", 2: later_species})
    assert apply_corrections(tmp_path, AddBoxes(create_boxes(LEFT, 10, 99))) == (expected_spans, 0)


@pytest.mark.parametrize("last_match", [30, 55])
def test_added_fish_ends_where_the_drawing_leaves_the_extended_track(tmp_path, last_match):
    write_dive(tmp_path, {1: create_left_path(1, 3.6)})
    boxes = create_boxes(LEFT, 10, last_match) + create_boxes(EMPTY, last_match + 1, 99)
    assert apply_corrections(tmp_path, AddBoxes(boxes)) == ([(1, 10, 89, 80)], 0)


@pytest.mark.parametrize(
    ("boxes", "expected_span"),
    [
        (create_boxes(EMPTY, 0, 19) + create_boxes(LEFT, 20, 99), (2, 0, 19, 20)),
        (create_boxes(EMPTY, 0, 1) + create_boxes(LEFT, 2, 9), (2, 0, 1, 2)),
        (
            create_boxes(EMPTY, 0, 19) + create_boxes(LEFT, 20, 24) + create_boxes(EMPTY, 25, 49),
            (2, 0, 49, 50),
        ),
        (create_boxes((95, 90, 50, 20), 0, 49), (2, 0, 49, 50)),
    ],
    ids=["switches", "switches at once", "crosses", "is adjacent"],
)
def test_added_fish_neither_changes_nor_duplicates_a_neighbor(tmp_path, boxes, expected_span):
    write_dive(tmp_path, {1: create_left_path()})
    assert apply_corrections(tmp_path, AddBoxes(boxes)) == ([(1, 0, 99, 100), expected_span], 0)


@pytest.mark.parametrize("other_start_s", [0, 1.2])
def test_fix_ends_before_it_duplicates_another_track(tmp_path, other_start_s):
    write_dive(tmp_path, {1: create_left_path(other_start_s), 2: create_linear_path(400 + 100j)})
    original_spans, _ = apply_corrections(tmp_path)
    boxes = create_boxes((378, 90, 50, 20), 10, 29) + create_boxes(LEFT, 30, 99)
    assert apply_corrections(tmp_path, AddBoxes(boxes, TrackReference(10, RIGHT))) == (
        original_spans,
        0,
    )
    assert load_dive(tmp_path).tracks.query("x == 378").frame.tolist() == [*range(10, 30)]


def test_fix_on_the_fish_of_another_track_is_refused(tmp_path):
    write_dive(tmp_path, {1: create_left_path(), 2: create_linear_path(400 + 100j)})
    fix = AddBoxes(create_boxes(LEFT, 10, 60), TrackReference(10, RIGHT))
    assert apply_corrections(tmp_path, fix) == ([(1, 0, 99, 100), (2, 0, 99, 100)], 1)


def test_fix_keeps_seen_boxes_after_the_drawing_loses_the_fish(tmp_path):
    write_dive(tmp_path, {1: create_left_path()})
    boxes = create_boxes(LEFT, 10, 19) + create_boxes(EMPTY, 20, 40, "predicted")
    assert apply_corrections(tmp_path, AddBoxes(boxes, TrackReference(10, LEFT))) == (
        [(1, 0, 99, 100)],
        0,
    )


@pytest.mark.parametrize(
    ("center", "start_s", "expected"),
    [
        (400 + 100j, 2, ([(1, 0, 99, 100)], 0)),
        (103 + 100j, 1, ([(1, 0, 99, 100)], 0)),
        (400 + 100j, 1.95, ([(1, 0, 49, 50), (2, 49, 99, 51)], 1)),
        (125 + 100j, 1, ([(1, 0, 49, 50), (2, 25, 99, 75)], 1)),
    ],
    ids=["consecutive", "duplicate", "one shared frame", "adjacent"],
)
def test_merge_is_refused_only_for_fish_in_view_together(tmp_path, center, start_s, expected):
    write_dive(
        tmp_path,
        {1: create_left_path(0, 2), 2: create_linear_path(center, interval_s=(start_s, 4))},
    )
    merge = MergeTracks(TrackReference(0, LEFT), TrackReference(99, (center.real - 25, 90, 50, 20)))
    assert apply_corrections(tmp_path, merge) == expected


@pytest.mark.parametrize(
    ("correction", "expected_frames"),
    [
        (DeleteTrack(TrackReference(30, LEFT)), range(25, 50)),
        (AddBoxes(create_boxes(EMPTY, 90, 99)), range(90, 100)),
        (AddBoxes(create_boxes(LEFT, 20, 40)), range(20, 25)),
        (AddBoxes(create_boxes(LEFT, 45, 54), TrackReference(45, LEFT)), range(50, 55)),
        (AddBoxes(create_boxes(LOOSE_LEFT, 30, 40), TrackReference(30, LEFT)), []),
        (SplitTrack(TrackReference(30, LEFT)), []),
        (SetSpecies(TrackReference(30, LEFT), "cod"), []),
    ],
)
def test_reviewed_mark_is_removed_where_the_count_changes(tmp_path, correction, expected_frames):
    write_dive(tmp_path, {1: create_left_path(1, 2)})
    apply_corrections(tmp_path, ALL_REVIEWED, correction)
    assert read_unreviewed_frames(tmp_path) == list(expected_frames)
    apply_corrections(tmp_path, ALL_REVIEWED, correction, ALL_REVIEWED)
    assert read_unreviewed_frames(tmp_path) == []


def test_version_1_corrections_keep_their_results(tmp_path):
    write_dive(tmp_path, {1: create_left_path(1), 2: create_linear_path(400 + 100j)})
    corrections = (
        ALL_REVIEWED,
        AddBoxes(create_boxes(LEFT, 10, 60)),
        MergeTracks(TrackReference(99, LEFT), TrackReference(99, RIGHT)),
    )
    expected = [(1, 0, 99, 100), (3, 10, 60, 51)], 0
    assert apply_corrections(tmp_path, *corrections, rules_version=1) == expected
    assert read_unreviewed_frames(tmp_path) == []


SEGMENTS = st.tuples(st.sampled_from([LEFT, LOOSE_LEFT, RIGHT, EMPTY]), st.integers(1, 30))


@settings(max_examples=30)
@given(st.integers(0, 60), st.lists(SEGMENTS, min_size=1, max_size=4), st.booleans())
def test_drawing_keeps_other_boxes_and_only_unchanged_counts_stay_reviewed(
    tmp_path_factory, first_frame, segments, is_fix
):
    fish = {1: create_left_path(1, 2), 2: create_linear_path(400 + 100j), 3: create_left_path(3)}
    dive = write_dive(tmp_path_factory.mktemp("dive"), fish)
    path = [box for box, frame_count in segments for _ in range(frame_count)]
    boxes = [AnnotatedBox(frame, box, "seen", 1) for frame, box in enumerate(path, first_frame)]
    apply_corrections(
        dive, ALL_REVIEWED, AddBoxes(boxes, TrackReference(0, RIGHT) if is_fix else None)
    )
    with DiveDatabase(dive) as original, CorrectedDive(dive) as corrected:
        protected_rows = [
            row for row in original.iter_track_records() if not is_fix or row.track_id != 2
        ]
        corrected_boxes = {(row.frame, row.box) for row in corrected.iter_track_records()}
        changed_frames = [
            moment.frame_index
            for (moment, old), (_, new) in zip(
                original.iter_frames_with_tracks(), corrected.iter_frames_with_tracks(), strict=True
            )
            if len(old) != len(new)
        ]
    assert {(row.frame, row.box) for row in protected_rows} <= corrected_boxes
    assert read_unreviewed_frames(dive) == changed_frames
