"""Association, confirmation and the track states, with scripted detections and no network."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import AnalyzedFrame, DetectionResult, PredictedFrame
from finwake.stages.core.types import (
    Detections,
    FrameAnalysis,
    FrameInfo,
    StartTrackCommand,
    StopTrackCommand,
)
from finwake.stages.detection.descriptors import compute_descriptors
from finwake.stages.tracking.multi_object import life_cycle
from finwake.stages.tracking.multi_object.refinement import refine_tracks
from finwake.stages.tracking.multi_object.track_manager import TrackManager
from finwake.stages.tracking.single_object.base import FrameContext, Measurement

FPS, DETECTION_STEP = 30, 4
RED, BLUE = (40, 40, 220), (220, 120, 40)


class NearestBoxTracker:
    """Follows whichever fish overlaps the prediction most, so it cannot tell fish apart."""

    def __init__(self):
        self.boxes = []

    def initialize_target(self, context, track_id, box):
        return object(), None

    def update_appearance(self, context, model, track_id, measurement):
        return None

    def locate_targets(self, context, models, queries):
        return [self.locate_target(query) for query in queries]

    def locate_target(self, query):
        predicted = query.prediction
        box = max(self.boxes, key=lambda b: compute_iou(b, predicted.box), default=(0, 0, 1, 1))
        is_accepted = compute_iou(box, predicted.box) > 0.2
        is_overlapping = any(compute_iou(predicted.box, other) for other in query.neighbor_boxes)
        particles, weights = predicted.particles, predicted.weights
        return Measurement(box, is_accepted, 0.9, particles, weights, False, is_overlapping)


class ScriptedRun:
    """Each fish is a box, a color and a detection score. A score of 0 is a missed detection."""

    def __init__(self, latency_frames=0, **config):
        self.tracker = NearestBoxTracker()
        self.manager = TrackManager(TrackerConfig(**{"discover": True} | config), self.tracker)
        self.results, self.pending, self.latency_frames = [], {}, latency_frames

    def step(self, fish, commands=()):
        index = len(self.results)
        frame = FrameInfo(index, index, index / FPS, 640, 360)
        image = np.full((360, 640, 3), 100, np.uint8)
        for (x, y, width, height), color, _ in fish:
            image[int(y) : int(y + height), int(x) : int(x + width)] = color
        if index % DETECTION_STEP == 0:
            boxes = np.reshape([box for box, _, score in fish if score], (-1, 4)).astype(float)
            scores = np.array([score for *_, score in fish if score])
            detections = Detections(boxes, scores, compute_descriptors(image, boxes))
            self.pending[index + self.latency_frames] = [DetectionResult(frame, None, detections)]
        self.tracker.boxes, analysis = [box for box, *_ in fish], FrameAnalysis(None, False)
        predictions = [t.estimate for t in self.manager.state.tracks.values() if t.model]
        analyzed = AnalyzedFrame(frame, list(commands), analysis)
        result, _ = self.manager.update_tracks(
            FrameContext(image, frame, analysis),
            PredictedFrame(analyzed, 1 / FPS, predictions),
            {},
            self.pending.pop(index, []),
        )
        self.results.append(result)
        return result

    def play(self, frame_count, *fish):
        return [self.step(fish) for _ in range(frame_count)][-1]

    def get_records(self):
        return [
            row for result in self.results for row in result.backfilled_records + result.records
        ]

    def get_events(self):
        return [(event.kind, event.track_id) for result in self.results for event in result.events]

    def get_summaries(self):
        return {s.track_id: s for result in self.results for s in result.summaries}


def create_fish(x=100, y=100, color=RED, score=0.8):
    return (x, y, 60, 24), color, score


@pytest.mark.parametrize("latency_frames", [0, 3])
def test_confirmed_track_has_one_record_in_every_frame_from_its_first_detection(latency_frames):
    run = ScriptedRun(latency_frames)
    for index in range(40):
        run.step([create_fish(100 + 4 * index, score=0.55)])
    records = sorted(run.get_records(), key=lambda row: row.frame)
    assert [(row.frame, row.track_id) for row in records] == [(index, 1) for index in range(40)]
    assert all(abs(row.x - 100 - 4 * row.frame) <= 12 for row in records)
    assert run.get_events() == [("found", 1)]


def test_weak_detections_never_confirm_a_track():
    run = ScriptedRun()
    run.play(90, create_fish(score=0.19))
    assert run.get_records() == []


def test_sensitivity_orders_confirmation():
    counts = [
        len(ScriptedRun(sensitivity=sensitivity).play(40, *fish).records)
        for fish in [[create_fish(y=30 * n, score=0.2 + 0.05 * n) for n in range(10)]]
        for sensitivity in (0, 0.5, 1)
    ]
    assert counts[0] < counts[1] < counts[2]


def test_weak_detections_sustain_a_confirmed_track():
    run = ScriptedRun()
    run.play(20, create_fish())
    assert [row.status for row in run.play(45, create_fish(score=0.15)).records] == ["seen"]


def test_track_without_detections_is_lost_and_its_unsupported_rows_are_retracted():
    run = ScriptedRun()
    run.play(20, create_fish())
    assert run.play(45, create_fish(score=0)).records == []
    assert [result.retractions for result in run.results if result.retractions] == [{1: 20}]


def test_hidden_fish_coasts_then_is_lost_then_recovers_its_id():
    run = ScriptedRun()
    run.play(20, create_fish())
    assert [row.status for row in run.play(5).records] == ["predicted"]
    assert run.play(60).records == []
    assert [row.track_id for row in run.play(20, create_fish(170)).records] == [1]
    assert run.get_events() == [("found", 1), ("lost", 1), ("recovered", 1)]


def test_lost_id_is_not_given_to_a_fish_of_another_color():
    run = ScriptedRun()
    run.play(20, create_fish())
    run.play(60)
    assert [row.track_id for row in run.play(20, create_fish(170, color=BLUE)).records] == [2]


def test_lost_track_is_removed_after_its_timeout():
    run = ScriptedRun()
    run.play(20, create_fish())
    run.play(11 * FPS)
    assert run.get_events()[-1] == ("removed", 1)
    assert [row.track_id for row in run.play(20, create_fish()).records] == [2]


def test_appearance_keeps_ids_through_a_crossing_that_the_tracker_cannot_resolve():
    run = ScriptedRun()
    for index in range(100):
        result = run.step([create_fish(100 + 3 * index), create_fish(400 - 3 * index, 104, BLUE)])
    assert {row.track_id: round(row.x) for row in result.records} == {1: 397, 2: 103}


def test_second_box_on_a_tracked_fish_gets_its_id():
    run, command = ScriptedRun(discover=False), StartTrackCommand((100, 100, 60, 24))
    assert run.step([create_fish()], [command, command]).command_track_ids == [1, 1]
    result = run.step([create_fish()], [StartTrackCommand((104, 98, 58, 28))])
    assert (result.command_track_ids, len(result.records)) == ([1], 1)


def test_two_overlapping_boxes_in_one_frame_are_two_fish():
    commands = [StartTrackCommand((100, 100, 60, 24)), StartTrackCommand((100, 106, 60, 24))]
    assert ScriptedRun().step([], commands).command_track_ids == [1, 2]


def test_released_fish_keeps_its_id_when_it_is_detected_again():
    run = ScriptedRun()
    run.play(21, create_fish())
    assert run.step([create_fish()], [StopTrackCommand()]).records == []
    assert [row.track_id for row in run.play(10, create_fish()).records] == [1]
    assert run.get_events() == [("found", 1), ("released", 1), ("recovered", 1)]


def test_user_target_is_tracked_but_counts_only_once_it_is_detected():
    run = ScriptedRun()
    run.step([create_fish(score=0)], [StartTrackCommand(create_fish()[0])])
    assert len(run.play(60, create_fish(score=0)).records) == 1
    assert not run.get_summaries()[1].is_counted
    assert refine_tracks(list(run.get_summaries().values())) == {}
    run.play(20, create_fish())
    assert {key: summary.is_counted for key, summary in run.get_summaries().items()} == {1: True}


def test_fish_past_the_limit_marks_the_frames(monkeypatch):
    monkeypatch.setattr(life_cycle, "MAX_DETECTED_TRACKS", 1)
    result = ScriptedRun().play(30, create_fish(), create_fish(400, color=BLUE))
    assert (len(result.records), result.is_saturated) == (1, True)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), latency_frames=st.integers(0, 5))
def test_no_track_has_two_records_in_one_frame(seed, latency_frames):
    rng, run = np.random.default_rng(seed), ScriptedRun(latency_frames)
    positions = rng.uniform(50, 250, (4, 2))
    for index in range(80):
        positions = (positions + rng.normal(0, 5, positions.shape)).clip(0, 300)
        fish = [create_fish(x, y, score=rng.choice((0, 0.2, 0.9))) for x, y in positions]
        commands = [[], [StopTrackCommand()], [StartTrackCommand(fish[0][0])]]
        run.step(fish[: 1 + index // 7 % 4], commands[rng.choice(3, p=(0.9, 0.05, 0.05))])
    keys = [(row.frame, row.track_id) for row in run.get_records()]
    assert keys
    assert len(keys) == len(set(keys))
