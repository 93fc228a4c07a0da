import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline.batch.job import create_job
from finwake.pipeline.batch.replay import run_job
from finwake.pipeline.storage.connection import is_on_network_filesystem
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.lock import lock_dive
from finwake.pipeline.telemetry.catalog import LogCatalog
from finwake.pipeline.telemetry.types import LogParseOptions
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError

READER_SCRIPT = """
import os, pathlib, sys
import urllib.request  # Path.as_uri needs it, and the other user may be unable to read it
from finwake.pipeline.storage.database import DiveDatabase
if not os.getuid():  # no directory is read-only to root
    os.setuid(65534)
print(DiveDatabase(pathlib.Path(sys.argv[1])).count_frames())
"""
LOCKER_SCRIPT = """
import os, pathlib, sys
import urllib.request  # Path.as_uri needs it, and the other user may be unable to read it
from finwake.pipeline.storage.lock import lock_dive
if not os.getuid():
    os.setuid(65534)
with lock_dive(pathlib.Path(sys.argv[1])):
    pass
"""


@pytest.fixture
def network_directory(tmp_path, monkeypatch):
    filesystem_types = {"/": "ext4", str(tmp_path.resolve() / "share"): "nfs4"}
    mounts = [
        SimpleNamespace(mountpoint=mount_point, fstype=filesystem_type)
        for mount_point, filesystem_type in filesystem_types.items()
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda _: mounts)
    monkeypatch.setattr("sqlite3.connect", partial(sqlite3.connect, timeout=0))
    return tmp_path / "share"


def test_network_writer_uses_no_shared_memory_and_excludes_readers(network_directory):
    assert is_on_network_filesystem(network_directory / "dive") and not is_on_network_filesystem(
        network_directory.with_name("shared")
    )
    dive = write_dive(network_directory / "dive", {1: create_linear_path(100 + 100j)}, 1)
    with DiveDatabase(dive, writable=True) as database:
        database.add_marker(0, 0, "cod")
        database.commit()
        assert sorted(item.name for item in dive.iterdir()) == ["dive.sqlite", "dive.sqlite-wal"]
        with pytest.raises(FinwakeError, match="is locked by a run"):
            DiveDatabase(dive)
    with DiveDatabase(dive) as database:
        assert database.get_markers() == [(0, 0, "cod")]


def test_network_dive_is_tracked_again_in_place(network_directory, reef_video):
    dive = write_dive(network_directory / "dive", {}, 1, video=reef_video, discover=False)
    job = create_job(
        [dive], [], TrackerConfig(seed=1), dive, True, LogCatalog([], LogParseOptions())
    )
    assert run_job(job).action == "tracked"


def test_wal_database_opens_from_a_read_only_directory():
    with tempfile.TemporaryDirectory() as directory:
        dive = write_dive(Path(directory), {}, 1)
        with closing(sqlite3.connect(dive / "dive.sqlite")) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
        (dive / "dive.sqlite").chmod(0o444)
        dive.chmod(0o555)
        output = subprocess.check_output([sys.executable, "-c", READER_SCRIPT, dive], text=True)
        assert output == "25\n"


def test_lock_excludes_a_second_run_and_is_removed(tmp_path):
    with lock_dive(tmp_path):
        for _ in range(2):  # a run that is refused takes nothing away
            with pytest.raises(FinwakeError, match="another run"), lock_dive(tmp_path):
                pass
    assert not list(tmp_path.iterdir())


def test_read_only_lock_file_excludes_another_user():
    with tempfile.TemporaryDirectory() as directory, lock_dive(dive := Path(directory)):
        dive.chmod(0o777)
        (dive / ".lock").chmod(0o444)
        other = subprocess.run([sys.executable, "-c", LOCKER_SCRIPT, dive], capture_output=True)
        assert b"another run" in other.stderr and (dive / ".lock").exists()
