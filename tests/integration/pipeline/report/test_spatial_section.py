import re

import pandas as pd
import pytest
from cli_runner import read_csv, run_cli
from synthetic_surveys import create_transect, write_baited_dive, write_transect_dive

from finwake.pipeline import load_dive
from finwake.pipeline.analysis import reasons
from finwake.pipeline.analysis.config import AnalysisConfig
from finwake.pipeline.report.builder import write_report
from finwake.pipeline.report.spatial_section import build_spatial_section
from finwake.simulators.scene.transect import TransectScene


def test_report_has_map_density_and_sample_tables(tmp_path):
    transects = [create_transect("<b>A", 0, 4, width_m=2), create_transect("B", 4)]
    write_transect_dive(tmp_path / "rov", transects, species={1: "cod"})
    position = {"latitude_deg": 60.0001, "longitude_deg": 5.0002}
    write_baited_dive(tmp_path / "bait", ["ling"], covariates={"bait": "=squid"}, **position)
    write_baited_dive(tmp_path / "unlocated", [], start_utc_s=None)
    write_report(tmp_path, tmp_path, False, AnalysisConfig(), 0, None)
    page = (tmp_path / "report.html").read_text()
    assert page.count('<figure class="survey-map">') == 2
    assert reasons.NO_WIDTH in page and "&lt;b&gt;A" in page and "<b>A" not in page
    samples = read_csv(tmp_path / "samples.csv")
    assert [(row["dive"], row["bait"]) for row in samples][:2] == [("bait", "'=squid"), ("rov", "")]
    density = pd.read_csv(tmp_path / "density.csv").set_index(["transect", "species"])
    assert density.density_per_m2["<b>A"].to_dict() == pytest.approx(
        {"(all)": 0.5, "(unnamed)": 0.25, "cod": 0.25, "ling": 0}, rel=1e-3
    )


def test_map_has_north_up_and_a_true_scale_bar(tmp_path):
    chart = build_spatial_section(load_dive(write_transect_dive(tmp_path, []))).route_map
    ys = [float(y) for y in re.findall(r" ([\d.]+)", chart.route_path)]
    px_per_m = chart.scale_px / float(chart.scale_label.removesuffix(" m"))
    assert (ys[0] - ys[-1]) / px_per_m == pytest.approx(4.9, rel=0.01)
    assert len(chart.sightings) == 3


def test_length_histogram_counts_each_measured_track(tmp_path):
    dive = load_dive(write_baited_dive(tmp_path, ["cod"] * 4))
    dive.lengths_mm = pd.Series({1: 200.0, 2: 204.0, 3: 215.0})
    (histogram,) = build_spatial_section(dive).histograms
    assert (histogram.edges_mm, histogram.counts) == ([200, 205, 210, 215, 220], [2, 0, 0, 1])


def test_simulated_transect_reaches_report_and_archive(tmp_path):
    run_cli("simulate", "transect", "--duration", 3, "--out", ".", cwd=tmp_path)
    track_arguments = "track", "transect.mp4", "--recordings", "sheet.csv", "--out", "dive"
    run_cli(*track_arguments, cwd=tmp_path)
    (sample,) = load_dive(tmp_path / "dive").samples.itertuples()
    assert (sample.transect, sample.distance_source) == ("T1", "positions")
    assert sample.width_m == pytest.approx(1.678 * TransectScene.compute_altitude_m(1.5), rel=0.03)

    (tmp_path / "sheet.csv").write_text("recording,transect,distance_m\ntransect.mp4,T2,10\n")
    run_cli(*track_arguments, cwd=tmp_path)
    (sample,) = load_dive(tmp_path / "dive").samples.itertuples()
    assert (sample.transect, sample.distance_m) == ("T2", pytest.approx(10))
    run_cli("export", "dive", "--format", "dwca", cwd=tmp_path)
    assert (tmp_path / "dive/export/dwca.zip").is_file()
