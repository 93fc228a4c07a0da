"""The stage processes of a run: failure detection and restart backoff."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

from finwake.pipeline.runtime.processes import get_exit_reason, start_process
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.pipeline.runtime.topology import SUPERVISOR, StageFactory
from finwake.pipeline.runtime.transport import create_transport
from finwake.pipeline.runtime.watchdog import Watchdog
from finwake.pipeline.runtime.worker import run_worker
from finwake.stages.core.config import TrackerConfig

# A frame passes through these in sequence, so they restart together from evaluation's checkpoint.
RESTART_GROUP = ("enhancement", "prediction", "evaluation")
MAX_CHECK_INTERVAL_S = 0.25  # a longer interval means that the supervisor itself was suspended
BACKOFF_RESET_S = 2.0  # of uptime reset the failure count; more penalizes occasional failures
BACKOFF_DELAYS_S = (0.0, 0.0, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0)  # by consecutive failure
MAX_BACKOFF_S = 60.0  # for all later failures
JOIN_TIMEOUT_S = 1.0  # a failing disk can prevent a killed process from exiting


def compute_backoff_s(failure_count: int) -> float:
    if failure_count > len(BACKOFF_DELAYS_S):
        return MAX_BACKOFF_S
    return BACKOFF_DELAYS_S[failure_count - 1]


def get_restart_group(stage: str) -> tuple[str, ...]:
    return RESTART_GROUP if stage in RESTART_GROUP else (stage,)


@dataclass
class _WorkerState:
    process: BaseProcess | None = None
    watchdog: Watchdog | None = None  # live runs only, because a replay has no deadline
    restart_time_s: float = 0.0
    failure_count: int = 0  # consecutive; a restart with its group does not count
    backoff_reset_time_s: float = -math.inf


class WorkerPool:
    def __init__(
        self,
        factories: Mapping[str, StageFactory],
        config: TrackerConfig,
        run_directory: Path,
        worker_stats: WorkerStats,
    ) -> None:
        self.starting_stages = set(factories)
        self.is_live = not config.deterministic
        self.transport = create_transport(run_directory, [*factories, SUPERVISOR])
        self._stats = worker_stats
        self._targets = {
            name: partial(
                run_worker, name, factory, config, run_directory, self.transport, worker_stats
            )
            for name, factory in factories.items()
        }
        self._workers = {name: _WorkerState() for name in factories}
        self._last_check_s = time.monotonic()

    def start_due_workers(self, ignore_backoff: bool = False) -> None:
        for name, worker in self._workers.items():
            if not worker.process and (ignore_backoff or time.monotonic() >= worker.restart_time_s):
                worker.process = start_process(name, self._targets[name])
                worker.watchdog = Watchdog(worker.process.pid or 0) if self.is_live else None

    def is_current(self, stage: str, pid: int) -> bool:
        process = self._workers[stage].process
        return process is not None and process.pid == pid

    def find_failure(self) -> tuple[str, str] | None:
        """Return the name of a stage that has exited or stalled, and the reason."""
        now_s = time.monotonic()
        elapsed_s, self._last_check_s = min(now_s - self._last_check_s, MAX_CHECK_INTERVAL_S), now_s
        for name, worker in self._workers.items():
            if not worker.process:
                continue
            if reason := get_exit_reason(worker.process):
                return name, reason
            heartbeat_s = self._stats.get_row(name)["heartbeat_s"]
            if worker.watchdog and worker.watchdog.has_stalled(heartbeat_s, elapsed_s):
                return name, f"the {name} stage stalled"
        return None

    def terminate_worker(self, stage: str) -> float:
        """Kill a stage's restart group, and return the delay in seconds until its restart."""
        worker, now_s = self._workers[stage], time.monotonic()
        worker.failure_count = 1 + worker.failure_count * (now_s < worker.backoff_reset_time_s)
        delay_s = compute_backoff_s(worker.failure_count)
        worker.backoff_reset_time_s = now_s + delay_s + BACKOFF_RESET_S
        self._stats.get_row(stage)["restarts"] += 1
        for name in get_restart_group(stage):
            self._kill_process(name)
            self._workers[name].restart_time_s = now_s + delay_s
            self.starting_stages.add(name)
        return delay_s

    def close(self) -> None:
        for name in self._workers:
            self._kill_process(name)
        self.transport.close()

    def _kill_process(self, name: str) -> None:
        worker = self._workers[name]
        if worker.process:
            worker.process.kill()
            worker.process.join(JOIN_TIMEOUT_S)
        worker.process, stats = None, self._stats.get_row(name)
        stats["pid"] = stats["heartbeat_s"] = 0
