"""A self-pipe by which a stage's background threads wake its poll loop."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from finwake.stages.core.messages import Message


class WakeupEvent(Message, frozen=True):
    """The wakeup pipe was notified, or the poll timed out. It never leaves the process."""


class WakeupPipe:
    """A stage with a `wakeup_pipe` attribute receives `WakeupEvent` messages."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        self._thread_error: Exception | None = None

    def fileno(self) -> int:
        return self._reader.fileno()

    def notify_reader(self) -> None:
        with suppress(BlockingIOError):  # a notification is already pending
            self._writer.send(b"!")

    def drain_pipe(self) -> None:
        """Consume pending notifications, and raise the exception of a failed thread."""
        self._reader.recv(4096)
        if self._thread_error:
            raise self._thread_error

    def start_thread(self, target: Callable[[], object]) -> None:
        """Start a daemon thread. An exception in it fails the stage."""

        def run_target() -> None:
            try:
                target()
            except Exception as error:
                self._thread_error = error
                self.notify_reader()

        threading.Thread(target=run_target, daemon=True).start()
