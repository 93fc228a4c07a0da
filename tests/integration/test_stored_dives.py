"""Dives that a release stored open with the values that the release itself computed.

`fixtures/format-1` is the output of `fixtures/generate_stored_dives.py` at commit 5499f72.
"""

import io
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from cli_runner import run_cli, run_cli_expecting_error

from finwake.pipeline import load_dive
from finwake.pipeline.analysis.reasons import BRIEF_PAIR, NO_PAIR
from finwake.pipeline.storage.database import DiveDatabase

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
EXPECTED = FIXTURES / "expected"
SINGLE_FILE_DIVES = ["replay", "live", "batch/north"]
CHAPTERED_DIVE = "batch/GH010042"
REPORT_TABLES = ["summary", "over_time", "by_depth", "by_temperature", "fish", "paths"]


@pytest.fixture
def survey_directory(tmp_path):
    """A copy, since commands may write to a dive."""
    return shutil.copytree(FIXTURES, tmp_path / "survey", ignore=shutil.ignore_patterns("expected"))


def assert_columns_match(actual_csv, expected_csv):
    """Every expected column has the same values. Additional columns are permitted."""
    expected = pd.read_csv(expected_csv)
    actual = pd.read_csv(actual_csv)[expected.columns]
    actual = actual.replace(BRIEF_PAIR, NO_PAIR, regex=True)  # the release had one reason for both
    pd.testing.assert_frame_equal(
        actual, expected, check_dtype=False, rtol=1e-6, obj=str(expected_csv)
    )


def read_tables(database_path):
    with closing(sqlite3.connect(database_path)) as connection:
        tables = ("frames", "boxes", "orders", "marks")
        return {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in tables}


@pytest.mark.parametrize("name", [*SINGLE_FILE_DIVES, CHAPTERED_DIVE])
def test_load_dive_returns_the_released_tables(survey_directory, name):
    dive = load_dive(survey_directory / name)
    for table in ("tracks", "frames", "marks", *REPORT_TABLES):
        actual = io.StringIO(getattr(dive, table).to_csv(index=False))
        assert_columns_match(actual, EXPECTED / name / "load_dive" / f"{table}.csv")


@pytest.mark.parametrize(("writable", "expected_version"), [(False, 1), (True, 2)])
def test_format_1_is_migrated_only_by_a_writer(survey_directory, writable, expected_version):
    dive = survey_directory / "replay"
    expected = read_tables(dive / "dive.sqlite")
    with DiveDatabase(dive, writable) as database:
        assert database.get_fish_probabilities() == {}
    with closing(sqlite3.connect(dive / "dive.sqlite")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (expected_version,)
    assert read_tables(dive / "dive.sqlite") == expected
    assert load_dive(dive).fish.fish_probability.isna().tolist() == [True] * 5


@pytest.mark.parametrize("name", ["replay", "batch", "live"])
def test_report_writes_the_released_tables(survey_directory, name):
    run_cli("report", survey_directory / name)
    for table in REPORT_TABLES:
        file_name = f"{table}.csv"
        expected = EXPECTED / name / "report" / file_name
        assert_columns_match(survey_directory / name / file_name, expected)


@pytest.mark.parametrize("name", SINGLE_FILE_DIVES)
def test_export_writes_the_released_rows(survey_directory, name):
    for export_format in ("csv", "mot", "viame", "via"):
        run_cli("export", survey_directory / name, "--format", export_format)
    for expected in (EXPECTED / name / "export").iterdir():
        actual = survey_directory / name / "export" / expected.name
        if expected.name == "mot.txt":  # its later columns now hold the class
            actual_rows, expected_rows = (pd.read_csv(p, header=None) for p in (actual, expected))
            pd.testing.assert_frame_equal(actual_rows.iloc[:, :7], expected_rows.iloc[:, :7])
        elif expected.name == "viame.csv":  # its columns have no names
            assert actual.read_text() == expected.read_text()
        else:
            assert_columns_match(actual, expected)


def test_csv_export_of_a_chaptered_dive_keeps_the_released_rows(survey_directory):
    run_cli("export", survey_directory / CHAPTERED_DIVE)
    path = Path(CHAPTERED_DIVE, "export/tracks.csv")
    assert_columns_match(survey_directory / path, EXPECTED / path)


@pytest.mark.parametrize("name", ["replay", "live", CHAPTERED_DIVE])
def test_render_finds_the_video_of_a_moved_dive(survey_directory, name):
    run_cli("render", survey_directory / name)
    assert (survey_directory / name / "annotated.mp4").stat().st_size > 10_000


@pytest.mark.parametrize("source", ["live", "live/video.mkv"])
def test_overwrite_preserves_the_database_of_a_live_dive(survey_directory, source):
    dive = survey_directory / "live"
    expected = read_tables(dive / "dive.sqlite")
    run_cli("track", survey_directory / source, "--out", dive, "--overwrite")
    assert read_tables(dive / "live.sqlite") == expected
    retracked = load_dive(dive)
    assert list(retracked.marks.label) == ["transect start", "=boulder, 2 m"]
    expected_depths = pd.read_csv(EXPECTED / "live/load_dive/frames.csv").depth_m
    pd.testing.assert_series_equal(retracked.frames.depth_m, expected_depths)


def test_overwrite_with_another_video_preserves_the_database_of_a_live_dive(survey_directory):
    dive = survey_directory / "live"
    expected = read_tables(dive / "dive.sqlite")
    run_cli("track", survey_directory / "recordings/north.mp4", "--out", dive, "--overwrite")
    assert read_tables(dive / "live.sqlite") == expected


def test_track_without_overwrite_leaves_a_stored_dive_unchanged(survey_directory):
    dive = survey_directory / "replay"
    expected = {path.name: path.read_bytes() for path in dive.iterdir()}
    assert "--overwrite" in run_cli_expecting_error(
        "track", survey_directory / "videos/reef.mp4", "--out", dive
    )
    assert {path.name: path.read_bytes() for path in dive.iterdir()} == expected
