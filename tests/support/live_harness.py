"""Runs `finwake live` and its peers on free loopback ports."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

import psutil
import pytest
from cli_runner import FINWAKE_EXECUTABLE, read_csv
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.common.harness import (
    HOST,
    TIMEOUT_S,
    find_free_port,
    send_request,
    start_process,
    start_sender,
    wait_until,
)
from finwake.pipeline.storage.database import DiveDatabase
from finwake.simulators.camera import encode_frames, packetize_frames
from finwake.simulators.scene.scenarios import create_school_scene
from finwake.stages.video.reader import VideoReader

FRAME_SIZE, FPS = (320, 180), 15


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class LiveRun:
    def __init__(self, process, directory, camera_port=None, mavlink_port=None):
        self.process, self.dive_directory, self._log = (
            process,
            directory / "dive",
            directory / "log",
        )
        self.camera_port, self.mavlink_port = camera_port, mavlink_port
        wait_until(
            lambda: "Recording to" in self.read_output() or process.poll() is not None, "the start"
        )
        assert process.poll() is None, self.read_output()
        self.url = re.search(r"Console: (\S+)", self.read_output())[1]
        self.token_url = re.search(r"Cockpit: (\S+)", self.read_output())[1]
        wait_until(lambda: "video" in self.get_status()["links"], "capture")

    def read_output(self):
        return self._log.read_text()

    def get_status(self):
        return send_request(f"{self.url}api/status")[1]

    def get_metrics_text(self):
        return send_request(f"{self.url}metrics", read=lambda response: response.read().decode())[1]

    def get_metric(self, name, **labels):
        """Return a sample's value, or None if it is absent."""
        families = text_string_to_metric_families(self.get_metrics_text())
        samples = (sample for family in families for sample in family.samples)
        return next(
            (sample.value for sample in samples if sample[:2] == (f"finwake_{name}", labels)), None
        )

    def get_pid(self, stage):
        return wait_until(
            lambda: self.get_status()["stages"][stage]["pid"], f"a process for {stage}"
        )

    def post_command(self, name, **body):
        return send_request(f"{self.url}api/{name}", body)

    def get_frame_count(self):
        return self.get_status()["video"]["frames"]

    def wait_for_frames(self, frame_count):
        expected_count = self.get_frame_count() + frame_count
        wait_until(lambda: self.get_frame_count() >= expected_count, f"{frame_count} more frames")

    def stop(self, signal_number=signal.SIGINT):
        """Signal the process group as a terminal does, and return the rows of `tracks.csv`."""
        os.killpg(self.process.pid, signal_number)
        assert self.process.wait(TIMEOUT_S) == 0, self.read_output()
        assert "Traceback" not in self.read_output()
        assert "stage failed" not in self.read_output()
        return read_csv(self.dive_directory / "tracks.csv")


@contextmanager
def start_console_command(directory, *arguments, ports=(), env=None, **options):
    """Start a command that prints a console URL."""
    environment = os.environ | {"XDG_CONFIG_HOME": str(directory)} | (env or {})
    command = [FINWAKE_EXECUTABLE, *arguments, "--http", f"{HOST}:0", "--out", directory / "dive"]
    with (directory / "log").open("w") as log:
        options |= {"stdout": log, "stderr": log, "env": environment, "start_new_session": True}
        with start_process(*command, **options) as process:
            try:
                yield LiveRun(process, directory, *ports)
            finally:
                with suppress(subprocess.TimeoutExpired):
                    process.terminate()
                    process.wait(TIMEOUT_S)


def start_live_run(directory, *arguments, url=None, **options):
    ports = find_free_port(socket.SOCK_DGRAM), find_free_port(socket.SOCK_DGRAM)
    inputs = url or f"rtp://{HOST}:{ports[0]}", "--mavlink", f"udpin:{HOST}:{ports[1]}"
    return start_console_command(
        directory, "live", *inputs, "--no-discover", *arguments, ports=ports, **options
    )


@cache
def create_test_scene():
    """Return a scene of two separate fish, and its frames played forwards and then backwards."""
    scene = create_school_scene(1, 2, FRAME_SIZE, duration_s=4, fps=FPS, camera_drift=0.3)
    frame_indices = [*range(len(scene)), *reversed(range(len(scene)))]
    images = [image for _, image in scene]
    frames = [data for _, data in encode_frames((0, images[index]) for index in frame_indices)]
    return scene, frame_indices, frames


def get_true_box(frame, fish_index=0):
    """Return a fish's box in a frame of the first `start_camera` stream."""
    scene, frame_indices, _ = create_test_scene()
    return scene.get_ground_truth(frame_indices[frame % len(frame_indices)])[fish_index].box


def start_camera(run, impair=iter):
    """Stream the test scene in a loop."""
    frames = create_test_scene()[2]
    timed_frames = ((index / FPS, frames[index % len(frames)]) for index in count())
    return start_sender(impair(packetize_frames(timed_frames)), run.camera_port)


def start_first_track(run):
    wait_until(run.get_frame_count, "video")

    def request_track():  # under load, tracking may have dropped this frame
        frame = run.get_frame_count() - 1
        return run.post_command("follow", frame=frame, box=get_true_box(frame))[1].get("track_id")

    return wait_until(request_track, "a track")


def read_frame_times(dive):
    with DiveDatabase(dive) as database:
        return dict(database.execute_query("SELECT frame, time_s FROM frames"))


def assert_frames_match_video(dive, min_frame_count):
    with DiveDatabase(dive) as database:
        sources, times = database.get_metadata().sources, []
    for source in sources:
        with VideoReader(Path(source.path)) as video:
            times += [source.start_s + frame.time_s for frame in video]
    stored = read_frame_times(dive)
    assert len(stored) >= min_frame_count
    assert stored == {index: pytest.approx(times[index], abs=0.002) for index in stored}


def try_get_status(run):
    with suppress(OSError):  # a gateway that is killed drops its connections
        return run.get_status()


def kill_stage(run, stage, signal_number=signal.SIGKILL):
    """Signal a stage, and wait until its replacement processes frames."""
    pid = run.get_pid(stage)
    assert psutil.Process(pid).ppid() == run.process.pid
    os.kill(pid, signal_number)
    wait_until(
        lambda: (status := try_get_status(run)) and status["stages"][stage]["pid"] not in (0, pid),
        stage,
    )
    assert not psutil.pid_exists(pid)
    wait_until(lambda: send_request(f"{run.url}readyz")[0] == 200, "readiness")
    tracked = wait_until(lambda: run.get_metric("frames_tracked_total"), "the count")
    wait_until(lambda: run.get_metric("frames_tracked_total") > tracked + 3, "tracks")


def wait_for_track(run, track_id):
    def get_last_seen_times():
        tracks = run.get_status()["fish"]
        return [
            track["last_s"]
            for track in tracks
            if (track["track_id"], track["state"]) == (track_id, "seen")
        ]

    first = wait_until(get_last_seen_times, f"fish {track_id}")
    wait_until(lambda: get_last_seen_times() > first, f"fish {track_id} again")
