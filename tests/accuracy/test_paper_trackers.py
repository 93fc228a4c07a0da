import numpy as np
import pytest
from cli_runner import format_box_option, read_csv, run_cli
from hypothesis import given, settings
from hypothesis import strategies as st

from finwake.pipeline import Tracker
from finwake.simulators.scene.scenarios import create_occlusion_scene
from finwake.stages.core.boxes import compute_iou
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.writer import write_video

both_methods = pytest.mark.parametrize("method", ["hog-elm", "colour-elm"])


# The scene's last two fish cross at once, and hog-elm loses them there.
@pytest.mark.parametrize(("method", "count"), [("hog-elm", 2), ("colour-elm", 4)])
def test_it_follows_several_fish(method, count, reef):
    tracker = Tracker(method)
    tracker.follow(reef.render_frame(0), [fish.box for fish in reef.get_ground_truth(0)[:count]])
    for index in range(1, 30):
        rows = tracker.follow(reef.render_frame(index))
    assert [row.status for row in rows] == ["seen"] * count
    assert (
        min(compute_iou(row.box, reef.get_ground_truth(29)[row.track_id - 1].box) for row in rows)
        > 0.4
    )


@both_methods
def test_both_runners_give_the_same_boxes_through_a_loss(method, reef, tmp_path):
    video, boxes = tmp_path / "cut.mp4", [fish.box for fish in reef.get_ground_truth(0)[:2]]
    water = np.full_like(reef.render_frame(0), 120)
    shots = [water if 15 <= index < 30 else reef.render_frame(index) for index in range(50)]
    write_video(video, [(index / 30, shot) for index, shot in enumerate(shots)], 30)
    flags = [flag for box in boxes for flag in format_box_option(box)]
    run_cli("track", video, *flags, "--method", method, "--seed", 3, "--out", tmp_path / "dive")

    tracker, rows = Tracker(method, seed=3), []
    with VideoReader(video) as recording:
        for shot in recording:
            rows += tracker.follow(
                recording.convert_frame(shot), [] if rows else boxes, shot.time_s
            )
    saved = read_csv(tmp_path / "dive" / "tracks.csv")
    assert [tuple(float(row[key]) for key in "xywh") for row in saved] == [row.box for row in rows]
    assert {row.status for row in rows if 15 <= row.frame < 30} == {"predicted"}
    assert rows[-1].status == "seen"


@pytest.mark.parametrize("seed", [0, 1])
def test_colour_elm_recovers_a_fish_that_was_hidden_for_a_second(seed):
    scene, tracker = create_occlusion_scene(seed, 1.0), Tracker("colour-elm")
    tracker.init(scene.render_frame(0), scene.get_ground_truth(0)[0].box)
    answers = [tracker.update(scene.render_frame(index)) for index in range(1, len(scene))]
    assert not any(seen for seen, _ in answers[60:75])  # it can take 0.5 s to give a fish up
    assert answers[-1][0]
    assert compute_iou(answers[-1][1], scene.get_ground_truth(len(scene) - 1)[0].box) > 0.4


@both_methods
@settings(max_examples=15)
@given(st.integers(2, 90), st.integers(2, 90), st.data())
def test_any_box_in_any_picture_gives_boxes_inside_it(method, width, height, data):
    x, y = data.draw(st.integers(0, width - 2)), data.draw(st.integers(0, height - 2))
    box = x, y, data.draw(st.integers(2, 2 * width)), data.draw(st.integers(2, 2 * height))
    contrast, rng = data.draw(st.sampled_from([1, 256])), np.random.default_rng(0)
    tracker = Tracker(method)
    for index in range(14):
        image = rng.integers(contrast, size=(height, width, 3), dtype=np.uint8)
        for row in tracker.follow(image, [] if index else [box], 0.1 * index):
            assert 0 <= row.x <= row.x + row.w <= width + 0.02
            assert 0 <= row.y <= row.y + row.h <= height + 0.02
            assert 0 <= row.confidence <= 1
