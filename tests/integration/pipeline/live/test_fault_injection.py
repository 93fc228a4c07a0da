"""A live run continues after process and link failures, and its stored data stays intact."""

import json
import os
import resource
import signal
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
from cli_runner import read_csv, run_cli
from live_harness import (
    FPS,
    TIMEOUT_S,
    assert_frames_match_video,
    get_true_box,
    has_exited,
    kill_stage,
    read_frame_times,
    send_request,
    start_camera,
    start_first_track,
    start_live_run,
    start_sender,
    wait_for_track,
    wait_until,
)

from benchmarks.common.harness import HOST
from finwake.pipeline import load_dive
from finwake.pipeline.runtime.ring_buffer import RING_BUFFER_FILE
from finwake.pipeline.storage.database import DiveDatabase
from finwake.simulators.network import NetworkEmulator
from finwake.simulators.vehicle import generate_telemetry
from finwake.stages.video.reader import VideoReader

STAGES = [
    "learner",
    "recognition",
    "recorder",
    "gateway",
    "enhancement",
    "prediction",
    "evaluation",
    "capture",
]
STEPPING_CLOCK = """
import os, time
true_time = time.time
time.time = lambda: true_time() - 10 * 86400 * os.path.exists({flag!r})
"""
HANGING_LOOP = """
import asyncio, os, time
true_sleep = asyncio.sleep
def sleep(*arguments):
    if os.path.exists({flag!r}):
        os.unlink({flag!r})
        {hang}
    return true_sleep(*arguments)
asyncio.sleep = sleep
"""


def read_stored_records(dive):
    with DiveDatabase(dive) as database:
        assert database.execute_query("PRAGMA integrity_check").fetchall() == [("ok",)]
        return set(database.iter_track_records())


def get_run_directory(run):
    maps = psutil.Process(run.get_pid("capture")).memory_maps()
    return next(
        Path(mapping.path).parent for mapping in maps if mapping.path.endswith(RING_BUFFER_FILE)
    )


def test_track_keeps_id_after_each_stage_is_killed(tmp_path):
    with start_live_run(tmp_path) as run, start_camera(run):
        assert start_first_track(run) == 1
        assert run.post_command("follow", box=get_true_box(run.get_frame_count(), 1))[1] == {
            "track_id": 2
        }
        run.post_command("release", track_id=2)
        wait_until(lambda: len(run.get_status()["fish"]) == 1, "the release")
        stored = set()
        for stage in STAGES:
            stored |= read_stored_records(run.dive_directory)
            kill_stage(run, stage)
            wait_for_track(run, 1)
        assert run.post_command("follow", box=[5, 5, 30, 20])[1] == {"track_id": 3}
        status = run.get_status()
        assert {stats["restarts"] for stats in status["stages"].values()} == {1}
        assert status["found"] == 3
        rows = run.stop()
    assert stored <= read_stored_records(run.dive_directory)
    assert len({(row["frame"], row["track_id"]) for row in rows}) == len(rows)
    assert_frames_match_video(run.dive_directory, 8 * 3)
    assert all(
        before < after for before, after in pairwise(read_frame_times(run.dive_directory).values())
    )
    lines = map(json.loads, (run.dive_directory / "log.jsonl").read_text().splitlines())
    assert [line["subject"] for line in lines if line["event"] == "restart"] == STAGES


def test_killing_stage_off_critical_path_loses_no_frame(tmp_path):
    with start_live_run(tmp_path) as run:
        with start_camera(run):
            start_first_track(run)
            for stage in ("learner", "recognition", "recorder", "gateway"):
                kill_stage(run, stage)
        wait_until(lambda: not run.get_status()["links"]["video"]["up"], "silence")
        video = run.get_status()["video"]
        assert run.get_metric("frames_dropped_total", reason="restart") == 0
        assert run.get_metric("learner_lag_seconds") == 0
        run.stop()
    # A loaded machine also drops frames, so each must be either stored or counted as dropped.
    assert len(read_frame_times(run.dive_directory)) == video["frames"] - video["dropped"]


def test_marker_is_stored_once_after_recorder_failure(tmp_path):
    with start_live_run(tmp_path) as run, start_camera(run):
        wait_until(lambda: run.get_status()["time_s"], "a tracked frame")
        run.post_command("mark", label="before")
        recorder = psutil.Process(run.get_pid("recorder"))
        recorder.suspend()
        run.post_command("mark", label="unread")
        wait_until(lambda: run.get_pid("recorder") != recorder.pid, "another recorder")
        kill_stage(run, "gateway")
        run.stop()
    with DiveDatabase(run.dive_directory) as database:
        assert [label for *_, label in database.get_markers()] == ["before", "unread"]


