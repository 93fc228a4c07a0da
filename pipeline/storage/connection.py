"""Creates and opens a dive's SQLite file."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self

from finwake.pipeline.storage.integrity import find_corruption, format_database_error
from finwake.pipeline.storage.schema import (
    APPLICATION_ID,
    FORMAT_1_TABLES,
    FORMAT_VERSION,
    SCHEMA,
    open_empty_database,
)
from finwake.pipeline.utils.files import write_atomically
from finwake.stages.core.errors import FinwakeError

# File systems that other machines write too, or that cannot map a file into memory.
_NETWORK_FILESYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "afp",
    "9p",
    "vboxsf",
    "virtiofs",
    "ceph",
    "lustre",
    "gpfs",
    "beegfs",
)
_SUFFIXES = ("", "-wal", "-shm", "-journal")
_verified_file_states: set[tuple[int, ...]] = set()


def is_on_network_filesystem(path: Path) -> bool:
    import psutil  # slow to import, and only a writer needs it

    path = path.resolve()
    mounts = [m for m in psutil.disk_partitions(True) if path.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype.startswith((*_NETWORK_FILESYSTEMS, "fuse."))


def is_immutable(path: Path) -> bool:
    """Return whether a database has no journal and is in a read-only directory."""
    has_log = any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-journal"))
    return not has_log and not os.access(path.parent, os.W_OK)


class DiveConnection:
    """A connection that, as a context manager, translates database errors to `FinwakeError`.

    Args:
        path: The SQLite file.
        writable: Whether to open it for writing, which migrates an earlier format.
        check_integrity: Whether a reader first checks every row, which takes seconds for ten hours.
    """

    def __init__(self, path: Path, writable: bool, check_integrity: bool) -> None:
        # No trial open(): closing any descriptor of the file would drop SQLite's locks on it.
        if not os.access(path, os.R_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        self._path, self._writable = path, writable
        if writable and path.is_symlink():
            _replace_link_with_copy(path)
        # On a read-only file system, a database in WAL mode opens only as immutable.
        mode = "rw" if writable else f"ro&immutable={is_immutable(path):d}"
        self._db = sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True)
        try:
            # WAL needs shared memory, which network file systems lack. An exclusive writer needs
            # none, and readers are refused until it closes.
            if writable and is_on_network_filesystem(path):
                self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._format_version = self._check_format()
            if check_integrity and not writable:
                self._check_integrity()
            if writable:  # readers never block the recorder, and a crash loses only the last commit
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            if self._format_version == 1:
                self._add_missing_tables()
        except BaseException as error:
            self._db.close()
            self._translate_error(error)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()
        self._translate_error(error)

    def close(self) -> None:
        if self._writable:
            self.commit()
            # Without a WAL file, the database is one file, which opens on a read-only disk.
            with suppress(sqlite3.OperationalError):  # a reader is open, so the WAL stays
                self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
        self._db.close()

    def commit(self) -> None:
        self._db.commit()

    def execute_query(self, query: str, *values: object) -> sqlite3.Cursor:
        """Run SQL. Only this package, tests and benchmarks call it."""
        return self._db.execute(query, values)

    def _check_json_values(self) -> None:
        """Decode the values that SQL cannot check, which raises if one is corrupt."""

    def _check_format(self) -> int:
        query = "SELECT * FROM pragma_application_id, pragma_user_version"
        application_id, version = self._db.execute(query).fetchone()
        if application_id != APPLICATION_ID:
            raise FinwakeError(f"{self._path} is damaged, or was not made by Finwake")
        if version > FORMAT_VERSION:
            raise FinwakeError(f"{self._path} is in format {version}: upgrade Finwake to open it")
        return version

    def _add_missing_tables(self) -> None:
        """Add the tables that format 1 lacks: to the file for a writer, in memory for a reader."""
        with open_empty_database() as empty:
            if not self._writable:  # SQLite resolves a name in an attached database last
                self._db.execute("ATTACH ':memory:' AS empty")
                self._db.deserialize(empty.serialize(), name="empty")
                return
            query = "SELECT tbl_name, sql FROM sqlite_master WHERE sql NOT NULL"
            statements = [sql for name, sql in empty.execute(query) if name not in FORMAT_1_TABLES]
        self._db.executescript(
            f"BEGIN; {'; '.join(statements)}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
        )

    def _check_integrity(self) -> None:
        """One command opens a dive several times, so an unchanged file is checked only once."""
        file_status = self._path.stat()
        if (
            state := (
                file_status.st_dev,
                file_status.st_ino,
                file_status.st_size,
                file_status.st_ctime_ns,
            )
        ) in _verified_file_states:
            return
        if message := find_corruption(self._db, self._format_version):
            raise sqlite3.DatabaseError(message)
        self._check_json_values()
        _verified_file_states.add(state)

    def _translate_error(self, error: BaseException | None) -> None:
        if message := format_database_error(error):
            raise FinwakeError(f"{self._path} {message}") from error


def _replace_link_with_copy(path: Path) -> None:
    """SQLite would write through a symbolic link, to a file outside the dive."""
    with (
        DiveConnection(path, writable=False, check_integrity=False) as source,
        write_atomically(path) as temporary_path,
        closing(sqlite3.connect(temporary_path)) as copy,
    ):
        source._db.backup(copy)


@contextmanager
def create_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection to empty tables, which atomically replace any database at `path`."""
    for suffix in _SUFFIXES:
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    with (
        write_atomically(path) as temporary_path,
        closing(sqlite3.connect(temporary_path)) as connection,
        connection,
    ):
        connection.executescript(
            f"BEGIN; PRAGMA application_id = {APPLICATION_ID};"
            f" PRAGMA user_version = {FORMAT_VERSION}; {SCHEMA}"
        )
        yield connection


def quarantine_database(path: Path) -> None:
    """Rename a corrupt database and its journals to the first free `damaged-N.sqlite`."""
    candidates = (path.with_name(f"damaged-{number}.sqlite") for number in count(1))
    quarantine_path = next(candidate for candidate in candidates if not candidate.exists())
    for suffix in _SUFFIXES:
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{quarantine_path}{suffix}")
