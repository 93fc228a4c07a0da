"""Atomic writes, overwrite checks and JSON files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from errno import ENOSPC
from pathlib import Path

import msgspec

from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.filesystem import read_limited_bytes

MAX_JSON_BYTES = 200_000_000  # about 4 million drawn boxes in corrections.json


def check_overwrite(path: Path, overwrite: bool) -> None:
    """Raise `FinwakeError` if `path` exists, unless it is a file and `overwrite` is true."""
    if path.exists() and not path.is_file():
        kind = "a directory" if path.is_dir() else "a device or a pipe"
        raise FinwakeError(f"{path} is {kind}, and the output must be a file")
    if path.exists() and not overwrite:
        raise FinwakeError(f"{path} exists: choose another --out, or pass --overwrite")


@contextmanager
def write_atomically(path: Path, sync: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block completes.

    `sync` may be false for a file that need not survive a power loss.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".draft-{os.getpid()}{path.suffix}")
    try:
        temporary_path.unlink(
            missing_ok=True
        )  # a symbolic link of this name would redirect the write
        yield temporary_path
        if sync:
            commit_file(temporary_path, path)
        else:
            temporary_path.replace(path)
    except OSError as error:
        if str(error.filename) == str(temporary_path) or (
            error.errno == ENOSPC and not error.filename
        ):
            error.filename = str(path)  # the user does not know the temporary name
        raise
    finally:
        with suppress(OSError):  # unlink fails on a read-only file system
            temporary_path.unlink()


def commit_file(temporary_path: Path, path: Path) -> None:
    """Sync and rename, so that a power loss leaves either the old file or the new one."""
    with temporary_path.open("r+b") as file:  # Windows syncs only a writable file
        os.fsync(file)
    temporary_path.replace(path)


def read_json[Content](path: Path, content_type: type[Content]) -> Content | None:
    """Decode a file, or return None if it is absent. Raise `FinwakeError` if it is invalid."""
    if not path.exists():
        return None
    if not path.is_file():  # reading a named pipe would block
        raise FinwakeError(f"{path} is not a regular file: move it away")
    content = read_limited_bytes(path, MAX_JSON_BYTES)
    try:
        return msgspec.json.decode(content.decode("utf-8-sig"), type=content_type)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FinwakeError(
            f"{path} cannot be read ({error}): repair it, or move it away"
        ) from error
