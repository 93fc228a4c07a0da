"""Stores typed state: in files for a live run's restarts, and in an archive to resume a replay."""

import hashlib
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from msgspec import Struct

from finwake.pipeline.runtime.serialization import deserialize_state, serialize
from finwake.pipeline.utils.files import commit_file, write_atomically
from finwake.stages.video.multi_file import ResumePosition

RESUME_FILE, _TEMPORARY_FILE = "resume.zip", ".resume.zip"
_HEADER_NAME = "capture"
MAX_ARCHIVE_BYTES = 2_000_000_000  # each member is read into memory


class CheckpointFile:
    """One state in the run directory. It is not synced, because it ends with the run."""

    def __init__(self, run_directory: Path, name: str) -> None:
        self._path = run_directory / f"{name}.state"

    def save_state(self, state: object) -> None:
        """Replace the state atomically. On a full disk, the previous state remains."""
        with suppress(OSError), write_atomically(self._path, sync=False) as temporary_path:
            temporary_path.write_bytes(serialize(state))

    def load_state(self, state_type: Any) -> Any:
        """Return the state as `state_type`, or None if none has been saved."""
        with suppress(FileNotFoundError):
            return deserialize_state(self._path.read_bytes(), state_type)
        return None


class CheckpointHeader(Struct, frozen=True):
    input_hash: str
    code_hash: str
    position: ResumePosition


class CheckpointArchive:
    """Every stage's state after one frame of an unfinished dive. The stages append in turn."""

    def __init__(self, dive_directory: Path, input_hash: str) -> None:
        self._path = dive_directory / RESUME_FILE
        self._temporary_path, self._input_hash = dive_directory / _TEMPORARY_FILE, input_hash

    def begin_checkpoint(self, position: ResumePosition) -> None:
        self._temporary_path.unlink(missing_ok=True)
        header = CheckpointHeader(self._input_hash, _compute_code_hash(), position)
        self.add_state(_HEADER_NAME, header)

    def add_state(self, stage: str, state: object) -> None:
        with ZipFile(self._temporary_path, "a") as archive:
            archive.writestr(stage, serialize(state))

    def commit_checkpoint(self) -> None:
        with ZipFile(self._temporary_path, "a") as archive:
            archive.comment = _compute_digest(archive)
        commit_file(self._temporary_path, self._path)

    def delete_checkpoint(self) -> None:
        for path in (self._path, self._temporary_path):
            path.unlink(missing_ok=True)

    def read_state(self, stage: str, state_type: Any) -> Any:
        with ZipFile(self._path) as archive:
            return deserialize_state(archive.read(stage), state_type)

    def read_position(self) -> ResumePosition | None:
        """Return None unless the archive is intact, and from the same inputs and code."""
        if not self._is_intact():
            return None
        header = self.read_state(_HEADER_NAME, CheckpointHeader)
        is_compatible = header.input_hash == self._input_hash
        return (
            header.position if is_compatible and header.code_hash == _compute_code_hash() else None
        )

    def _is_intact(self) -> bool:
        if not self._path.is_file():
            return False
        if (size_bytes := self._path.stat().st_size) > MAX_ARCHIVE_BYTES:
            return False
        with ZipFile(self._path) as archive:
            is_uncompressed = sum(member.file_size for member in archive.infolist()) <= size_bytes
            return is_uncompressed and archive.comment == _compute_digest(archive)


def _compute_digest(archive: ZipFile) -> bytes:
    """A member's CRC detects corruption. This detects a member that was replaced or removed."""
    members = [(member.filename, member.CRC) for member in archive.infolist()]
    return hashlib.sha256(serialize(members)).hexdigest().encode()


@cache
def _compute_code_hash() -> str:
    """One version number covers many commits, and other code would give other rows."""
    directory, digest = Path(str(files("finwake.stages"))), hashlib.sha256()
    for path in sorted([*directory.rglob("*.py"), *directory.rglob("*.onnx")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
