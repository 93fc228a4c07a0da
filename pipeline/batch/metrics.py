"""The metrics of a batch, in a file for node_exporter's textfile collector."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client import write_to_textfile
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from finwake.pipeline.batch.job import Job
from finwake.pipeline.batch.replay import JobResult
from finwake.pipeline.monitoring.metrics import create_counter, create_gauge
from finwake.pipeline.monitoring.textfile_exporter import WRITE_INTERVAL_S

RECORDING_STATES = ("pending", "tracked", "joined", "unchanged", "failed")


class BatchMetrics(Collector):
    def __init__(
        self, path: Path, output_directory: Path, job_count: int, failure_count: int
    ) -> None:
        self._path, self._output_directory = path, output_directory
        self._recording_counts = Counter(pending=job_count, failed=failure_count)
        self._frame_counts: dict[Path, int] = {}
        self._write_file()

    def update_progress(self, job: Job, frame_count: int) -> None:
        previous_count = self._frame_counts.get(job.dive_directory, 0)  # a retry can start lower
        self._frame_counts[job.dive_directory] = max(frame_count, previous_count)
        if time.monotonic() - self._last_write_s >= WRITE_INTERVAL_S:
            self._write_file()

    def complete_job(self, job: Job, result: JobResult) -> None:
        self.update_progress(job, result.frame_count)
        self._recording_counts.update({"pending": -1, result.action or "failed": 1})
        self._write_file()

    def _write_file(self) -> None:
        self._last_write_s = time.monotonic()
        with suppress(OSError):  # a missed sample must not end the batch
            write_to_textfile(str(self._path), self)

    def collect(self) -> Iterator[Metric]:
        counts = {state: self._recording_counts[state] for state in RECORDING_STATES}
        yield create_gauge("batch_recordings", "Recordings in the batch.", counts, "state")
        frame_count = sum(self._frame_counts.values())
        yield create_counter("frames_tracked", "Frames that were tracked.", frame_count)
        with suppress(FileNotFoundError):  # until the first job creates the directory
            free_bytes = shutil.disk_usage(self._output_directory).free
            yield create_gauge("disk_free_bytes", "Free space for the dives.", free_bytes)
