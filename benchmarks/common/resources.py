"""Measures the wall time, CPU time and memory of processes."""

import resource
import subprocess
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import click
import psutil

MEMORY_SAMPLE_INTERVAL_S = 0.5


class ResourceUsage(NamedTuple):
    wall_time_s: float
    cpu_time_s: float
    memory_mb: float  # the largest sample

    def format_cells(self) -> list[str]:
        """Return table cells. Memory is blank for a run with fewer than two samples."""
        memory = f"{self.memory_mb:.0f}" if self.wall_time_s > 2 * MEMORY_SAMPLE_INTERVAL_S else ""
        return [f"{self.wall_time_s:.2f}", f"{self.cpu_time_s:.2f}", memory]


USAGE_COLUMNS = ["wall time, s", "CPU time, s", "memory, MB"]


def get_cpu_time_s(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def get_memory_mb(processes: Iterable[psutil.Process]) -> float:
    """Return the proportional set size, in which a shared page counts once."""
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def _get_children_cpu_time_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure_command(*command: object) -> ResourceUsage:
    """Run a command to its exit, and raise ClickException if it fails."""

    def sample_memory(root: psutil.Process) -> None:
        while not exit_event.wait(MEMORY_SAMPLE_INTERVAL_S):
            with suppress(psutil.Error):
                samples_mb.append(get_memory_mb([root, *root.children()]))

    samples_mb, exit_event = [0.0], threading.Event()
    start_cpu_time_s, start_s = _get_children_cpu_time_s(), time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as run:
        threading.Thread(target=sample_memory, args=[psutil.Process(run.pid)], daemon=True).start()
    wall_time_s = time.monotonic() - start_s
    exit_event.set()
    if run.returncode:
        raise click.ClickException(f"{command[0]} exited with status {run.returncode}")
    cpu_time_s = _get_children_cpu_time_s() - start_cpu_time_s
    return ResourceUsage(wall_time_s, cpu_time_s, max(samples_mb))
