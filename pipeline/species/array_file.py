"""Reads and writes NumPy archives that contain no pickle."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from finwake.pipeline.utils.files import write_atomically
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array

MAX_ARCHIVE_BYTES = 1_000_000_000  # uncompressed; about 500,000 embeddings


def write_arrays(path: Path, **arrays: Any) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path, names: Sequence[str]) -> list[Array]:
    """Return the named arrays, or raise `FinwakeError` with the reason as a clause."""
    if path.exists() and not path.is_file():
        raise FinwakeError("it is not a regular file")
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise FinwakeError(f"it is over the limit of {MAX_ARCHIVE_BYTES // 1_000_000} MB")
            return [
                np.lib.format.read_array(archive.open(f"{name}.npy"), allow_pickle=False)
                for name in names
            ]
    except (BadZipFile, KeyError, ValueError, EOFError, MemoryError, RuntimeError, zlib.error) as e:
        raise FinwakeError("it is damaged, or was not made by Finwake") from e
