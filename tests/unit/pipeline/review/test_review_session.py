import shutil
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline import load_dive
from finwake.pipeline.analysis.abundance import format_species_label
from finwake.pipeline.review.session import ReviewSession
from finwake.pipeline.storage.corrections import (
    FrameRangeLabel,
    SetSchoolCount,
    SignOffMaxN,
    SplitTrack,
    TrackReference,
    read_corrections,
)
from finwake.stages.core.errors import FinwakeError

SPLIT = SplitTrack(TrackReference(10, (75, 90, 50, 20)))
FRAMES, SPECIES = st.integers(0, 24), st.sampled_from(["cod", "COD", "ling", ""])
OPERATIONS = st.one_of(
    st.dictionaries(st.integers(1, 4), SPECIES | st.none(), min_size=1),
    st.builds(FrameRangeLabel, st.sampled_from(["counted", "skipped", "reviewed"]), FRAMES, FRAMES),
    st.builds(SetSchoolCount, FRAMES, SPECIES, st.integers(0, 3)),
    st.builds(SignOffMaxN, FRAMES, SPECIES | st.none(), st.integers(1, 3)),
    st.just(SPLIT),
    st.integers(0, 5),  # toggles an earlier action
)


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory, reef_video):
    paths = {
        1: create_linear_path(100 + 100j),
        2: create_linear_path(300 + 100j, interval_s=(0.2, 0.6)),
        3: create_linear_path(500 + 100j, interval_s=(0.4, 1)),
    }
    return write_dive(tmp_path_factory.mktemp("dive"), paths, 1, video=reef_video)


@pytest.fixture
def session(template_directory, tmp_path):
    with closing(
        ReviewSession(shutil.copytree(template_directory, tmp_path / "a"), None)
    ) as opened:
        yield opened


@settings(max_examples=12)
@given(operations=st.lists(OPERATIONS, min_size=3, max_size=10))
def test_page_and_tables_agree_on_maxn(template_directory, tmp_path_factory, operations):
    directory, actions = tmp_path_factory.mktemp("copy") / "dive", []
    with closing(ReviewSession(shutil.copytree(template_directory, directory), None)) as session:
        for operation in operations:
            previous_corrections = read_corrections(directory)
            try:
                if isinstance(operation, dict):
                    actions.append(session.edit_tracks(operation, session.track_id_epoch, None))
                elif not isinstance(operation, int):
                    actions.append(session.apply_correction(operation))
                elif actions:
                    action = actions[operation % len(actions)]
                    session.set_action_removed(action.id, not action.is_removed)
            except FinwakeError:
                assert read_corrections(directory) == previous_corrections
            assert read_corrections(directory) == session.dive.corrections
        rows = session.get_overview().serialize(25)["maxn_rows"]
    summary = load_dive(directory).summary.set_index("species")
    for row in (row for row in rows if row["maxn"]):
        label = "(all)" if row["species"] is None else format_species_label(row["species"])
        expected = summary.loc[label if len(summary) > 1 else "(all)"]
        assert row["peaks"][0] == [expected.maxn_frame, expected.maxn]
        assert row["is_verified"] == expected.maxn_verified


def test_split_cannot_be_removed_under_a_later_deletion(session):
    split = session.apply_correction(SPLIT)
    deletion = session.edit_tracks({4: None}, 0, None)
    with pytest.raises(FinwakeError, match="delete track 4"):
        session.set_action_removed(split.id, True)
    session.set_action_removed(deletion.id, True)
    session.set_action_removed(split.id, True)
    assert read_corrections(session.dive.directory) == []
    with pytest.raises(FinwakeError, match="renumbered"):
        session.edit_tracks({1: "cod"}, 0, None)


def test_sign_off_of_an_outdated_count_is_refused(session):
    with pytest.raises(FinwakeError, match="MaxN is now 3"):
        session.apply_correction(SignOffMaxN(5, "", 2))


def test_bulk_edit_is_one_action_after_reopening(session):
    session.edit_tracks({1: "cod", 2: "cod", 3: None}, 0, None)
    session.close()
    with closing(ReviewSession(session.dive.directory, None)) as reopened:
        (action,) = reopened.get_state()["actions"]
    assert action["description"] == "name 2 tracks cod, delete 1 track"


def test_edit_applies_to_the_selected_one_of_two_identical_tracks(tmp_path, reef_video):
    write_dive(tmp_path, dict.fromkeys((1, 2), create_linear_path(100 + 100j)), 1, video=reef_video)
    with closing(ReviewSession(tmp_path, None)) as session:
        session.edit_tracks({2: "cod"}, 0, None)
    assert load_dive(tmp_path).fish.species.tolist() == ["", "cod"]
