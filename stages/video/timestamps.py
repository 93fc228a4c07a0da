"""The timestamp rule that reading, probing and audio share.

A forward step that persists is an outage and keeps its length. A backward step that persists is a
clock reset, and is closed. A step that does not persist is an outlier, and moves no other frame.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from statistics import median_low
from typing import NamedTuple

RULE_VERSION = 2  # stored with each dive; in 1, an out-of-order timestamp moved all later frames
DEFAULT_FRAME_RATE = 25  # for an elementary stream with no timestamps and no stated rate
PACKET_LOOKAHEAD = 15  # its median ignores a run of up to 7 outliers
PACKET_HISTORY = 9  # its median ignores the up to 4 frames that are decoded ahead of a B-frame
FRAME_LOOKAHEAD = 3  # small, since decoded frames take much memory
MAX_REORDER_FRAMES = 32  # no codec moves a frame further between decoding and display order
MIN_EDGE_OUTLIER_S = 5.0  # for the first or last timestamp, which has neighbours on one side only
MAX_STALLED_STEP_S = 0.0015  # a muxer advances a clamped timestamp by at most one tick
RATE_TOLERANCE = 0.003  # the error of millisecond timestamps over a third of a second


class Timestamp(NamedTuple):
    time_s: float  # on the stream's clock, plus `offset_s`
    offset_s: float  # the sum of the clock resets so far
    is_estimate: bool  # the stored timestamp was missing or an outlier


def estimate_frame_rate(timestamps_s: Iterable[float], stated_rates: Sequence[float]) -> float:
    """Return the stated rate that agrees with the median interval, or else the measured rate."""
    intervals_s = [later - earlier for earlier, later in pairwise(sorted(set(timestamps_s)))]
    intervals_s = [interval_s for interval_s in intervals_s if interval_s > MAX_STALLED_STEP_S]
    if not intervals_s:
        return stated_rates[0] if stated_rates else DEFAULT_FRAME_RATE
    median_s = median_low(intervals_s)
    regular_s = [value for value in intervals_s if abs(value - median_s) < median_s / 4]
    measured_rate = len(regular_s) / sum(regular_s)
    # Bursts make the median interval too short, so the mean can also confirm a stated rate.
    for reference_rate in (measured_rate, len(intervals_s) / sum(intervals_s)):
        for rate in stated_rates:
            if math.isclose(rate, reference_rate, rel_tol=RATE_TOLERANCE):
                return rate
    return measured_rate


def normalize_timestamps[T](
    items: Iterable[tuple[float | None, T]], interval_s: float, is_stream_start: bool = True
) -> Iterator[tuple[Timestamp, T]]:
    """Close clock resets and replace large outliers in (timestamp, item) pairs in stored order."""
    history: deque[float] = deque(maxlen=PACKET_HISTORY)
    accepted_s: deque[float] = deque(maxlen=PACKET_HISTORY)  # `history` without its padding
    latest_s, offset_s, stalled_s = -interval_s, 0.0, -math.inf
    reorder_s = MAX_REORDER_FRAMES * interval_s
    edge_threshold_s = max(reorder_s, MIN_EDGE_OUTLIER_S)
    for stored_s, item, window in _add_lookahead(items, PACKET_LOOKAHEAD):
        upcoming_s = [value + offset_s for value in window if value is not None]
        time_s = None if stored_s is None else stored_s + offset_s
        if time_s is not None and history and time_s > latest_s + 1.5 * interval_s:
            if _is_clamping_outlier(time_s, upcoming_s, reorder_s):
                stalled_s, time_s = upcoming_s[0], None
            elif is_stalled([stalled_s, time_s]):
                stalled_s, time_s = time_s, None
        if time_s is not None and not history:
            if len(upcoming_s) > FRAME_LOOKAHEAD:
                second_s = min(upcoming_s[:FRAME_LOOKAHEAD])
                is_early = is_stream_start and time_s < second_s - edge_threshold_s
                if is_early or time_s > max(upcoming_s) + reorder_s / 2:
                    time_s = second_s - interval_s
            latest_s = time_s
            history.extend([time_s] * PACKET_HISTORY)
        elif time_s is not None:
            before_s, after_s = median_low(history), median_low(upcoming_s or [latest_s])
            threshold_s = reorder_s if len(upcoming_s) >= FRAME_LOOKAHEAD else edge_threshold_s
            if _is_clock_reset(time_s, accepted_s, upcoming_s, interval_s):
                offset_s += latest_s + interval_s - time_s
                time_s = latest_s + interval_s
                history.extend([time_s] * PACKET_HISTORY)
            elif not before_s - reorder_s <= time_s <= max(latest_s, after_s) + threshold_s:
                time_s = None
        is_estimate = time_s is None
        if time_s is None:
            time_s = _interpolate_time(latest_s, upcoming_s, interval_s)
        else:
            history.append(time_s)
            accepted_s.append(time_s)
        latest_s = max(latest_s, time_s)
        yield Timestamp(time_s, offset_s, is_estimate), item


def enforce_increasing_times[T](
    frames: Iterable[tuple[float | None, T]], interval_s: float
) -> Iterator[tuple[float, T]]:
    """Interpolate each missing or out-of-order time of (time, frame) pairs in display order."""
    latest_s = None
    for time_s, frame, window in _add_lookahead(frames, FRAME_LOOKAHEAD):
        upcoming_s = [value for value in window if value is not None]
        if latest_s is None:
            if time_s is None or (upcoming_s[1:] and time_s > median_low(upcoming_s)):
                time_s = upcoming_s[0] - interval_s if upcoming_s else 0.0
        elif (
            time_s is None
            or time_s <= latest_s
            or sum(latest_s < value < time_s for value in upcoming_s) * 2 > len(upcoming_s)
        ):
            # While every timestamp is behind, half steps let the stream's clock catch up.
            is_behind = bool(upcoming_s) and max(upcoming_s) <= latest_s
            time_s = _interpolate_time(latest_s, upcoming_s, interval_s / (1 + is_behind))
        latest_s = time_s
        yield time_s, frame


class DisplayTimeAssigner:
    """Gives decoded frames their display times when a file stores them in decoding order.

    AVI does, and so does any file remuxed from AVI or from an elementary stream. There the
    timestamps never decrease although the decoder reorders, and the nth frame takes the nth.
    """

    def __init__(self) -> None:
        self._pending_s: deque[float | None] = deque(maxlen=MAX_REORDER_FRAMES)
        self._previous_s = -math.inf
        self._increasing_count = MAX_REORDER_FRAMES
        self._has_b_frames = False

    @property
    def is_decoding_order(self) -> bool:
        return self._has_b_frames and self._increasing_count >= MAX_REORDER_FRAMES

    def add_packet(self, time_s: float | None) -> None:
        self._pending_s.append(time_s)
        if time_s is not None:
            self._increasing_count = self._increasing_count + 1 if time_s >= self._previous_s else 0
            self._previous_s = time_s

    def assign_time(
        self, packet_time_s: float | None, is_b_frame: bool, reorder_depth: int
    ) -> float | None:
        """`packet_time_s` is that of the frame's own packet."""
        self._has_b_frames |= is_b_frame
        while len(self._pending_s) > reorder_depth + 1:  # packets that produced no frame
            self._pending_s.popleft()
        queued_s = self._pending_s.popleft() if self._pending_s else None
        return queued_s if self.is_decoding_order else packet_time_s


