"""Writes a replay's metrics to a file for node_exporter's textfile collector."""

import math
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client import write_to_textfile
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from finwake.pipeline.monitoring.metrics import collect_process_metrics, collect_tracking_metrics
from finwake.pipeline.monitoring.track_registry import TrackRegistry
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.pipeline.runtime.topology import StageFactory
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import FrameResult, Message, RunComplete
from finwake.stages.workers.base import FrameBuffer

WRITE_INTERVAL_S = 2.0  # the scrape interval in deploy/prometheus


class TextfileMetricsExporter(Collector):
    """Wraps the recorder stage, because every frame's result reaches it."""

    def __init__(
        self,
        config: TrackerConfig,
        frame_buffer: FrameBuffer,
        recorder_factory: StageFactory,
        worker_stats: WorkerStats,
        dive_directory: Path,
        output_path: Path,
    ) -> None:
        self._recorder = recorder_factory(config, frame_buffer)
        self._worker_stats, self._dive_directory = worker_stats, dive_directory
        self._output_path, self._last_write_time_s = output_path, -math.inf
        self._registry, self._frame_count = TrackRegistry(), 0

    def handle_message(self, message: Message) -> Iterator[Message]:
        if isinstance(message, FrameResult):
            self._frame_count += 1
            self._registry.apply_result(message)
        for output in self._recorder.handle_message(message):
            is_due = time.monotonic() - self._last_write_time_s >= WRITE_INTERVAL_S
            if is_due or isinstance(output, RunComplete):
                self._last_write_time_s = time.monotonic()
                with suppress(OSError):  # a failed metrics write must not fail the dive
                    write_to_textfile(str(self._output_path), self)
            yield output

    def collect(self) -> Iterator[Metric]:
        yield from collect_process_metrics(self._worker_stats)
        free_bytes = shutil.disk_usage(self._dive_directory).free
        yield from collect_tracking_metrics(self._frame_count, self._registry, True, free_bytes)
