import asyncio
import shutil
import threading

from frame_results import create_live_state

from finwake.pipeline.gateway import health
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.stages.core.config import TrackerConfig


def test_recording_error_is_logged_while_a_disk_call_blocks(tmp_path, monkeypatch):
    unblocked, usage = threading.Event(), shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: unblocked.wait() and usage)
    monkeypatch.setattr(health, "CHECK_INTERVAL_S", 0.01)
    monkeypatch.setattr(health, "RECORDER_TIMEOUT_S", 0)

    async def get_first_log_event():
        messages = asyncio.Queue()
        state = create_live_state(tmp_path, messages.put_nowait)
        monitor = health.HealthMonitor(state, TrackerConfig(), tmp_path, WorkerStats(["capture"]))
        task = asyncio.create_task(monitor.run_checks())
        try:
            return await asyncio.wait_for(messages.get(), 30)
        finally:
            unblocked.set()
            task.cancel()

    event = asyncio.run(get_first_log_event())
    assert (event.subject, event.event) == ("recording", "down")
