import pytest
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline import load_dive
from finwake.pipeline.species.naming import rename_species
from finwake.pipeline.storage.corrections import (
    DeleteTrack,
    FrameRangeLabel,
    SetSchoolCount,
    SetSpecies,
    SignOffMaxN,
    TrackReference,
    write_corrections,
)
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.metadata import SurveyMetadata, write_survey_metadata

SECOND, THIRD = TrackReference(25, (275, 90, 50, 20)), TrackReference(0, (475, 90, 50, 20))
SIGN_OFF = SignOffMaxN(40, "COD", 2)


@pytest.fixture
def dive_directory(tmp_path):
    """Two cod in frames 25 to 49 and one otherwise, beside one ling."""
    paths = {
        1: create_linear_path(100 + 100j),
        2: create_linear_path(300 + 100j, interval_s=(1, 2)),
        3: create_linear_path(500 + 100j),
    }
    return write_dive(tmp_path, paths, 3, species={1: "cod", 2: "cod", 3: "ling"})


@pytest.mark.parametrize(
    ("corrections", "expected"),
    [
        ([], (2, 25, False, False)),
        ([FrameRangeLabel("reviewed", 30, 60)], (2, 30, True, False)),
        ([FrameRangeLabel("reviewed", 30, 60), SIGN_OFF], (2, 40, True, True)),
        ([SignOffMaxN(40, "ling", 1), SignOffMaxN(40, None, 3)], (2, 25, False, False)),
        ([SIGN_OFF, DeleteTrack(THIRD)], (2, 40, True, True)),
        ([SIGN_OFF, DeleteTrack(SECOND)], (1, 0, False, False)),
        ([SIGN_OFF, SetSpecies(THIRD, "cod")], (3, 25, False, False)),
        ([SIGN_OFF, FrameRangeLabel("skipped", 40, 40)], (2, 25, False, False)),
        ([SIGN_OFF, SetSchoolCount(70, "Cod", 30)], (31, 70, False, False)),
        ([SetSchoolCount(70, "cod", 30), SetSchoolCount(70, "Cod", 0)], (2, 25, False, False)),
        ([SetSchoolCount(70, "cod", 9), FrameRangeLabel("counted", 0, 69)], (2, 25, False, False)),
    ],
)
def test_maxn_follows_sign_offs_ties_and_school_counts(dive_directory, corrections, expected):
    write_corrections(dive_directory, corrections)
    row = load_dive(dive_directory).summary.set_index("species").loc["cod"]
    assert (row.maxn, row.maxn_frame, row.maxn_reviewed, row.maxn_verified) == expected


def test_school_with_no_boxes_gets_a_row_and_adds_to_all_fish(dive_directory):
    write_corrections(dive_directory, [SetSchoolCount(3, "herring", 200)])
    maxn = load_dive(dive_directory).summary.set_index("species").maxn.to_dict()
    assert maxn == {"(all)": 202, "cod": 2, "herring": 200, "ling": 1}


def test_rename_moves_school_counts_and_sign_offs(dive_directory):
    write_corrections(dive_directory, [SetSchoolCount(3, "cod", 9), SignOffMaxN(3, "cod", 10)])
    rename_species(dive_directory, "Cod", "saithe")
    summary = load_dive(dive_directory).summary.set_index("species")
    assert summary.maxn.to_dict() == {"(all)": 11, "ling": 1, "saithe": 10}
    assert summary.maxn_verified["saithe"]


@pytest.mark.parametrize(("first_frame", "warning_count"), [(10, 1), (25, 0)])
def test_range_that_overrides_track_from_gets_a_warning(dive_directory, first_frame, warning_count):
    write_survey_metadata(dive_directory, SurveyMetadata(video_fingerprint="none", from_s=1))
    write_corrections(dive_directory, [FrameRangeLabel("counted", first_frame, 74)])
    with CorrectedDive(dive_directory) as dive:
        assert sum("--from" in warning for warning in dive.get_warnings()) == warning_count