def test_suspended_stage_is_restarted_and_reported_unhealthy(tmp_path):
    with start_live_run(tmp_path) as run, start_camera(run):
        start_first_track(run)
        for stage in ("prediction", "capture", "gateway"):
            kill_stage(run, stage, signal.SIGSTOP)
            assert f"The {stage} stage stalled" in run.read_output()
        pid = run.get_pid("learner")
        run.process.send_signal(signal.SIGSTOP)  # so that no restart hides the failure
        try:
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: run.get_metric("stage_up", stage="learner") == 0, "the metric")
            code, body = send_request(f"{run.url}healthz")
            assert code == 503
            assert "the learner stage is down" in body["problems"]
        finally:
            run.process.send_signal(signal.SIGCONT)
        wait_until(lambda: send_request(f"{run.url}healthz")[0] == 200, "health")
        assert {row["track_id"] for row in run.stop()} == {"1"}
    assert_frames_match_video(run.dive_directory, 10)


@pytest.mark.parametrize("hang", ["time.sleep(1000)", "while True: pass"])
def test_gateway_with_hung_event_loop_is_restarted(tmp_path, hang):
    flag = tmp_path / "hang"
    (tmp_path / "sitecustomize.py").write_text(HANGING_LOOP.format(flag=str(flag), hang=hang))
    with start_live_run(tmp_path, env={"PYTHONPATH": str(tmp_path)}) as run:
        flag.touch()
        wait_until(lambda: "The gateway stage stalled" in run.read_output(), "the restart")
        assert run.get_status()["stages"]["gateway"]["restarts"] == 1
        run.stop()


def test_next_start_recovers_from_killed_process_group(tmp_path):
    with start_live_run(tmp_path) as run, start_camera(run):
        start_first_track(run)
        run.wait_for_frames(2 * FPS)
        stored, run_directory = (
            wait_until(lambda: read_stored_records(run.dive_directory), "rows"),
            get_run_directory(run),
        )
        stages, frames = psutil.Process(run.process.pid).children(), run.get_frame_count()
        os.killpg(run.process.pid, signal.SIGKILL)
    with VideoReader(run.dive_directory / "video.mkv") as video:
        assert len(list(video)) >= frames - FPS
    (tmp_path / "dives").mkdir()
    wait_until(lambda: all(map(has_exited, stages)), "the stages to end")
    dive = run.dive_directory.rename(tmp_path / "dives/killed")
    assert not (dive / "tracks.csv").exists()
    ports = f"rtp://{HOST}:{run.camera_port}", "--mavlink", "none", "--http", f"{HOST}:0"
    run_cli("live", *ports, "--no-discover", "--duration", 0.1, cwd=tmp_path)
    assert not run_directory.exists()
    assert len(read_csv(dive / "tracks.csv")) >= len(stored)
    for read_dive in (load_dive, partial(run_cli, "export")):
        (dive / "tracks.csv").unlink()
        read_dive(dive)
        assert len(read_csv(dive / "tracks.csv")) >= len(stored)


def test_run_ends_cleanly_after_evaluation_and_recorder_die_without_video(tmp_path):
    with start_live_run(tmp_path) as run:
        with start_camera(run):
            start_first_track(run)
        wait_until(lambda: not run.get_status()["links"]["video"]["up"], "the outage")
        for stage in ("evaluation", "recorder"):
            os.kill(pid := run.get_pid(stage), signal.SIGKILL)
            wait_until(lambda stage=stage, pid=pid: run.get_pid(stage) != pid, "the restart")
        assert run.stop()


def test_disk_below_reserve_stores_nothing_and_tracking_continues(tmp_path):
    with start_live_run(tmp_path, "--reserve", 10**6) as run, start_camera(run):
        wait_for_track(run, start_first_track(run))
        assert "below the reserve" in run.get_status()["recording"]["alarm"]
        run.process.terminate()
        assert run.process.wait(TIMEOUT_S) == 1
    assert "Traceback" not in run.read_output()
    assert not list(run.dive_directory.glob("*.mkv"))
    assert not read_frame_times(run.dive_directory)


def test_second_camera_on_same_port_is_reported(tmp_path):
    with start_live_run(tmp_path) as run, start_camera(run):
        run.wait_for_frames(1)
        with start_camera(run):
            wait_until(lambda: "Two cameras send" in run.read_output(), "the warning")
            assert not run.get_status()["links"]["sender"]["up"]
        run.stop()


def test_killed_supervisor_leaves_no_process_or_shared_memory(tmp_path):
    with start_live_run(tmp_path) as run, start_camera(run):
        run.wait_for_frames(3)
        kill_stage(run, "evaluation")
        stages, run_directory = psutil.Process(run.process.pid).children(), get_run_directory(run)
        run.process.kill()
    wait_until(lambda: all(map(has_exited, stages)), "the stages to end")
    assert not run_directory.exists()


