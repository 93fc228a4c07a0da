import pandas as pd
import pytest
from cli_runner import read_csv, run_cli_expecting_error
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline.analysis.config import AnalysisConfig
from finwake.pipeline.report.builder import write_report

PAIR = {1: create_linear_path(100 + 100j), 2: create_linear_path(300 + 100j)}
TELEMETRY = {"depth_m": 5, "water_temp_c": 9}


def test_absent_species_has_a_zero_row_unless_it_could_not_be_counted(tmp_path):
    for name, paths, species, discover in (
        ("cod", PAIR, {1: "Cod", 2: "cod"}, True),
        ("empty", {}, {}, True),
        ("ling", PAIR, {1: "ling"}, True),
        ("manual", PAIR, {1: "ling", 2: "ling"}, False),
        ("unnamed", PAIR, {}, True),
    ):
        options = {"species": species, "discover": discover}
        write_dive(tmp_path / name, paths, 1, telemetry=lambda _: TELEMETRY, **options)
    write_report(tmp_path, tmp_path, False, AnalysisConfig(), 0, None)
    for table in ("summary", "over_time", "by_depth", "by_temperature"):
        rows = pd.read_csv(tmp_path / f"{table}.csv").set_index(["species", "dive"]).sort_index()
        for column in ("maxn", "mean_count"):
            counts = rows[column].fillna(-1)
            assert counts["Cod"].tolist() == [2, 0, 0, -1, -1]
            assert counts["ling"].tolist() == [0, 0, 1, -1, -1]
            assert counts["(unnamed)"].tolist() == [0, 0, 1, -1, 2]
        assert rows.seconds_observed.tolist() == [1] * 20
        assert rows.blank_because["Cod", "unnamed"] == "no fish was named"


@pytest.mark.parametrize("size", [(1280, 720), (640, 480)])
def test_scale_is_refused_over_different_frame_sizes(tmp_path, size):
    write_dive(tmp_path / "a", PAIR, 1)
    write_dive(tmp_path / "b", PAIR, 1, size=size)
    error_message = run_cli_expecting_error("report", tmp_path, "--scale", 0.01)
    assert f"a is 640×360, b is {size[0]}×{size[1]}" in error_message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
    assert write_report(tmp_path, tmp_path, False, AnalysisConfig(), 0, None)[0] == []


def test_scale_applies_to_dives_of_one_frame_size(tmp_path):
    for name in "ab":
        write_dive(tmp_path / name, PAIR, 1)
    write_report(tmp_path, tmp_path, False, AnalysisConfig(scale=0.01), 0, None)
    assert [row["length_m"] for row in read_csv(tmp_path / "fish.csv")] == ["0.5"] * 4
