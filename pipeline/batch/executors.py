"""Runs jobs in local processes or on a Dask cluster."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from finwake.pipeline.batch.job import Job, sort_longest_first
from finwake.pipeline.batch.replay import JobResult, format_error, run_job
from finwake.pipeline.runtime.processes import start_process
from finwake.pipeline.utils.platform import PROCESS_CONTEXT, is_parent_alive
from finwake.stages.core.errors import FinwakeError

MAX_ATTEMPTS = 2  # for a job whose process dies; after two, the video is the likely cause
CONNECT_TIMEOUT_S = 10
FIRST_WORKER_TIMEOUT_S = 120  # an adaptive cluster starts its workers on demand


def run_locally(
    jobs: Sequence[Job], process_count: int, report_progress: Callable[[Job, int], None]
) -> Generator[tuple[Job, JobResult]]:
    """Run each job in its own process, which isolates a crash, and yield it when it ends.

    Closing or interrupting the generator stops the running jobs at a checkpoint.

    Args:
        report_progress: Called periodically with a job and its number of stored frames.
    """
    pending = deque((job, 1) for job in (sort_longest_first(jobs) if process_count > 1 else jobs))
    running: dict[Any, tuple[Job, int, BaseProcess]] = {}  # by connection
    try:
        while pending or running:
            while pending and len(running) < process_count:
                job, attempt = pending.popleft()
                connection, child_connection = PROCESS_CONTEXT.Pipe()
                process = start_process("job", partial(_run_local_job, job, child_connection))
                child_connection.close()
                running[connection] = job, attempt, process
            ready_connections: list[Any] = wait(list(running))
            for connection in ready_connections:
                job, attempt, process = running[connection]
                try:
                    result = connection.recv()
                except EOFError, OSError:
                    result = None
                if isinstance(result, int):
                    report_progress(job, result)
                    continue
                del running[connection]
                connection.close()
                process.join()
                if result is None and attempt < MAX_ATTEMPTS:
                    pending.appendleft((job, attempt + 1))
                else:
                    yield job, result or JobResult(None, f"its process died ({process.exitcode})")
    finally:
        for connection in running:
            with suppress(OSError):
                connection.send("stop")
        for *_, process in running.values():
            process.join()


def _run_local_job(job: Job, connection: Connection) -> None:
    def send_to_parent(value: int | JobResult) -> None:
        with suppress(OSError):  # the parent has exited
            connection.send(value)

    send_to_parent(run_job(job, lambda: not is_parent_alive() or connection.poll(), send_to_parent))


def run_on_cluster(jobs: Sequence[Job], address: str) -> Generator[tuple[Job, JobResult]]:
    """Run jobs on Dask workers that share this machine's paths, and yield each when it ends.

    The scheduler reassigns a lost worker's job. When this client disconnects, for any reason, the
    running jobs stop at a checkpoint.
    """
    if not find_spec("distributed"):
        raise FinwakeError("--scheduler needs Dask: install finwake[cluster]")
    from distributed import Client, as_completed

    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # errors are reported below
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FinwakeError(f"no Dask scheduler responds at {address}") from error
    with client:
        futures = {
            client.submit(_run_cluster_job, job, pure=False): job
            for job in sort_longest_first(jobs)
        }
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_TIMEOUT_S)
        except TimeoutError as error:
            raise FinwakeError(f"the scheduler at {address} has no workers") from error
        for future in as_completed(futures, loop=client.loop):
            try:
                result = future.result()
            except Exception as error:  # the scheduler died, or every worker that tried the job
                result = JobResult(None, format_error(error))
            job = futures.pop(future)
            future.release()
            yield job, result


def _run_cluster_job(job: Job) -> JobResult:
    """Dask cannot interrupt a running task, so the job polls the task's state."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return run_job(job, lambda: task.state == "cancelled")
