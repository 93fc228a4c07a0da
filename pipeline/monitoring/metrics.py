"""The Prometheus metric families that live runs and replays share."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any

import psutil
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from finwake.pipeline.monitoring.track_registry import TrackRegistry
from finwake.pipeline.runtime.stats import LATENCY_BUCKET_BOUNDS_S, WorkerStats

# One sample, no sample, or one sample for each value of a label.
type MetricValues = float | Mapping[str, Any] | None


def collect_process_metrics(worker_stats: WorkerStats) -> Iterator[Metric]:
    """Yield the CPU time, memory and job durations of each stage."""
    snapshot, cpu_times_s, memory_bytes = worker_stats.get_snapshot(), {}, {}
    for stage, row in snapshot.items():
        with suppress(psutil.Error):
            if row["pid"]:
                process = psutil.Process(int(row["pid"]))
                cpu_times_s[stage] = sum(process.cpu_times()[:2])
                memory_bytes[stage] = process.memory_info().rss
    yield create_counter("stage_cpu_seconds", "CPU time of a stage.", cpu_times_s, "stage")
    yield create_gauge(
        "stage_memory_bytes", "Resident memory, including shared pages.", memory_bytes, "stage"
    )
    durations = HistogramMetricFamily(
        "finwake_stage_duration_seconds", "Processing time per job.", labels=["stage"]
    )
    for stage, row in snapshot.items():
        buckets = build_histogram_buckets(row["durations"])
        durations.add_metric([stage], buckets, float(row["busy_s"]))
    yield durations


def collect_tracking_metrics(
    frame_count: int, registry: TrackRegistry, is_tracking: bool, free_bytes: int | None
) -> Iterator[Metric]:
    """Yield the tracking totals. Unless `is_tracking`, the number of fish is unknown, not zero."""
    yield create_counter("frames_tracked", "Frames that were tracked.", frame_count)
    track_counts = registry.count_tracks_by_state() if is_tracking else {}
    yield create_gauge("fish", "Current tracks.", track_counts, "state")
    yield create_counter("events", "Track events and marks.", registry.get_event_totals(), "event")
    yield create_gauge("disk_free_bytes", "Free space on the dive's disk.", free_bytes)


def create_gauge(name: str, description: str, values: MetricValues, label: str = "") -> Metric:
    return _create_family(GaugeMetricFamily, name, description, values, label)


def create_counter(name: str, description: str, values: MetricValues, label: str = "") -> Metric:
    return _create_family(CounterMetricFamily, name, description, values, label)


def build_histogram_buckets(counts: Iterable[int]) -> list[Any]:
    """Convert the count in each latency bucket to cumulative (upper bound, count) pairs."""
    bounds = [*map(str, LATENCY_BUCKET_BOUNDS_S), "+Inf"]
    return list(zip(bounds, accumulate(map(int, counts)), strict=True))


def _create_family(
    family_type: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    description: str,
    values: MetricValues,
    label: str,
) -> Metric:
    family = family_type(f"finwake_{name}", description, labels=[label] if label else [])
    if isinstance(values, Mapping):
        for label_value, value in values.items():
            family.add_metric([label_value], float(value))
    elif values is not None:
        family.add_metric([], float(values))
    return family
