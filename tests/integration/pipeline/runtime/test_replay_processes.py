import os
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from cli_runner import FINWAKE_EXECUTABLE, read_csv
from ffmpeg_videos import run_ffmpeg
from live_harness import has_exited, wait_until

STAGES = [
    "capture",
    "enhancement",
    "prediction",
    "evaluation",
    "recognition",
    "learner",
    "recorder",
]


@pytest.fixture(scope="module")
def long_video(reef_video, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.mkv"
    run_ffmpeg("-stream_loop", 200, "-i", reef_video, "-c", "copy", path)
    return path


def count_stored_frames(dive):
    with suppress(sqlite3.Error), closing(open_database(dive)) as connection:
        return connection.execute("SELECT count(*) FROM frames").fetchone()[0]
    return 0


def open_database(dive):
    return sqlite3.connect(f"{(dive / 'dive.sqlite').as_uri()}?mode=ro", uri=True)


class ReplayRun:
    def __init__(self, video, dive):
        command = [FINWAKE_EXECUTABLE, "track", video, "--box", "97,62,74,34", "--out", dive]
        self.dive = dive
        self.process = subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def wait_until_tracking(self):
        wait_until(lambda: count_stored_frames(self.dive) > 10)
        self.children = psutil.Process(self.process.pid).children()
        maps = self.children[0].memory_maps()
        self.run_directory = next(
            Path(mapping.path).parent for mapping in maps if "finwake-" in mapping.path
        )

    def get_process(self, name):
        return next(child for child in self.children if child.name() == f"fw-{name}")

    def wait_for_exit(self):
        errors = self.process.communicate(timeout=60)[1]
        wait_until(lambda: all(map(has_exited, self.children)))
        assert not self.run_directory.exists()
        assert "Traceback" not in errors
        with closing(open_database(self.dive)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            self.row_count = connection.execute("SELECT count(*) FROM boxes").fetchone()[0]
        return errors


@pytest.fixture
def starting_run(long_video, tmp_path):
    replay = ReplayRun(long_video, tmp_path / "dive")
    yield replay
    with suppress(ProcessLookupError):
        os.killpg(replay.process.pid, signal.SIGKILL)


@pytest.fixture
def run(starting_run):
    starting_run.wait_until_tracking()
    return starting_run


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_stop_signal_leaves_intact_dive_and_no_process(run, signal_number):
    assert sorted(child.name() for child in run.children) == sorted(f"fw-{name}" for name in STAGES)
    os.killpg(run.process.pid, signal_number)
    assert "Stopped" in run.wait_for_exit()
    assert run.process.returncode == 130
    assert len(read_csv(run.dive / "tracks.csv")) == run.row_count > 10


@pytest.mark.parametrize("stage", STAGES)
def test_killed_stage_fails_replay_with_its_name(run, stage):
    run.get_process(stage).kill()
    assert run.wait_for_exit() == f"finwake: the {stage} stage died (SIGKILL)\n"
    assert run.process.returncode == 1
    assert len(read_csv(run.dive / "tracks.csv")) == run.row_count > 10


def test_workers_exit_after_supervisor_is_killed(run):
    run.process.kill()
    run.wait_for_exit()
    assert run.row_count > 10
