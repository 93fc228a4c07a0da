import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from finwake.pipeline import FinwakeError, Tracker
from finwake.stages.core.boxes import compute_iou


@pytest.fixture(scope="module")
def frames(reef):
    images = [image for _, image in reef]
    for image in images:
        image.flags.writeable = False
    return images


def create_started_tracker(reef, frames, **options):
    tracker = Tracker(**options)
    tracker.init(frames[0], reef.get_ground_truth(0)[0].box)
    return tracker


def test_tracker_supports_opencv_interface(reef, frames):
    tracker, reference = create_started_tracker(reef, frames), create_started_tracker(reef, frames)
    buffer = frames[0].copy()
    for frame in frames[1:]:
        buffer[:] = frame
        is_visible, box = tracker.update(buffer)
        assert (is_visible, box) == reference.update(frame)
        cv2.rectangle(buffer, box, (0, 0, 255), -1)
    assert is_visible is True
    assert compute_iou(box, reef.get_ground_truth(len(frames) - 1)[0].box) > 0.6


def test_init_resets_tracker(reef, frames):
    tracker, new_tracker = (
        create_started_tracker(reef, frames),
        create_started_tracker(reef, frames),
    )
    for frame in frames[1:9]:
        tracker.update(frame)
    tracker.init(frames[0], reef.get_ground_truth(0)[0].box)
    assert [tracker.update(f) for f in frames[1:9]] == [new_tracker.update(f) for f in frames[1:9]]


def test_follow_assigns_ids_in_order_and_uses_given_times(reef, frames):
    tracker = Tracker()
    tracker.follow(frames[0], [truth.box for truth in reef.get_ground_truth(0)[:2]], time_s=5.0)
    rows = tracker.follow(frames[2], [reef.get_ground_truth(2)[2].box], time_s=5.07)
    assert [(row.frame, row.time_s, row.track_id) for row in rows] == [
        (1, 5.07, n) for n in (1, 2, 3)
    ]
    assert all(
        compute_iou(record.box, t.box) > 0.6
        for record, t in zip(rows, reef.get_ground_truth(2), strict=False)
    )


@pytest.mark.parametrize("level", [0, 6])
def test_target_is_not_visible_in_dark_frames(reef, frames, level):
    tracker, noise = create_started_tracker(reef, frames), np.random.default_rng(0)
    assert all(tracker.update(frame)[0] for frame in frames[1:10])
    for _ in range(25):
        assert not tracker.update(noise.integers(level + 1, size=frames[0].shape, dtype="u1"))[0]
    is_visible, box = [tracker.update(frame) for frame in frames[35:50]][-1]
    assert is_visible
    assert compute_iou(box, reef.get_ground_truth(49)[0].box) > 0.5


def test_hidden_track_coasts_then_ends_without_id_reuse(reef, frames):
    tracker, black = create_started_tracker(reef, frames), np.zeros_like(frames[0])
    statuses = [
        [row.status for row in tracker.follow(black, time_s=t)] for t in (0.1, 0.4, 0.6, 20)
    ]
    assert statuses == [["predicted"], ["predicted"], [], []]
    assert [row.track_id for row in tracker.follow(frames[0], [(9, 9, 50, 30)])] == [2]


@settings(max_examples=25)
@given(
    st.tuples(st.floats(-200, 630), st.floats(-200, 350), st.floats(2, 900), st.floats(2, 900)),
    st.sampled_from([0, 1e-4, 0.033, 3]),
    st.integers(0, 3),
)
def test_records_stay_inside_frame_for_any_box_and_interval(frames, box, gap_s, seed):
    tracker = Tracker(seed=seed)
    if min(box[0] + box[2], box[1] + box[3]) < 2:
        with pytest.raises(FinwakeError, match="outside the 640×360 frame"):
            tracker.init(frames[0], box)
        return
    rows = tracker.follow(frames[0], [box])
    assert len(rows) == 1
    for index in range(1, 12):
        rows += tracker.follow(frames[index * 7 % 60], time_s=index * gap_s)
    for row in rows:
        assert 0 <= row.x < row.x + row.w <= 640.01
        assert 0 <= row.y < row.y + row.h <= 360.01
        assert 0 <= row.confidence <= 1


def test_thin_box_stays_on_target(frames):
    rope_image = [
        cv2.rectangle(frame.copy(), (60, 300, 500, 10), (30, 200, 230), -1) for frame in frames
    ]
    tracker = Tracker()
    tracker.init(rope_image[0], (60, 300, 500, 10))
    is_visible, box = [tracker.update(frame) for frame in rope_image[1:30]][-1]
    assert is_visible
    assert compute_iou(box, (60, 300, 500, 10)) > 0.3


def test_partially_visible_box_tracks_entering_fish(reef, frames):
    tracker, (x, y, width, height) = Tracker(), reef.get_ground_truth(0)[0].box
    left = int(x + 0.3 * width)
    tracker.init(frames[0][:, left:], (x - left, y, width, height))
    is_visible, box = [tracker.update(frame[:, left:]) for frame in frames[1:]][-1]
    x, y, width, height = reef.get_ground_truth(59)[0].box
    assert is_visible
    assert compute_iou(box, (x - left, y, width, height)) > 0.6


@pytest.mark.parametrize("shape", [(4, 4, 3), (2, 700, 3), (90, 50), (90, 50, 4)])
def test_tiny_grayscale_and_resized_frames_are_accepted(frames, shape):
    tracker, image = Tracker(discover=True), np.full(shape, 99, np.uint8)
    assert tracker.follow(image, [(0, 0, 3, 2)])[0].box == (0, 0, 3, 2)
    for frame in [image] * 5 + frames[:5] + [image] * 5:
        assert all(row.x + row.w <= frame.shape[1] + 0.01 for row in tracker.follow(frame))


@pytest.mark.parametrize(
    ("invalid_call", "cause"),
    [
        (lambda f: Tracker().update(f), "call init"),
        (lambda f: Tracker(method="kalman"), "unknown method 'kalman'"),
        (lambda f: Tracker().init(None, (1, 1, 9, 9)), "8-bit array"),
        (lambda f: Tracker().init(f / 255, (1, 1, 9, 9)), "float64"),
        (lambda f: Tracker().init(f, (1, 1, 0, 9)), "at least 2 pixels"),
        (lambda f: Tracker().init(f, (1, 1, float("nan"), 9)), "four numbers"),
        (lambda f: Tracker().follow(f, [(1, 1, 9, 9)] * 257), "at most 256"),
        (lambda f: [t.follow(f, time_s=s) for t in [Tracker()] for s in (2, 1)], "time_s"),
    ],
)
def test_invalid_argument_error_names_cause(frames, invalid_call, cause):
    with pytest.raises(FinwakeError, match=cause):
        invalid_call(frames[0])


def test_single_box_instead_of_list_is_rejected(frames):
    with pytest.raises(FinwakeError, match="box must be four numbers"):
        Tracker().follow(frames[0], new=(97, 62, 74, 34))
