"""The supervisor's restart rules, with stages that always fail."""

import json
import subprocess
import sys

import pytest

from finwake.pipeline.runtime import worker_pool
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.stages.core.config import TrackerConfig

SCRIPT = """
import json, math, time
from finwake.pipeline.runtime import messages, topology, watchdog, worker_pool
from finwake.pipeline.runtime.supervisor import supervise_workers
from finwake.pipeline.runtime.processes import create_run_directory
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.stages.core.config import TrackerConfig

class FailingStage:
    def __init__(self, config, frame_buffer):
        pass
    def handle_message(self, message):
        {fault}

topology.LIVE_ROUTES[messages.WorkerRestarted] = ("capture",)  # the only stage here
worker_pool.BACKOFF_DELAYS_S, worker_pool.BACKOFF_RESET_S = (0, 1), math.inf
watchdog.BLOCKED_TIMEOUT_S = watchdog.CPU_TIMEOUT_S = watchdog.HEARTBEAT_TIMEOUT_S = math.inf
watchdog.{rule} = {limit_s}
with create_run_directory(0) as run_directory:
    stages = dict(capture=FailingStage)
    config = TrackerConfig(deterministic=False)
    pool = worker_pool.WorkerPool(stages, config, run_directory, WorkerStats(stages))
    messages = supervise_workers(pool)
    print(json.dumps([next(messages).text for _ in range({count})]))
    messages.close()
"""


def collect_log_texts(fault, count=1, rule="HEARTBEAT_TIMEOUT_S", limit_s=60):
    script = SCRIPT.format(fault=fault, count=count, rule=rule, limit_s=limit_s)
    return json.loads(subprocess.check_output([sys.executable, "-c", script], timeout=120))


def test_worker_restart_delay_increases_after_failure():
    prefix = "The capture stage failed: disk full, and is restarted"
    assert collect_log_texts("raise OSError('disk full')", 3) == [
        f"{prefix}.",
        f"{prefix} in 1 s.",
        f"{prefix} in 60 s.",
    ]


SLEEP, SPIN = "time.sleep(1000)", "while True: pass"


@pytest.mark.parametrize(
    ("fault", "rule"),
    [(SLEEP, "BLOCKED_TIMEOUT_S"), (SPIN, "CPU_TIMEOUT_S"), (SLEEP, "HEARTBEAT_TIMEOUT_S")],
)
def test_stalled_worker_is_restarted(fault, rule):
    assert collect_log_texts(fault, 1, rule, 0.2) == [
        "The capture stage stalled, and is restarted."
    ]


def test_runnable_worker_is_not_considered_blocked():
    fault = "while time.process_time() < 0.9: pass\n        raise OSError('done')"
    assert "done" in collect_log_texts(fault, 1, "BLOCKED_TIMEOUT_S", 0.2)[0]


def test_group_restart_does_not_increase_backoff(tmp_path, monkeypatch):
    stages = dict.fromkeys(worker_pool.RESTART_GROUP)
    pool, delays_s = (
        worker_pool.WorkerPool(
            stages, TrackerConfig(deterministic=False), tmp_path, WorkerStats(stages)
        ),
        [],
    )
    for step in range(30):
        monkeypatch.setattr(
            worker_pool.time, "monotonic", lambda step=step: step * worker_pool.BACKOFF_RESET_S / 2
        )
        delays_s.append(pool.terminate_worker(worker_pool.RESTART_GROUP[step % 3]))
    assert not any(delays_s)
