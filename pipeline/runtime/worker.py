"""The main loop of a stage process: receive, handle, send."""

import os
import shutil
import sqlite3
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

import zmq

from finwake.pipeline.runtime.message_bus import MessageBus
from finwake.pipeline.runtime.messages import WorkerFailed
from finwake.pipeline.runtime.ring_buffer import (
    RING_BUFFER_FILE,
    FrameOverwrittenError,
    SharedMemoryRingBuffer,
)
from finwake.pipeline.runtime.stats import HEARTBEAT_INTERVAL_S, WorkerStats, get_latency_bucket
from finwake.pipeline.runtime.topology import CONFLATED_MESSAGES, JOB_MESSAGES, StageFactory
from finwake.pipeline.runtime.transport import Transport
from finwake.pipeline.runtime.wakeup import WakeupEvent, WakeupPipe
from finwake.pipeline.utils.platform import is_parent_alive, lower_priority
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.messages import Message, StageReady

# Stages off the critical path. In a replay, these can run ahead of evaluation or behind it.
LOW_PRIORITY_LIVE_STAGES = ("recognition", "learner")
LOW_PRIORITY_REPLAY_STAGES = ("capture", "enhancement", "recorder")
MAX_MESSAGES_PER_WAKEUP = 256  # so that a flood of messages cannot starve the video


def run_worker(
    name: str,
    create_stage: StageFactory,
    config: TrackerConfig,
    run_directory: Path,
    transport: Transport,
    worker_stats: WorkerStats,
) -> None:
    """Run a stage until the supervisor kills it or exits."""
    is_live = not config.deterministic
    if name in (LOW_PRIORITY_LIVE_STAGES if is_live else LOW_PRIORITY_REPLAY_STAGES):
        lower_priority(is_batch=not is_live)
    bus = MessageBus(transport, name, HEARTBEAT_INTERVAL_S, is_live)
    stats = worker_stats.get_row(name)
    stats["pid"] = os.getpid()
    try:
        stage = create_stage(config, SharedMemoryRingBuffer(run_directory / RING_BUFFER_FILE))
        bus.send_message(StageReady(name))
        histogram, job_duration_s = stats["durations"], 0.0
        for message in _iter_messages(bus, getattr(stage, "wakeup_pipe", None)):
            if not is_parent_alive():
                break
            stats["heartbeat_s"] = start_s = time.monotonic()
            if message is None:
                continue
            try:
                for output in stage.handle_message(message):
                    bus.send_message(output)
            except FrameOverwrittenError:
                # In a live run, a newer request replaces one whose frame has expired.
                if not (is_live and isinstance(message, CONFLATED_MESSAGES)):
                    raise
            job_duration_s += time.monotonic() - start_s
            if isinstance(message, JOB_MESSAGES):
                stats["jobs"] += 1
                stats["last_job_s"] = start_s
                stats["busy_s"] += job_duration_s
                histogram[get_latency_bucket(job_duration_s)] += 1
                job_duration_s = 0.0
    except Exception as error:
        if not isinstance(error, FinwakeError | OSError | sqlite3.OperationalError):  # a bug
            traceback.print_exc()
        is_input_error = isinstance(error, FinwakeError) and not is_live
        reason = str(error) if is_input_error else f"the {name} stage failed: {error}"
        bus.send_message(WorkerFailed(name, os.getpid(), reason))
    while is_parent_alive():
        time.sleep(HEARTBEAT_INTERVAL_S)
    shutil.rmtree(run_directory, ignore_errors=True)


def _iter_messages(bus: MessageBus, wakeup_pipe: WakeupPipe | None) -> Iterator[Message | None]:
    """Yield None after a receive timeout, so that an idle stage updates its heartbeat."""
    if not wakeup_pipe:
        while True:
            yield from bus.receive_conflated()
    poller = zmq.Poller()
    for source in (bus.inbox, wakeup_pipe.fileno()):
        poller.register(source, zmq.POLLIN)
    while True:
        ready = dict(poller.poll(round(1000 * HEARTBEAT_INTERVAL_S)))
        # Drain the inbox. Telemetry can arrive faster than a slow computer decodes frames, so one
        # message per wakeup would leave commands behind a growing queue.
        for _ in range(MAX_MESSAGES_PER_WAKEUP):
            if not bus.inbox.poll(0):
                break
            yield from bus.receive_conflated()
        if wakeup_pipe.fileno() in ready:
            wakeup_pipe.drain_pipe()
        if wakeup_pipe.fileno() in ready or not ready:
            yield WakeupEvent()
