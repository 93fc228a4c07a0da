"""Starts a run, restarts its failed stages, and stops it."""

import math
import time
from collections.abc import Generator
from contextlib import ExitStack

from finwake.pipeline.runtime.message_bus import MessageBus
from finwake.pipeline.runtime.messages import LogEvent, WorkerFailed, WorkerRestarted
from finwake.pipeline.runtime.processes import catch_stop_signals
from finwake.pipeline.runtime.topology import SUPERVISOR
from finwake.pipeline.runtime.worker_pool import WorkerPool, get_restart_group
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.messages import (
    FrameCommitted,
    Message,
    RunComplete,
    StageReady,
    StartRun,
    StopRun,
)

POLL_INTERVAL_S = 0.05  # less detects a failure sooner, and costs CPU time
REPLAY_TIMEOUT_S = 60.0  # without a committed frame; far above the slowest frame under load
STOP_TIMEOUT_S = 5.0  # for the frames in flight to finish


def supervise_workers(pool: WorkerPool, deadline_s: float = math.inf) -> Generator[Message]:
    """Yield the messages for the supervisor, ending with `RunComplete`.

    Args:
        pool: The workers, which are all killed on exit.
        deadline_s: A monotonic time at which the run stops, as it does on a stop signal.

    Raises:
        FinwakeError: A stage failed in a replay, or while a live run was starting or stopping. At
            any other time the stage is restarted.
        KeyboardInterrupt: A replay was stopped before its first frame.
    """
    with ExitStack() as cleanup:
        stop_signals = cleanup.enter_context(catch_stop_signals())
        cleanup.callback(pool.close)
        pool.start_due_workers()
        # After forking, because ZeroMQ starts threads.
        bus = MessageBus(pool.transport, SUPERVISOR, POLL_INTERVAL_S, pool.is_live)
        cleanup.callback(bus.close)
        has_started = is_stopping = False
        timeout_s = math.inf  # capture may seek for a long time before a resumed replay starts
        idle_poll_count = 0  # not a duration, so that a suspended run does not time out
        while True:
            should_stop = bool(stop_signals) or time.monotonic() >= deadline_s
            if should_stop and not (has_started or pool.is_live):
                raise KeyboardInterrupt
            pool.start_due_workers(ignore_backoff=should_stop)
            if should_stop and not is_stopping and not pool.starting_stages:
                bus.send_message(StopRun())
                is_stopping, timeout_s, idle_poll_count = True, STOP_TIMEOUT_S, 0
            message = bus.receive_message()
            idle_poll_count += message is None
            if isinstance(message, FrameCommitted):
                idle_poll_count = 0
            if idle_poll_count * POLL_INTERVAL_S > timeout_s:
                raise FinwakeError(f"the stages stalled: no frame was stored for {timeout_s:g} s")
            failure = pool.find_failure()
            match message:
                case WorkerFailed():
                    if pool.is_current(message.stage, message.pid):
                        failure = message.stage, message.reason
                case StageReady() if message.stage in pool.starting_stages:
                    pool.starting_stages.remove(message.stage)
                    group = get_restart_group(message.stage)
                    if has_started and pool.starting_stages.isdisjoint(group):
                        bus.send_message(WorkerRestarted(group[-1]))
                    elif not pool.starting_stages:
                        bus.send_message(StartRun())
                        has_started, idle_poll_count = True, 0
                        timeout_s = math.inf if pool.is_live else REPLAY_TIMEOUT_S
                case Message():
                    yield message
                    if isinstance(message, RunComplete):
                        return
            if failure:
                stage, reason = failure
                is_blocking_stop = is_stopping or (should_stop and stage in pool.starting_stages)
                if not (pool.is_live and has_started) or is_blocking_stop:
                    raise FinwakeError(reason)
                yield _restart_worker(pool, stage, reason)


def _restart_worker(pool: WorkerPool, stage: str, reason: str) -> LogEvent:
    delay_s = pool.terminate_worker(stage)
    pool.start_due_workers()
    text = f"{reason}, and is restarted" + f" in {delay_s:g} s" * (delay_s >= 1)
    return LogEvent(f"{text[0].upper()}{text[1:]}.", "restart", stage, "error")
