"""Child processes, stop signals and the run directory."""

import gc
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

import cv2

from finwake.pipeline.utils.platform import (
    PROCESS_CONTEXT,
    SHARED_MEMORY_DIRECTORY,
    STOP_SIGNALS,
    block_stop_signals,
    is_owned_by_user,
    lock_file,
    set_process_name,
)

_DIRECTORY_PREFIX, _LOCK_FILE = "finwake-", "lock"


def start_process(name: str, target: Callable[[], object]) -> BaseProcess:
    """Run `target` in a child that ignores stop signals. Portable mode must be able to pickle it.

    A terminal or service manager signals every process, and only the parent should react.
    """
    cv2.setNumThreads(1)  # joins the thread pool, on which a forked child would deadlock
    process = PROCESS_CONTEXT.Process(
        target=_run_child, args=(name, target), name=name, daemon=True
    )
    gc.freeze()  # otherwise a forked child's garbage collector copies every shared page
    with block_stop_signals():
        process.start()
    gc.unfreeze()
    return process


def _run_child(name: str, target: Callable[[], object]) -> None:
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    set_process_name(f"fw-{name}")
    cv2.setNumThreads(1)
    target()


def get_exit_reason(process: BaseProcess) -> str:
    """Return how the process ended, or an empty string if it is running."""
    if (code := process.exitcode) is None:
        return ""
    cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
    return f"the {process.name} stage died ({cause})"


@contextmanager
def catch_stop_signals() -> Iterator[list[int]]:
    """Yield a list to which each received stop signal is appended."""
    received_signals: list[int] = []
    previous_handlers = {
        number: signal.signal(number, lambda number, _: received_signals.append(number))
        for number in STOP_SIGNALS
        if signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield received_signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


@contextmanager
def create_run_directory(required_bytes: int) -> Iterator[Path]:
    """Yield a private temporary directory, in shared memory if that has enough free space."""
    parent = Path(tempfile.gettempdir())
    _remove_stale_run_directories(parent)
    if SHARED_MEMORY_DIRECTORY and SHARED_MEMORY_DIRECTORY.is_dir():
        _remove_stale_run_directories(SHARED_MEMORY_DIRECTORY)
        if shutil.disk_usage(SHARED_MEMORY_DIRECTORY).free > 2 * required_bytes:
            parent = SHARED_MEMORY_DIRECTORY
    with (
        tempfile.TemporaryDirectory(
            prefix=_DIRECTORY_PREFIX, dir=parent, ignore_cleanup_errors=True
        ) as run_directory,
        Path(run_directory, _LOCK_FILE).open("wb", buffering=0) as file,
    ):
        with suppress(OSError):  # without a lock, the directory is never considered stale
            lock_file(file)
            file.write(b"locked")
        yield Path(run_directory)


def _remove_stale_run_directories(parent: Path) -> None:
    """Remove the directories of runs whose processes were all killed."""
    for directory in parent.glob(f"{_DIRECTORY_PREFIX}*"):
        lock_path = directory / _LOCK_FILE
        with suppress(OSError):
            if is_owned_by_user(directory) and lock_path.stat().st_size:
                with lock_path.open("rb") as file:
                    lock_file(file)
                shutil.rmtree(directory)
