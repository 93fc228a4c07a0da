import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from cli_runner import FINWAKE_EXECUTABLE, read_csv, run_cli, run_cli_expecting_error
from distributed import Client, LocalCluster
from ffmpeg_videos import run_ffmpeg
from live_harness import wait_until
from telemetry_logs import write_sample_tlog

from finwake.pipeline import FinwakeError, load_dive
from finwake.pipeline.storage.database import DiveDatabase
from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.stages.video.writer import write_video

BOX = "--box", "30,45,50,28"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    fish = SimulatedFish(lambda t: (55 + 40 * t, 60), 50, 3)
    scene, path = (
        Scene([fish], size=(192, 120), duration_s=1),
        tmp_path_factory.mktemp("clip") / "a.mp4",
    )
    write_video(path, scene, scene.fps)
    return path


@pytest.fixture(scope="module")
def long_clips(clip, tmp_path_factory):
    """Two videos, and the rows of a serial run."""
    directory = tmp_path_factory.mktemp("long")
    for name, loops in (("a", 19), ("b", 0)):
        run_ffmpeg("-stream_loop", loops, "-i", clip, "-c", "copy", directory / f"{name}.mp4")
    run_cli("track", directory, *BOX, "--jobs", 1, "--out", directory / "serial")
    return directory, read_all_tracks(directory / "serial")


def read_all_tracks(directory):
    return {path.parent.name: path.read_text() for path in directory.rglob("tracks.csv")}


def wait_for_rows(dive, min_count=0):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(FinwakeError), DiveDatabase(dive, check_integrity=False) as database:
            if database.count_frames() > min_count:
                return
        time.sleep(0.01)
    raise TimeoutError


def find_writer_process(dive, processes):
    return next(
        process
        for process in processes
        if any(str(dive) in item.path for item in process.open_files())
    )


def test_chapters_match_single_file_and_invalid_file_fails_alone(clip, tmp_path):
    lossless = "-c:v", "libx264", "-qp", 0
    for name, frames in (("GH010001", "end_frame=12"), ("GH020001", "start_frame=12")):
        run_ffmpeg(
            "-i",
            clip,
            "-vf",
            f"trim={frames},setpts=PTS-STARTPTS",
            *lossless,
            tmp_path / f"{name}.MP4",
        )
    run_ffmpeg("-i", clip, *lossless, tmp_path / "whole.mp4")
    (tmp_path / "broken.mp4").write_text("no video")
    result = run_cli("track", tmp_path, *BOX, "--out", tmp_path / "dives", expected_status=1)
    assert "broken: FAILED" in result.stderr and "1 of 3 recordings failed" in result.stderr
    run_cli("track", tmp_path / "whole.mp4", *BOX, "--out", tmp_path / "dives/alone")
    rows = read_all_tracks(tmp_path / "dives")
    assert rows["GH010001"] == rows["whole"] == rows["alone"]
    assert len(read_csv(tmp_path / "dives/GH010001/tracks.csv")) == 30
    run_cli("render", tmp_path / "dives/GH010001")


def test_second_run_repeats_only_changed_steps(clip, tmp_path):
    videos, out, manifest = tmp_path / "videos", tmp_path / "dives", tmp_path / "sheet.csv"
    videos.mkdir()
    for name in "ab":
        shutil.copy(clip, videos / f"{name}.mp4")
    log = write_sample_tlog(tmp_path / "a.tlog")
    base_command = "track", videos, *BOX, "--out", out
    command = *base_command, "--telemetry", log, "--recordings", manifest

    def read_first_row(name):
        row = read_csv(out / name / "tracks.csv")[0]
        return row["utc"], row["depth_m"]

    manifest.write_text("recording,offset,site,from,to\na,2,North,0.5,31:00\nb,4,,\n")
    result = run_cli(*command)
    assert "100% of frames are covered" in result.stdout and "not at 1860 s" in result.stderr
    assert read_first_row("b") == ("2024-01-15T12:00:04.000Z", "14.0")
    north = load_dive(out / "a")
    assert (north.site, north.frames.counted.sum()) == ("North", 15)
    inode = (out / "b/dive.sqlite").stat().st_ino

    manifest.write_text(manifest.read_text().replace("b,4", "b,-0.5"))
    output = run_cli(*command).stdout
    assert "a: unchanged" in output and "b: joined again" in output and "50% of frames" in output
    assert read_first_row("b") == ("2024-01-15T11:59:59.500Z", "")
    assert (out / "b/dive.sqlite").stat().st_ino == inode

    assert "--overwrite" in run_cli(*base_command, "--seed", 1, expected_status=1).stderr
    log.unlink()
    assert "a: tracked" in run_cli(*base_command, "--seed", 1, "--overwrite").stdout
    assert read_first_row("a") == ("2024-01-15T12:00:02.000Z", "12.0")