def is_stalled(times_s: list[float]) -> bool:
    return all(abs(later - earlier) <= MAX_STALLED_STEP_S for earlier, later in pairwise(times_s))


def _is_clamping_outlier(time_s: float, upcoming_s: list[float], reorder_s: float) -> bool:
    """Return whether a muxer has clamped all of `upcoming_s` to the outlier `time_s`.

    It clamps them to the outlier's DTS, which precedes its PTS in a stream with B-frames.
    """
    return (
        len(upcoming_s) > 1
        and is_stalled(upcoming_s)
        and -MAX_STALLED_STEP_S <= time_s - upcoming_s[0] <= reorder_s
    )


def _is_clock_reset(
    time_s: float, previous_s: Sequence[float], upcoming_s: list[float], interval_s: float
) -> bool:
    """Return whether `time_s` is a backward step that persists and is not frame reordering."""
    latest_s = max(previous_s)
    before_s, after_s = median_low(previous_s), median_low(upcoming_s or [latest_s])
    if time_s >= latest_s - interval_s / 2 or time_s <= after_s - MAX_REORDER_FRAMES * interval_s:
        return False
    lead_s = (len(upcoming_s) + 1) / 2 * interval_s  # of `after_s` over `time_s`, on one clock
    if sum(value > time_s for value in previous_s) > PACKET_HISTORY // 2:
        # Around an outlier, the medians stay about 4 intervals further apart than this.
        margin_s = lead_s + interval_s if len(upcoming_s) >= FRAME_LOOKAHEAD else 0
        if after_s < before_s + margin_s:
            return True
    # A shorter step could be reordering, but reordering never repeats a timestamp.
    is_repeat = bool(upcoming_s) and all(
        any(is_stalled([value, other]) for other in previous_s) for value in (time_s, upcoming_s[0])
    )
    return is_repeat and after_s - lead_s < (time_s + latest_s + interval_s) / 2


def _interpolate_time(latest_s: float, upcoming_s: list[float], interval_s: float) -> float:
    """Return the time after `latest_s` that leaves room for the upcoming frames."""
    steps_s = [
        (value - latest_s) / distance
        for distance, value in enumerate(upcoming_s, 2)
        if value > latest_s
    ]
    return latest_s + min([interval_s, *steps_s])


def _add_lookahead[T](
    items: Iterable[tuple[float | None, T]], count: int
) -> Iterator[tuple[float | None, T, list[float | None]]]:
    """Yield each pair with the timestamps of the next `count`."""
    items = iter(items)
    window = deque(islice(items, count))
    while window:
        window.extend(islice(items, 1))
        time_s, item = window.popleft()
        yield time_s, item, [value for value, _ in window]
