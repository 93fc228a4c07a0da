"""The frames between capture and evaluation: their latency, and how many were lost."""

import statistics
import time
from collections import deque

from finwake.pipeline.runtime.messages import CaptureStatus
from finwake.pipeline.runtime.stats import get_latency_bucket

LATENCY_WINDOW_FRAMES = 30  # more gives a steadier median that responds later


class InFlightFrames:
    def __init__(self, first_sequence_number: int, previous_status: CaptureStatus) -> None:
        self.next_sequence_number = self._expected_sequence_number = first_sequence_number
        self.lost_frame_count = previous_status.lost_frame_count
        self.latency_histogram = list(previous_status.latency_histogram)
        self.latency_sum_s = previous_status.latency_sum_s
        self._arrival_times_s: dict[int, float] = {}  # by sequence number
        self._recent_latencies_s: deque[float] = deque(maxlen=LATENCY_WINDOW_FRAMES)

    def __len__(self) -> int:
        return len(self._arrival_times_s)

    @property
    def latency_ms(self) -> float | None:
        latencies_s = self._recent_latencies_s
        return round(1000 * statistics.median(latencies_s), 1) if latencies_s else None

    def add_frame(self, arrival_time_s: float) -> None:
        self._arrival_times_s[self.next_sequence_number] = arrival_time_s
        self.next_sequence_number += 1

    def acknowledge_frame(self, sequence_number: int) -> None:
        """Record a frame's result. Earlier frames without a result are lost."""
        self.lost_frame_count += max(sequence_number - self._expected_sequence_number, 0)
        self._expected_sequence_number = max(self._expected_sequence_number, sequence_number + 1)
        if (arrival_time_s := self._arrival_times_s.get(sequence_number)) is not None:
            self._recent_latencies_s.append(latency_s := time.monotonic() - arrival_time_s)
            self.latency_histogram[get_latency_bucket(latency_s)] += 1
            self.latency_sum_s += latency_s
        self._arrival_times_s = {
            number: time_s
            for number, time_s in self._arrival_times_s.items()
            if number > sequence_number
        }

    def discard_frames(self) -> None:
        self._arrival_times_s.clear()
