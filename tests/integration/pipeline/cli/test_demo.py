import numpy as np
import pytest
from cli_runner import read_csv, run_cli, run_cli_expecting_error

from benchmarks.common.sequences import decode_video
from finwake.simulators.scene.scenarios import create_reef_scene
from finwake.stages.annotators import TRACK_COLORS
from finwake.stages.core.boxes import compute_iou


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("first hour")
    run_cli("demo", cwd=directory)
    return directory / "demo"


def test_every_fish_keeps_its_track_id(demo):
    last = [row for row in read_csv(demo / "tracks.csv") if row["frame"] == "299"]
    for row, truth in zip(last, create_reef_scene().get_ground_truth(299), strict=True):
        assert compute_iou([float(row[column]) for column in "xywh"], truth.box) > 0.5


def test_occluded_fish_is_not_reported_as_seen(demo):
    scene = create_reef_scene()
    visible_rows = [row for row in read_csv(demo / "tracks.csv") if row["status"] == "seen"]
    hidden = [
        row
        for row in visible_rows
        if scene.get_ground_truth(int(row["frame"]))[int(row["track_id"]) - 1].visible_ratio < 0.02
    ]
    assert len(hidden) <= 6  # a track starts coasting a frame or two after full occlusion


def test_the_video_shows_each_box_on_its_own_frame(demo):
    frames = decode_video(demo / "annotated.mp4")
    row = next(row for row in read_csv(demo / "tracks.csv") if row["frame"] == "40")
    x, y = round(float(row["x"])), round(float(row["y"]) + float(row["h"]) / 4)
    assert len(frames) == 300
    assert np.abs(frames[40][y, x] - np.array(TRACK_COLORS[0])).max() < 90
    assert np.abs(frames[30][y, x] - np.array(TRACK_COLORS[0])).max() > 90


def test_existing_output_requires_overwrite(demo):
    assert "--overwrite" in run_cli_expecting_error("demo", "--out", demo)
    assert "--overwrite" in run_cli_expecting_error("render", demo)
    assert "own video" in run_cli_expecting_error(
        "render", demo, "--out", demo / "scene.mp4", "--overwrite"
    )
    assert "not a dive" in run_cli_expecting_error("render", demo.parent)
