import os
import signal
import sqlite3
from contextlib import closing
from functools import partial
from zipfile import ZipFile

import pytest

from finwake.pipeline.batch import resume
from finwake.pipeline.batch.job import create_job
from finwake.pipeline.batch.replay import build_dive, run_job
from finwake.pipeline.runtime.checkpoint import RESUME_FILE
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.telemetry.catalog import LogCatalog
from finwake.pipeline.telemetry.types import LogParseOptions
from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.types import StartTrackCommand
from finwake.stages.tracking.single_object.registry import TRACKERS
from finwake.stages.video.writer import write_video
from finwake.stages.workers.commands import ScheduledCommand

FRAME_COUNT = 30
PATHS = [lambda t: (55 + 40 * t, 35), lambda t: (200 - 50 * t, 75), lambda t: (60 + 60 * t, 115)]


@pytest.fixture(scope="module")
def create_test_job(tmp_path_factory):
    """One fish is boxed in the first frame, one is boxed later, and one is left to the detector."""
    fish_list = [SimulatedFish(path, 50, seed) for seed, path in enumerate(PATHS, 1)]
    scene = Scene(fish_list, size=(256, 144), duration_s=FRAME_COUNT / 30)
    write_video(video := tmp_path_factory.mktemp("clip") / "a.mp4", scene, scene.fps)
    commands = [
        ScheduledCommand(StartTrackCommand(scene.get_ground_truth(0)[0].box)),
        ScheduledCommand(StartTrackCommand(scene.get_ground_truth(21)[1].box, "cod"), time_s=0.7),
    ]

    def create_test_job(dive, **options):
        return create_job(
            [video],
            commands,
            TrackerConfig(**options),
            dive,
            False,
            LogCatalog([], LogParseOptions()),
        )

    return create_test_job


def read_tables(dive):
    with closing(sqlite3.connect(dive / "dive.sqlite")) as connection:
        tables = ("frames", "boxes", "orders", "species", "tracks")
        return [connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


def get_resumed_from(dive):
    with DiveDatabase(dive) as database:
        return database.get_metadata().resumed_from


def call_before_storing(patch, frame, action):
    def append_frame(database, result, original=DiveDatabase.append_frame):
        if result.frame.index == frame:
            action(database)
        original(database, result)

    patch.setattr(DiveDatabase, "append_frame", append_frame)


def simulate_crash(database):
    database.close()
    raise OSError("power failure")


@pytest.mark.parametrize("method", TRACKERS)
def test_repeatedly_stopped_replay_matches_uninterrupted_replay(
    create_test_job, tmp_path, monkeypatch, method
):
    create_test_job = partial(create_test_job, method=method, discover=method == "ensemble")
    run_job(create_test_job(tmp_path / "whole"))
    monkeypatch.setattr("finwake.pipeline.storage.recorder.COMMIT_INTERVAL_S", 0)
    starts = []
    for frame in (0, 4, 20, 22, None):
        stops = []
        with monkeypatch.context() as patch:
            call_before_storing(patch, frame, stops.append)
            assert run_job(create_test_job(tmp_path / "broken"), stops.__len__).action == "tracked"
        starts.append(get_resumed_from(tmp_path / "broken"))
    assert starts == [0, 2, 6, 22, 24]
    assert read_tables(tmp_path / "broken") == read_tables(tmp_path / "whole")
    assert not (tmp_path / "broken" / RESUME_FILE).exists()


def test_stage_processes_resume_after_signal_and_crash(create_test_job, tmp_path, monkeypatch):
    monkeypatch.setattr("finwake.pipeline.runtime.ring_buffer.MAX_FRAMES_IN_FLIGHT", 4)
    run_job(create_test_job(tmp_path / "whole", discover=True))
    job = create_test_job(dive := tmp_path / "broken", discover=True)
    with monkeypatch.context() as patch:
        patch.setattr(resume, "CHECKPOINT_INTERVAL_S", 0)
        call_before_storing(patch, 5, simulate_crash)
        with pytest.raises(ValueError, match="power failure"):
            build_dive(job)
    with monkeypatch.context() as patch:  # with rows stored past the saved state
        call_before_storing(patch, 28, simulate_crash)
        with pytest.raises(ValueError, match="power failure"):
            build_dive(job)
    assert (get_resumed_from(dive), len(read_tables(dive)[0])) == (4, 28)
    assert any(
        frame < 4 and track_id > 1 for frame, track_id, *_ in read_tables(dive)[1]
    )  # backfilled
    with monkeypatch.context() as patch:
        call_before_storing(patch, 6, lambda _: os.kill(os.getppid(), signal.SIGTERM))
        build_dive(job)
    if (stopped_at := len(read_tables(dive)[0])) < FRAME_COUNT:  # a busy supervisor may be too late
        build_dive(job)
        assert get_resumed_from(dive) == stopped_at
    assert read_tables(dive) == read_tables(tmp_path / "whole")


def test_corrupt_checkpoint_restarts_recording(create_test_job, tmp_path):
    run_job(create_test_job(tmp_path / "whole"))
    run_job(job := create_test_job(tmp_path / "broken"), lambda: True)
    state = bytearray((job.dive_directory / RESUME_FILE).read_bytes())
    state[len(state) // 2] ^= 1
    (job.dive_directory / RESUME_FILE).write_bytes(state)
    run_job(job)
    assert (get_resumed_from(job.dive_directory), read_tables(job.dive_directory)) == (
        0,
        read_tables(tmp_path / "whole"),
    )


def replace_member(name, transform):
    def modify_archive(path):
        with ZipFile(path) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
            comment = archive.comment
        content = transform(members)
        assert content != members[name]
        with ZipFile(path, "w") as archive:
            archive.comment = comment
            for member, data in (members | {name: content}).items():
                archive.writestr(member, data)

    return modify_archive


def replace_with_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    "modify_archive",
    [
        replace_member("evaluation", lambda _: b"\x01"),
        replace_member("evaluation", lambda members: members["learner"]),
        replace_member(
            "capture",
            lambda members: members["capture"].replace(b"chapter_index\x00", b"chapter_index\x07"),
        ),
        replace_with_pipe,
    ],
    ids=["not a state", "another stage", "invalid position", "named pipe"],
)
def test_unusable_resume_archive_restarts_recording(create_test_job, tmp_path, modify_archive):
    run_job(job := create_test_job(tmp_path), lambda: True)
    modify_archive(job.dive_directory / RESUME_FILE)
    run_job(job)
    assert (get_resumed_from(job.dive_directory), len(read_tables(job.dive_directory)[0])) == (
        0,
        FRAME_COUNT,
    )
