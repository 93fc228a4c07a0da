"""Everything that differs between Linux, macOS and Windows.

Linux forks its workers and connects them by Unix sockets. The other systems use portable mode:
spawned workers and loopback TCP. `FINWAKE_PORTABLE=1` selects that mode on Linux, to test it.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

IS_PORTABLE_MODE = sys.platform != "linux" or os.environ.get("FINWAKE_PORTABLE") == "1"
PROCESS_CONTEXT: Any = multiprocessing.get_context("spawn" if IS_PORTABLE_MODE else "fork")
SHARED_MEMORY_DIRECTORY = None if IS_PORTABLE_MODE else Path("/dev/shm")
STOP_SIGNALS = [
    signal.Signals[name]
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]
NICENESS = 5  # a higher value starves a stage under load


def lock_file(file: IO[bytes]) -> None:
    """Lock `file` exclusively until it is closed.

    Raises:
        BlockingIOError: Another process holds the lock.
        OSError: The file system does not support locks.
    """
    if sys.platform == "win32":
        try:
            file.seek(0)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError(*error.args) from error
    else:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def is_owned_by_user(path: Path) -> bool:
    """Always true on Windows, where each user has a separate temporary directory."""
    return sys.platform == "win32" or path.lstat().st_uid == os.getuid()


def is_parent_alive() -> bool:
    parent = multiprocessing.parent_process()
    assert parent
    # Forked siblings inherit the pipe that `is_alive` polls, and would keep it open.
    return parent.is_alive() if IS_PORTABLE_MODE else os.getppid() == parent.pid


def is_runnable(process: psutil.Process) -> bool:
    """Return whether a thread is running, or waiting for a CPU or a disk.

    Only Linux reports thread states. Elsewhere this is true unless the process is suspended.
    """
    if IS_PORTABLE_MODE:
        return process.status() != psutil.STATUS_STOPPED
    runnable_states = psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP
    return any(
        psutil.Process(thread.id).status() in runnable_states for thread in process.threads()
    )


def lower_priority(is_batch: bool) -> None:
    if sys.platform == "win32":
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        return
    os.nice(NICENESS)
    # SCHED_BATCH does not preempt on wakeup, so a stage handles several frames per context switch.
    if is_batch and sys.platform == "linux":
        with suppress(OSError):  # a sandbox may deny it
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def set_process_name(name: str) -> None:
    """Set the name that `ps` and `top` show, on Linux."""
    with suppress(OSError):
        Path("/proc/self/comm").write_text(name)


@contextmanager
def block_stop_signals() -> Iterator[None]:
    """Defer stop signals. A child process that starts meanwhile inherits the mask."""
    if sys.platform == "win32":
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
