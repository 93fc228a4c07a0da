"""The process model of Windows and macOS, spawned workers and loopback TCP, run on this system."""

import os
import signal

import psutil
from cli_runner import FINWAKE_EXECUTABLE, read_csv, run_cli
from ffmpeg_videos import run_ffmpeg
from live_harness import (
    TIMEOUT_S,
    assert_frames_match_video,
    has_exited,
    kill_stage,
    start_camera,
    start_first_track,
    start_live_run,
    start_process,
    wait_for_track,
    wait_until,
)

from finwake.pipeline import load_dive
from finwake.pipeline.storage.database import DiveDatabase

PORTABLE_MODE = {"FINWAKE_PORTABLE": "1"}


def test_killed_replay_leaves_no_process_and_resumes_to_same_rows(reef_video, tmp_path):
    video, dive = tmp_path / "long.mkv", tmp_path / "dive"
    run_ffmpeg("-stream_loop", 5, "-i", reef_video, "-c", "copy", video)
    arguments = "track", video, "--box", "97,62,74,34", "--out"
    environment = os.environ | PORTABLE_MODE
    run_cli(*arguments, tmp_path / "expected")

    def count_frames():
        if not (dive / "dive.sqlite").exists():
            return 0
        with DiveDatabase(dive, check_integrity=False) as database:
            return database.count_frames()

    for signal_number in (signal.SIGINT, signal.SIGKILL):
        previous_count = count_frames()
        with start_process(FINWAKE_EXECUTABLE, *arguments, dive, env=environment) as process:
            wait_until(lambda count=previous_count: count_frames() > count, "stored frames")
            children = psutil.Process(process.pid).children()
            process.send_signal(signal_number)
            process.wait(TIMEOUT_S)
        wait_until(lambda children=children: all(map(has_exited, children)), "the stages to exit")
    run_cli(*arguments, dive, env=environment)
    assert load_dive(dive).metadata.resumed_from
    assert read_csv(dive / "tracks.csv") == read_csv(tmp_path / "expected/tracks.csv")


def test_live_track_survives_killed_stages(tmp_path):
    (current := tmp_path / "current.csv").write_text(
        "utc,current_m_s\n2020-01-01T00:00:00Z,1\n2020-01-01T01:00:00Z,1\n"
    )
    with start_live_run(tmp_path, "--current", current, env=PORTABLE_MODE) as run:
        capture = psutil.Process(run.get_pid("capture"))
        assert "spawn_main" in " ".join(capture.cmdline())
        assert any(connection.status == "LISTEN" for connection in capture.net_connections("tcp"))
        with start_camera(run):
            assert start_first_track(run) == 1
            for stage in ("gateway", "capture", "evaluation"):
                kill_stage(run, stage)
            wait_for_track(run, 1)
            assert {row["track_id"] for row in run.stop()} == {"1"}
    assert_frames_match_video(run.dive_directory, 10)
