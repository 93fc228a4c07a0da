"""An exclusive lock on a dive, across processes and machines."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from finwake.pipeline.utils.platform import lock_file
from finwake.stages.core.errors import FinwakeError

# NFS and SMB propagate a lock only on a file that is open for writing, and never on a directory.
LOCK_FILE = ".lock"


@contextmanager
def lock_dive(directory: Path) -> Iterator[None]:
    """Create and lock `directory`. Raise `FinwakeError` if another run holds the lock."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / LOCK_FILE
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise FinwakeError(f"{path} is not a regular file: delete it")
    is_read_only = path.exists() and not os.access(path, os.W_OK)  # another user's file
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb" if is_read_only else "ab"))
            lock_file(file)
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                raise FileNotFoundError  # the previous holder has just unlinked it
        except BlockingIOError, FileNotFoundError:
            raise FinwakeError(f"{directory} is being tracked or reviewed by another run") from None
        except OSError:  # the file system is read-only, or has no locks
            pass
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