def test_workers_exit_despite_suspended_sibling(tmp_path):
    with start_live_run(tmp_path) as run:
        *others, newest = sorted(psutil.Process(run.process.pid).children(), key=lambda p: p.pid)
        run.process.send_signal(signal.SIGSTOP)
        newest.suspend()
        run.process.kill()
        try:
            wait_until(lambda: all(map(has_exited, others)), "the stages to end")
        finally:
            with suppress(psutil.NoSuchProcess):
                newest.kill()


def test_tracks_csv_write_error_suggests_export(tmp_path):
    with start_live_run(tmp_path) as run:
        (run.dive_directory / "tracks.csv").mkdir()
        run.process.terminate()
        assert run.process.wait(TIMEOUT_S) == 1
    assert f"finwake export {run.dive_directory}" in run.read_output()


def test_full_disk_raises_alarm_and_recording_resumes(tmp_path):
    with start_live_run(tmp_path) as run, start_camera(run):
        start_first_track(run)
        assert wait_until(lambda: run.get_status()["recording"]["hours_left"], "an estimate") > 0
        stored = wait_until(lambda: read_stored_records(run.dive_directory), "rows")
        wait_until(lambda: run.get_metric("recording_failed") == 0, "a good recording")
        for stage, alarm in (("recorder", "The dive is not"), ("capture", "The video is not")):
            resource.prlimit(run.get_pid(stage), resource.RLIMIT_FSIZE, (1, -1))
            wait_until(lambda: alarm in run.get_status()["recording"]["alarm"], "the alarm")  # noqa: B023
        wait_for_track(run, 1)
        assert run.get_metric("recording_failed") == 1
        assert send_request(f"{run.url}readyz")[0] == 503
        assert not run.get_status()["recording"]["on"]
        run.wait_for_frames(FPS)
        for stage in ("recorder", "capture"):
            resource.prlimit(run.get_pid(stage), resource.RLIMIT_FSIZE, (-1, -1))
        run.wait_for_frames(4 * FPS)  # longer than a retry interval and a keyframe interval
        wait_until(lambda: run.get_status()["recording"]["on"], "recording to resume")
        run.stop()
    with DiveDatabase(run.dive_directory) as database:
        assert len(database.get_metadata().sources) >= 3
    assert_frames_match_video(run.dive_directory, FPS)
    assert stored <= read_stored_records(run.dive_directory)
    assert read_csv(run.dive_directory / "tracks.csv")


def test_outage_is_stored_as_gap(tmp_path):
    with start_live_run(tmp_path) as run:
        with start_sender(generate_telemetry(), run.mavlink_port), start_camera(run):
            wait_until(lambda: run.get_status()["telemetry"]["depth_m"], "telemetry")
            run.wait_for_frames(10)
        wait_until(lambda: run.get_status()["telemetry"]["depth_m"] is None, "stale telemetry")
        assert run.get_metric("fish", state="seen") is None
        wait_until(
            lambda: "it has stopped" in run.get_status()["links"]["vehicle"]["advice"], "advice"
        )
        assert run.get_metric("telemetry_age_seconds") > 3
        assert run.get_metric("frame_age_seconds") > 1
        with start_camera(run):
            run.wait_for_frames(10)
            with start_sender(generate_telemetry(), run.mavlink_port):
                wait_until(lambda: run.get_status()["telemetry"]["depth_m"], "telemetry again")
                run.wait_for_frames(10)
        run.stop()
    with DiveDatabase(run.dive_directory) as database:
        frames = [frame for frame, _ in database.iter_frames_with_tracks()]
    before, after = max(pairwise(frames), key=lambda pair: pair[1].time_s - pair[0].time_s)
    assert after.time_s - before.time_s > 2
    assert ["depth_m" in frame.telemetry for frame in (before, after, frames[-1])] == [1, 0, 1]


def test_frame_times_increase_across_packet_loss_and_clock_step(tmp_path):
    flag = tmp_path / "stepped"
    (tmp_path / "sitecustomize.py").write_text(STEPPING_CLOCK.format(flag=str(flag)))
    with (
        start_live_run(tmp_path, env={"PYTHONPATH": str(tmp_path)}) as run,
        start_camera(run, NetworkEmulator(loss_ratio=0.05, seed=1).apply_impairments),
    ):
        run.wait_for_frames(FPS)
        wait_until(lambda: run.get_metric("packets_lost_total"), "a loss")
        flag.touch()
        run.wait_for_frames(FPS)
        assert not any(stats["restarts"] for stats in run.get_status()["stages"].values())
        kill_stage(run, "capture")
        run.stop()
    first, *_, last = map(json.loads, (run.dive_directory / "log.jsonl").read_text().splitlines())
    assert last["utc"] < first["utc"]
    with DiveDatabase(run.dive_directory) as database:
        assert abs(database.get_metadata().start_utc_s - flag.stat().st_mtime) < 2 * TIMEOUT_S
    steps = [
        after - before for before, after in pairwise(read_frame_times(run.dive_directory).values())
    ]
    assert 0 < min(steps) <= max(steps) < TIMEOUT_S
