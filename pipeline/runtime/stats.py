"""Per-stage counters and latency histograms in shared memory."""

import time
from bisect import bisect_left
from collections.abc import Iterable
from multiprocessing.sharedctypes import RawArray

import numpy as np

# The bounds include the frame intervals at 60 and 30 FPS.
LATENCY_BUCKET_BOUNDS_S = tuple(
    bound_ms / 1000 for bound_ms in (1, 2, 5, 10, 17, 25, 33, 50, 67, 100, 250, 500, 1000)
)
LATENCY_BUCKET_COUNT = len(LATENCY_BUCKET_BOUNDS_S) + 1


def get_latency_bucket(latency_s: float) -> int:
    return bisect_left(LATENCY_BUCKET_BOUNDS_S, latency_s)


HEARTBEAT_INTERVAL_S = 0.25  # the maximum for an idle stage
_ROW = np.dtype(
    [
        ("pid", "i8"),  # 0 while there is no process
        ("restarts", "i8"),
        ("jobs", "i8"),
        ("busy_s", "f8"),
        ("durations", "i8", LATENCY_BUCKET_COUNT),  # histogram of job durations
        ("heartbeat_s", "f8"),  # time of the last message or receive timeout
        ("last_job_s", "f8"),  # start time of the last job, or 0
        ("oldest_request_s", "f8"),  # send time of the oldest pending request, or 0
    ]
)


class WorkerStats:
    """Created by the supervisor, and shared with its children. Times are monotonic."""

    def __init__(self, stages: Iterable[str]) -> None:
        self.stages, self.start_time_s = list(stages), time.monotonic()
        self._buffer = RawArray("B", _ROW.itemsize * len(self.stages))

    @property
    def _rows(self) -> np.ndarray:
        return np.frombuffer(memoryview(self._buffer), _ROW)

    def get_row(self, stage: str) -> np.void:
        """Return a writable view of the stage's shared counters."""
        return self._rows[self.stages.index(stage)]

    def get_snapshot(self) -> dict[str, np.void]:
        return dict(zip(self.stages, self._rows.copy(), strict=True))
