"""Checks that a long live run leaks no memory or file descriptors, and keeps its latency."""

import time
from typing import NamedTuple

import click
import numpy as np
import psutil

from benchmarks.common.harness import HOST, find_free_port, send_request, start_mosquitto
from benchmarks.common.live_scene import LiveTestHarness
from benchmarks.common.resources import get_cpu_time_s, get_memory_mb
from benchmarks.common.sequences import print_row, print_table
from benchmarks.fault_injection.scenes import FaultTestScene, count_restarts, report_checks

PERIOD_COUNT = 5
SAMPLE_INTERVAL_S = 2.0
MAX_MEMORY_GROWTH = 1.05  # from the second period to the last
MAX_EXTRA_DESCRIPTORS = 4  # some are open only briefly


class Sample(NamedTuple):
    memory_mb: float
    descriptor_count: float
    latency_ms: float
    core_count: float
    track_count: float  # since the start of the run


def _take_sample(harness: LiveTestHarness, run: psutil.Process) -> Sample:
    """Select a fish, scrape the metrics and release the fish, and measure the run meanwhile."""
    processes, start_s = [run, *run.children()], time.monotonic()
    start_cpu_time_s, track_id = get_cpu_time_s(processes), harness.start_track(0)
    time.sleep(SAMPLE_INTERVAL_S)
    send_request(f"{harness.url}metrics", read=lambda response: response.read())
    status = harness.get_status()
    sample = Sample(
        get_memory_mb(processes),
        sum(process.num_fds() for process in processes),
        status["video"]["delay_ms"] or np.inf,
        (get_cpu_time_s(processes) - start_cpu_time_s) / (time.monotonic() - start_s),
        status["found"],
    )
    harness.stop_track(track_id)
    return sample


@click.command("soak")
@click.option("--minutes", default=30.0)
@click.pass_obj
def run_soak_test(scene: FaultTestScene, minutes: float) -> None:
    """Run with discovery, a vehicle, a broker and scrapes, and print each period's medians."""
    harness, port, medians = scene.create_transit_harness(), find_free_port(), []
    print_table(["period", "memory, MB", "descriptors", "latency, ms", "cores", "tracks"], [])
    with start_mosquitto(port), harness.start_live_run("--mqtt", f"{HOST}:{port}") as run:
        harness.start_camera()
        for period in range(1, PERIOD_COUNT + 1):
            samples, end_s = [], time.monotonic() + 60 * minutes / PERIOD_COUNT
            while time.monotonic() < end_s:
                samples.append(_take_sample(harness, run))
            medians.append(Sample(*np.median(samples, axis=0)))
            print_row([period, *medians[-1]])
        status = harness.get_status()
    baseline, last, video = medians[1], medians[-1], status["video"]
    click.echo(f"\nTracking dropped {video['dropped']} of {video['frames']} frames.")
    report_checks(
        {
            "memory is constant": last.memory_mb <= MAX_MEMORY_GROWTH * baseline.memory_mb,
            "the descriptor count is constant": (
                last.descriptor_count <= baseline.descriptor_count + MAX_EXTRA_DESCRIPTORS
            ),
            "latency is constant": last.latency_ms < 1.5 * baseline.latency_ms + 2,
            "new tracks keep starting": last.track_count > baseline.track_count,
            "no stage is restarted": not count_restarts(status),
        }
    )