def test_batch_resumes_after_stop_and_retries_killed_process(long_clips, tmp_path):
    directory, serial = long_clips
    command = [FINWAKE_EXECUTABLE, "track", directory, *BOX, "--jobs", "1", "--out", tmp_path]
    with psutil.Popen(command) as run:
        wait_for_rows(tmp_path / "a")
        workers = run.children()
        run.send_signal(signal.SIGINT)
    assert run.wait() == 130 and not any(item.is_running() for item in workers)
    assert load_dive(tmp_path / "a").metadata.outcome == "stopped"
    stopped_at = len(load_dive(tmp_path / "a").frames)
    with psutil.Popen(command) as run:
        wait_for_rows(tmp_path / "a", stopped_at)
        find_writer_process(tmp_path / "a", run.children()).kill()
    assert run.wait() == 0
    assert load_dive(tmp_path / "a").metadata.resumed_from >= stopped_at
    assert read_all_tracks(tmp_path) == serial


def test_cluster_stops_on_interrupt_and_survives_killed_worker(long_clips, tmp_path):
    directory, serial = long_clips
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, scheduler_port=0, **loopback))
        address = cluster.scheduler_address
        worker = [Path(sys.executable).with_name("dask"), "worker", address, "--no-nanny"]
        worker += ["--nthreads", "1", "--host", "127.0.0.1", "--no-dashboard"]
        workers = [stack.enter_context(psutil.Popen(worker)) for _ in range(2)]
        for item in workers:
            stack.callback(lambda item=item: item.poll() is None and item.kill())
        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        command = [
            FINWAKE_EXECUTABLE,
            "track",
            directory,
            *BOX,
            "--scheduler",
            address,
            "--out",
            tmp_path,
        ]
        with subprocess.Popen(command) as run:
            wait_for_rows(tmp_path / "a")
            run.send_signal(signal.SIGINT)
        assert run.returncode == 130
        wait_until(lambda: not list(tmp_path.glob("*/.lock")), "the jobs to stop")
        stopped = load_dive(tmp_path / "a")
        assert stopped.metadata.outcome == "stopped"
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
            wait_for_rows(tmp_path / "a", len(stopped.frames))
            find_writer_process(tmp_path / "a", workers).kill()
            assert "a: tracked" in run.communicate(timeout=240)[0]
    assert run.returncode == 0
    assert read_all_tracks(tmp_path) == serial


def test_batch_rejects_single_recording_options(long_clips, tmp_path):
    flags = "--telemetry", write_sample_tlog(tmp_path / "a.tlog"), "--offset", 1
    assert "--recordings" in run_cli_expecting_error(
        "track", long_clips[0], *flags, "--out", tmp_path / "out"
    )
    flags = "--detections", "boxes.csv", "--out", tmp_path / "out"
    assert "one recording's boxes" in run_cli_expecting_error("track", long_clips[0], *flags)


def test_batch_metrics_count_recordings_and_frames(clip, tmp_path):
    for name in "ab":
        shutil.copy(clip, tmp_path / f"{name}.mp4")
    (tmp_path / "z.mp4").write_text("no video")
    flags = "--metrics", tmp_path / "batch.prom", "--out", tmp_path / "dives"
    run_cli("track", tmp_path, *BOX, *flags, expected_status=1)
    assert {
        'finwake_batch_recordings{state="pending"} 0.0',
        'finwake_batch_recordings{state="tracked"} 2.0',
        'finwake_batch_recordings{state="failed"} 1.0',
        "finwake_frames_tracked_total 60.0",
    } <= set((tmp_path / "batch.prom").read_text().splitlines())


def test_output_directory_cannot_be_both_dive_and_parent(long_clips):
    directory = long_clips[0]
    output = run_cli_expecting_error(
        "track", directory / "b.mp4", "--out", directory, "--overwrite"
    )
    assert output.endswith(f"--out {directory / 'b'}") and not (directory / "dive.sqlite").exists()
    assert "is one dive" in run_cli_expecting_error(
        "track", directory, "--out", directory / "serial/a"
    )
    assert "holds dives: give one, such as" in run_cli_expecting_error("render", directory)


def test_directory_with_one_recording_writes_stage_metrics(long_clips, tmp_path):
    shutil.copy(long_clips[0] / "b.mp4", tmp_path)
    command = "track", tmp_path, *BOX, "--out", tmp_path / "dives"
    run_cli(*command, "--metrics", tmp_path / "a.prom")
    assert read_all_tracks(tmp_path) == {"b": long_clips[1]["b"]} and (tmp_path / "a.prom").exists()
    assert "nothing has changed" in run_cli(*command).stdout


def test_batch_prints_failures_before_progress(clip, tmp_path):
    for name in "bc":
        shutil.copy(clip, tmp_path / f"{name}.mp4")
    (tmp_path / "z.mp4").write_text("no video")
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    command, output = (
        [FINWAKE_EXECUTABLE, "track", tmp_path, *BOX, "--out", tmp_path / "dives"],
        b"",
    )
    environment = os.environ | {"TQDM_MININTERVAL": "0", "TQDM_MINITERS": "1"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        with suppress(OSError), os.fdopen(controller, "rb", 0) as file:
            while chunk := file.read(4096):
                output += chunk
    assert output.index(b"z: FAILED") < output.index(b" 1/60 ") < output.index(b": tracked")
    assert b"1 of 3 recordings failed: z;" in output
