"""The Prometheus collector of a live run. It runs on each scrape, and costs nothing per frame."""

import time
from collections.abc import Iterator

from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from finwake.pipeline.gateway.health import HealthMonitor
from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.monitoring.metrics import (
    build_histogram_buckets,
    collect_process_metrics,
    collect_tracking_metrics,
    create_counter,
    create_gauge,
)
from finwake.pipeline.monitoring.status import RunStatus
from finwake.pipeline.runtime.stats import WorkerStats


class LiveMetricsCollector(Collector):
    def __init__(self, state: LiveState, monitor: HealthMonitor, worker_stats: WorkerStats) -> None:
        self._state, self._monitor, self._worker_stats = state, monitor, worker_stats

    def collect(self) -> Iterator[Metric]:
        status = self._monitor.get_status()
        yield from self._collect_stage_metrics(status)
        yield from self._collect_age_metrics()
        # Until capture reports, a new gateway's counters are 0, which Prometheus reads as a reset.
        if "video" in self._state.link_errors:
            yield from self._collect_video_metrics()
            yield from self._collect_dive_metrics(status)

    def _collect_stage_metrics(self, status: RunStatus) -> Iterator[Metric]:
        up_flags = {name: stage.up for name, stage in status.stages.items()}
        yield create_gauge("stage_up", "Whether a stage is responding.", up_flags, "stage")
        restarts = {name: stage.restarts for name, stage in status.stages.items()}
        yield create_counter("stage_restarts", "Crashes and stalls of a stage.", restarts, "stage")
        yield from collect_process_metrics(self._worker_stats)
        request_time_s = float(self._worker_stats.get_row("learner")["oldest_request_s"])
        lag_s = time.monotonic() - request_time_s if request_time_s else 0.0
        yield create_gauge("learner_lag_seconds", "Age of the oldest training request.", lag_s)

    def _collect_video_metrics(self) -> Iterator[Metric]:
        capture = self._state.capture_status
        yield HistogramMetricFamily(
            "finwake_frame_delay_seconds",
            "Latency from a frame's last packet to its tracks.",
            buckets=build_histogram_buckets(capture.latency_histogram),
            sum_value=capture.latency_sum_s,
        )
        yield create_counter("frames_received", "Frames from the camera.", capture.frame_count)
        drop_counts = {
            "behind": capture.dropped_frame_count - capture.lost_frame_count,
            "restart": capture.lost_frame_count,
        }
        yield create_counter("frames_dropped", "Frames not tracked.", drop_counts, "reason")
        yield create_counter("packets_received", "Video packets received.", capture.packet_count)
        yield create_counter("packets_lost", "RTP packets lost.", capture.lost_packet_count)

    def _collect_age_metrics(self) -> Iterator[Metric]:
        """Ages replace Unix times, because a vehicle's clock is often set during a dive."""
        stats = self._worker_stats
        update_times_s = {
            "frame": float(stats.get_row("evaluation")["last_job_s"]) or stats.start_time_s,
            "telemetry": self._state.last_telemetry_time_s,
        }
        for name, time_s in update_times_s.items():
            description = f"Time since the last {name}, or since the start."
            yield create_gauge(f"{name}_age_seconds", description, time.monotonic() - time_s)

    def _collect_dive_metrics(self, status: RunStatus) -> Iterator[Metric]:
        yield from collect_tracking_metrics(
            sum(self._state.capture_status.latency_histogram),
            self._state.registry,
            self._monitor.is_tracking(),
            status.recording.free_bytes,
        )
        up_flags = {name: link.up for name, link in status.links.items()}
        yield create_gauge("link_up", "Whether a link is working.", up_flags, "link")
        has_failed = bool(status.recording.error_message)
        yield create_gauge("recording_failed", "Whether video or rows are not saved.", has_failed)
