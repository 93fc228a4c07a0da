import numpy as np
import pytest
from cli_runner import read_csv, run_cli, run_cli_expecting_error
from yolo_models import write_yolo_model

from finwake.pipeline import Tracker
from finwake.stages.video.writer import write_video

IMAGE = np.random.default_rng(0).integers(0, 255, (160, 320, 3), np.uint8)
OBJECTS = [(20, 26, 10, 6, 0.9, 0), (20, 26, 10, 6, 0.26, 1), (50, 36, 8, 6, 0.7, 1)]


@pytest.fixture
def video(tmp_path):
    write_video(path := tmp_path / "clip.mp4", ((index / 25, IMAGE) for index in range(12)), 25)
    return path


def test_tracks_get_the_predicted_species_and_score_of_the_model(tmp_path, video):
    model = write_yolo_model(tmp_path / "model.onnx", "v8", OBJECTS)
    run_cli("track", video, "--model", model, "--out", tmp_path / "dive")
    columns = ("track_id", "species", "predicted_species", "detector_score")
    rows = read_csv(tmp_path / "dive" / "tracks.csv")
    assert {tuple(row[name] for name in columns) for row in rows} == {
        ("1", "", "shark", "0.9"),
        ("2", "", "barracuda", "0.7"),
    }
    assert Tracker(model=model).follow(IMAGE)[0].box == pytest.approx((75, 35, 50, 30))


def test_unsupported_model_is_refused_before_a_dive_is_created(tmp_path, video):
    model = write_yolo_model(tmp_path / "model.onnx", "classifier", OBJECTS, task="classify")
    error = run_cli_expecting_error("track", video, "--model", model, "--out", tmp_path / "dive")
    assert "output0 [1, 2]" in error
    assert not (tmp_path / "dive").exists()
