from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from finwake.stages.video.streams.base import EncodedFrame
from finwake.stages.video.streams.timestamps import MAX_REORDER_MS, TimestampNormalizer


def normalize_frames(*frames):
    """Each frame is (pts_s, arrival_time_s), optionally followed by is_discontinuity."""
    normalizer = TimestampNormalizer()
    return [
        normalizer.normalize_timestamp(EncodedFrame("h264", b"", *frame[:2], False, *frame[2:]))
        for frame in frames
    ]


def test_network_jitter_does_not_change_intervals():
    assert normalize_frames((70, 5), (70.04, 5.3), (70.08, 5.31), (70.2, 8)) == [0, 40, 80, 200]


@pytest.mark.parametrize("later", [(9999, 12), (3, 12), (70.08, 12), (75, 12, True), (None, 12)])
def test_discontinuity_uses_arrival_time(later):
    assert normalize_frames((70, 5), (70.04, 5.04), later)[-1] == 7000


def test_buffered_first_frames_do_not_shorten_outage():
    assert normalize_frames((70, 6), (70.5, 6), (71, 6), (71.5, 6.5), (0, 15, True))[-1] == 10_000


@given(st.lists(st.tuples(st.none() | st.floats(0, 1e5), st.floats(0, 9)), max_size=30))
def test_backward_step_is_at_most_reorder_limit(steps):
    frames = [
        (pts_s, sum(wait for _, wait in steps[: index + 1]))
        for index, (pts_s, _) in enumerate(steps)
    ]
    assert all(
        after >= before - MAX_REORDER_MS - 1
        for before, after in pairwise(normalize_frames(*frames))
    )
