from collections import deque

import numpy as np
import pytest

from benchmarks.common.discovery import (
    DiscoveryRun,
    compute_idf1,
    compute_maxn,
    count_ids,
    get_scene_labels,
    run_discovery,
)
from finwake.pipeline import Tracker
from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.stages.core.boxes import compute_center, compute_iou
from finwake.stages.core.config import TrackerConfig
from finwake.stages.detection.point_prompt import detect_at_point
from training.clutter import draw_clutter

SIZE = (400, 240)


def create_fish(y, start_x=60, length=60, appearance_seed=1, speed=70):
    return SimulatedFish(lambda time_s: (start_x + speed * time_s, y), length, appearance_seed)


@pytest.fixture(scope="module")
def scene():
    """Two fish are in view from the start, and a third swims in."""
    fish = [create_fish(50), create_fish(120, 110, 45, 2), create_fish(190, -60, 70, 5)]
    return Scene(fish, size=SIZE, duration_s=2.5, camera_drift=0.5)


def test_each_fish_gets_one_track_from_its_first_frames(scene):
    boxes = run_discovery(scene).get_seen_boxes()
    assert count_ids(boxes) == 3
    assert min(boxes) < 5
    assert compute_idf1(get_scene_labels(scene), boxes) > 90


@pytest.mark.parametrize("step", [6, 30])
def test_low_frame_rate_gives_the_same_maxn(scene, step):
    frames = ((index / 30, scene.render_frame(index)) for index in range(0, len(scene), step))
    assert compute_maxn(run_discovery(frames).get_seen_boxes()) == 3


def test_stones_and_marine_snow_are_not_fish():
    assert run_discovery(Scene([], size=SIZE, duration_s=2, seed=4)).get_seen_boxes() == {}


def test_leaves_and_litter_are_rarely_fish_under_a_moving_camera():
    track_count = 0
    for seed in range(1000, 1006):
        scenery = draw_clutter(np.random.default_rng(seed))
        frames = ((index / 30, scenery[40:280, index : index + 320]) for index in range(40))
        track_count += count_ids(run_discovery(frames).get_seen_boxes())
    assert track_count <= 1


def test_boxed_fish_is_not_discovered_again(scene):
    tracker = Tracker(discover=True)
    for index, (_, image) in enumerate(scene):
        rows = tracker.follow(image, [scene.get_ground_truth(0)[0].box] if index == 0 else [])
    expected = scene.get_ground_truth(74)[0].box
    assert [row.track_id for row in rows if compute_iou(row.box, expected) > 0.1] == [1]


def test_click_on_a_fish_gives_its_box(scene):
    for truth in scene.get_ground_truth(60):
        box = detect_at_point(scene.render_frame(60), *compute_center(truth.box))
        assert compute_iou(box, truth.box) > 0.5


def test_detections_that_arrive_a_second_late_start_no_tracks_on_empty_water(scene):
    run, delayed = DiscoveryRun(TrackerConfig(discover=True, deterministic=False)), deque()
    handle_message = run.stages["recognition"].handle_message

    def delay_results(request):
        delayed.extend(handle_message(request))
        while delayed and delayed[0].frame.time_s < request.frame.time_s - 1:
            yield delayed.popleft()

    run.stages["recognition"].handle_message = delay_results
    for time_s, image in scene:
        run.add_frame(time_s, image)
    ious = [
        max(compute_iou(row.box, truth.box) for truth in scene.get_ground_truth(row.frame))
        for result in run.results
        for row in result.records
        if row.status == "seen"
    ]
    assert len(ious) > 30
    assert np.mean(np.array(ious) > 0.3) > 0.9
