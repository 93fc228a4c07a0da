"""Distinguishes a stalled stage from one that is waiting for a busy CPU or a slow disk."""

from contextlib import suppress

import psutil

from finwake.pipeline.runtime.stats import HEARTBEAT_INTERVAL_S
from finwake.pipeline.utils.platform import is_runnable

# Limits on the time without a heartbeat. Stronger evidence of a stall has a shorter limit.
BLOCKED_TIMEOUT_S = 1.0  # with no runnable thread: suspended or deadlocked
CPU_TIMEOUT_S = 2.5  # of CPU time; the slowest job on a small computer takes less
HEARTBEAT_TIMEOUT_S = 15.0  # for any cause
STARTUP_TIMEOUT_S = 300.0  # replaces the last two while a process imports and loads its models


class Watchdog:
    """Monitors one process."""

    _previous_cpu_time_s: float | None

    def __init__(self, pid: int) -> None:
        self._pid, self._heartbeat_s = pid, 0.0
        self._reset_timers()

    def has_stalled(self, heartbeat_s: float, elapsed_s: float) -> bool:
        """`heartbeat_s` is 0 until the stage has started. `elapsed_s` is since the last call."""
        if heartbeat_s != self._heartbeat_s:
            self._heartbeat_s = heartbeat_s
            self._reset_timers()
            return False
        self._heartbeat_age_s += elapsed_s
        if self._heartbeat_age_s > 1.5 * HEARTBEAT_INTERVAL_S:
            with suppress(psutil.Error):  # the process or one of its threads has just exited
                self._sample_process(psutil.Process(self._pid), elapsed_s)
        if self._blocked_s > BLOCKED_TIMEOUT_S:
            return True
        if not heartbeat_s:
            return self._heartbeat_age_s > STARTUP_TIMEOUT_S
        return self._busy_s > CPU_TIMEOUT_S or self._heartbeat_age_s > HEARTBEAT_TIMEOUT_S

    def _sample_process(self, process: psutil.Process, elapsed_s: float) -> None:
        cpu_time_s = sum(process.cpu_times()[:2])
        if self._previous_cpu_time_s is not None:
            self._busy_s += cpu_time_s - self._previous_cpu_time_s
        self._previous_cpu_time_s = cpu_time_s
        if not is_runnable(process):
            self._blocked_s += elapsed_s

    def _reset_timers(self) -> None:
        self._heartbeat_age_s = self._blocked_s = self._busy_s = 0.0
        self._previous_cpu_time_s = None
