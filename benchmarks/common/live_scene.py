"""A live run whose simulated camera and vehicle a benchmark can disconnect."""

import re
import signal
import socket
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException
from itertools import count
from pathlib import Path
from typing import Any

import click
import psutil

from benchmarks.common.harness import (
    FINWAKE_EXECUTABLE,
    HOST,
    find_free_port,
    iter_feed_messages,
    send_request,
    start_consumer,
    wait_until,
)
from finwake.simulators.camera import encode_frames, packetize_frames
from finwake.simulators.network import DatagramBurst, send_bursts
from finwake.simulators.scene.renderer import Scene
from finwake.simulators.vehicle import generate_telemetry
from finwake.stages.core.types import Box


class LiveTestHarness:
    """Encodes a scene beforehand, and streams it forwards and backwards in an endless loop."""

    def __init__(self, scene: Scene, directory: Path) -> None:
        self.dive_directory, self.url = directory / "dive", ""
        self.latest_frame: dict[str, Any] = {"time_s": -1.0, "tracks": []}
        self.disconnected_links: set[str] = set()  # "video", "vehicle" or both
        self._ports = {link: find_free_port(socket.SOCK_DGRAM) for link in ("video", "vehicle")}
        self._feed_address, self._scene = f"tcp://{HOST}:{find_free_port()}", scene
        self._sent_times_s: dict[str, float] = {}
        self._threads = ExitStack()
        self._frame_indices = [*range(len(scene)), *reversed(range(len(scene)))]
        images = ((0, scene.render_frame(index)) for index in self._frame_indices)
        self._encoded_frames = [data for _, data in encode_frames(images)]

    def call_api(self, route: str, body: object = None) -> Any:
        """Return the decoded response, or None if the gateway is down or rejects the request."""
        with suppress(OSError, HTTPException):
            status_code, response = send_request(f"{self.url}api/{route}", body)
            return response if status_code == 200 else None
        return None

    def get_status(self) -> dict[str, Any]:
        return wait_until(lambda: self.call_api("status"), "the status")

    def get_true_boxes(self, frame: dict[str, Any]) -> list[Box]:
        """Return the ground truth for a message of the track feed."""
        index = round(frame["time_s"] * self._scene.fps) % len(self._frame_indices)
        return [truth.box for truth in self._scene.get_ground_truth(self._frame_indices[index])]

    def start_track(self, target: int | Box) -> int:
        """Select the scene's fish with index `target`, or any box. Return the track id."""

        def send_command() -> dict[str, int] | None:
            frame = self.latest_frame
            box = self.get_true_boxes(frame)[target] if isinstance(target, int) else target
            return self.call_api("follow", {"frame": frame["frame"], "box": [*map(float, box)]})

        return wait_until(send_command, "a new track")["track_id"]

    def stop_track(self, track_id: int) -> None:
        """Release a track, unless it has already been removed."""
        self.call_api("release", {"track_id": track_id})

    def wait_for_new_frame(self) -> None:
        sent_time_s = self._sent_times_s.get("video", 0.0)
        wait_until(lambda: self.latest_frame["time_s"] > sent_time_s, "tracks")

    def start_camera(self) -> None:
        fps, encoded = self._scene.fps, self._encoded_frames
        frames = ((index / fps, encoded[index % len(encoded)]) for index in count())
        self._threads.enter_context(start_consumer(self._send("video", packetize_frames(frames))))
        self.wait_for_new_frame()

    @contextmanager
    def start_live_run(self, *arguments: str) -> Iterator[psutil.Process]:
        """Start `finwake live` and the vehicle, but not the camera. Yield the supervisor."""
        command = [FINWAKE_EXECUTABLE, "live", f"rtp://{HOST}:{self._ports['video']}", *arguments]
        command += ["--mavlink", f"udpin:{HOST}:{self._ports['vehicle']}", "--http", f"{HOST}:0"]
        command += ["--feed", self._feed_address, "--out", str(self.dive_directory)]
        log_path = self.dive_directory.with_name("stdout.txt")
        with log_path.open("w") as log, subprocess.Popen(command, stdout=log) as run, self._threads:
            try:
                wait_until(lambda: "No video" in log_path.read_text(), "the start")
                self.url = re.findall(r"http://\S+", log_path.read_text())[0]
                for items in (self._receive_frames(), self._send("vehicle", generate_telemetry())):
                    self._threads.enter_context(start_consumer(items))
                yield psutil.Process(run.pid)
            finally:
                run.terminate()
        if run.returncode not in (0, -signal.SIGKILL):
            raise click.ClickException(f"finwake live exited with status {run.returncode}")

    def _send(self, link: str, bursts: Iterable[DatagramBurst]) -> Iterator[None]:
        delivered = (
            (time_s, [] if link in self.disconnected_links else datagrams)
            for time_s, datagrams in bursts
        )
        for time_s, _ in send_bursts(delivered, HOST, self._ports[link]):
            self._sent_times_s[link] = time_s
            yield

    def _receive_frames(self) -> Iterator[None]:
        for message in iter_feed_messages(self._feed_address, timeout_ms=100):
            self.latest_frame = message or self.latest_frame
            yield
