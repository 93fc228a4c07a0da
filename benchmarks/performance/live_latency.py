"""Latency and dropped frames of `finwake live` at 720p30, against OpenCV's reader and NanoTrack.

    python -m benchmarks.performance.live_latency latency DATA
    python -m benchmarks.performance.live_latency endurance
    python -m benchmarks.performance.live_latency footprint

The video is encoded beforehand, so that every receiver gets the same packets from an idle sender.
"""

import asyncio
import multiprocessing
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import aiohttp
import click
import cv2
import msgspec
import numpy as np
import psutil

from benchmarks.common.baselines import create_benchmark_tracker
from benchmarks.common.harness import FINWAKE_EXECUTABLE, HOST, find_free_port, iter_feed_messages
from benchmarks.common.live_scene import LiveTestHarness
from benchmarks.common.resources import get_cpu_time_s, get_memory_mb
from benchmarks.common.sequences import print_row, print_table
from finwake.simulators.camera import encode_frames, packetize_frames
from finwake.simulators.network import send_bursts
from finwake.simulators.scene.scenarios import create_school_scene
from finwake.stages.core.types import Box, Image

FPS = 30
LOOP_FRAME_COUNT = 300  # five seconds forwards, and then backwards
WARM_UP_FRAME_COUNT = 150  # not timed, because receivers probe the stream and catch up
# Each frame shows its index as a bar code, because OpenCV's reader does not report it.
INDEX_BIT_COUNT, BIT_SIZE_PX = 9, 16
SDP_TEMPLATE = f"c=IN IP4 {HOST}\nm=video {{}} RTP/AVP 96\na=rtpmap:96 H264/90000\n"
FORK_CONTEXT = multiprocessing.get_context("fork")


class IndexedVideo:
    """An encoded, looping scene whose frames show their index."""

    def __init__(self, fish_count: int) -> None:
        self._scene = create_school_scene(0, fish_count, duration_s=LOOP_FRAME_COUNT / FPS)
        images = ((0, self._render_frame(index)) for index in range(LOOP_FRAME_COUNT))
        self._encoded_frames = [data for _, data in encode_frames(images)]

    def get_boxes(self, index: int) -> list[Box]:
        return [truth.box for truth in self._scene.get_ground_truth(_get_scene_index(index))]

    def send_frames(self, port: int, send_times_s: Any) -> None:
        """Fill `send_times_s` before each frame's last packet, since its receiver may run first."""
        frames = (
            (index / FPS, self._encoded_frames[index % LOOP_FRAME_COUNT])
            for index in range(len(send_times_s))
        )
        bursts = (
            (time_s, burst)
            for time_s, datagrams in packetize_frames(frames)
            for burst in (datagrams[:-1], datagrams[-1:])
        )
        for burst_index, _ in enumerate(send_bursts(bursts, HOST, port)):
            if burst_index % 2 == 0:
                send_times_s[burst_index // 2] = time.monotonic()

    def _render_frame(self, index: int) -> Image:
        image = self._scene.render_frame(_get_scene_index(index))
        bits = 255 * (index >> np.arange(INDEX_BIT_COUNT) & 1)
        image[:BIT_SIZE_PX, : INDEX_BIT_COUNT * BIT_SIZE_PX] = np.repeat(bits, BIT_SIZE_PX)[:, None]
        return image


def _get_scene_index(index: int) -> int:
    return min(index % LOOP_FRAME_COUNT, LOOP_FRAME_COUNT - index % LOOP_FRAME_COUNT)


def _read_frame_index(image: Image) -> int:
    bits = image[BIT_SIZE_PX // 2, BIT_SIZE_PX // 2 :: BIT_SIZE_PX, 1][:INDEX_BIT_COUNT] > 127
    return int(bits @ (1 << np.arange(INDEX_BIT_COUNT)))


@dataclass
class LatencyRun:
    send_times_s: Any  # by frame index, in memory that the sender's process shares
    result_times_s: dict[int, float] = field(default_factory=dict)
    track_counts: list[int] = field(default_factory=list)
    cpu_time_s: float = 0.0

    def format_cells(self) -> list[object]:
        frame_count = len(self.send_times_s)
        timed = range(WARM_UP_FRAME_COUNT, frame_count - FPS)  # OpenCV buffers the last frames
        latencies_ms = [
            1000 * (self.result_times_s[index] - self.send_times_s[index])
            for index in timed
            if index in self.result_times_s
        ]
        return [
            *np.percentile(latencies_ms, (50, 99)),
            f"{len(timed) - len(latencies_ms)} of {len(timed)}",
            np.mean(self.track_counts[WARM_UP_FRAME_COUNT:] or self.track_counts),
            f"{self.cpu_time_s * FPS / frame_count:.2f}",
        ]


@contextmanager
def _fork_process(target: Callable[..., object], *arguments: object) -> Iterator[BaseProcess]:
    process = FORK_CONTEXT.Process(target=target, args=arguments, daemon=True)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def run_baseline(
    video: IndexedVideo, run: LatencyRun, directory: Path, data_directory: Path
) -> None:
    port = find_free_port(socket.SOCK_DGRAM) & ~1  # RTP uses an even port
    (sdp_path := directory / "camera.sdp").write_text(SDP_TEMPLATE.format(port))
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "0"  # it logs every frame before the first keyframe
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = (
        f"protocol_whitelist;file,udp,rtp|localaddr;{HOST}|buffer_size;8000000"
    )
    tracker, index = create_benchmark_tracker("nano", data_directory), None
    start_cpu_time_s, end_index = time.process_time(), len(run.send_times_s) - FPS
    with _fork_process(video.send_frames, port, run.send_times_s):
        reader = cv2.VideoCapture(str(sdp_path), cv2.CAP_FFMPEG)
        while (index or 0) < end_index and (image := reader.read()[1]) is not None:
            if index is None:
                index = _read_frame_index(image)
                tracker.init(image, [round(value) for value in video.get_boxes(index)[0]])
            else:
                run.track_counts.append(tracker.update(image)[0])
                index += (_read_frame_index(image) - index) % LOOP_FRAME_COUNT
            run.result_times_s[index] = time.monotonic()
        reader.release()
    run.cpu_time_s = time.process_time() - start_cpu_time_s


def run_finwake(video: IndexedVideo, run: LatencyRun, directory: Path, is_loaded: bool) -> None:
    """Select every fish through the console's API. `is_loaded` adds discovery and a viewer."""
    port, feed_address = find_free_port(socket.SOCK_DGRAM), f"tcp://{HOST}:{find_free_port()}"
    command = [FINWAKE_EXECUTABLE, "live", f"rtp://{HOST}:{port}"]
    command += ["--mavlink", "none", "--http", f"{HOST}:0", "--feed", feed_address]
    command += ["--out", str(directory / "dive"), "--discover" if is_loaded else "--no-discover"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as supervisor:
        try:
            assert supervisor.stdout
            (url,) = re.findall(r"http://\S+", supervisor.stdout.readline())
            next(line for line in supervisor.stdout if "No video" in line)
            stages = psutil.Process(supervisor.pid).children()
            start_cpu_time_s = get_cpu_time_s(stages)
            with (
                _fork_process(video.send_frames, port, run.send_times_s) as sender,
                _fork_process(lambda: asyncio.run(_run_console_client(url, video, is_loaded))),
            ):
                for message in iter_feed_messages(feed_address, timeout_ms=1000):
                    if message:
                        run.result_times_s[round(message["time_s"] * FPS)] = time.monotonic()
                        run.track_counts.append(len(message["tracks"]))
                    elif not sender.is_alive():
                        break
            run.cpu_time_s = get_cpu_time_s(stages) - start_cpu_time_s
        finally:
            supervisor.terminate()
            supervisor.communicate()


async def _run_console_client(url: str, video: IndexedVideo, is_viewing: bool) -> None:
    """Send the requests that the console's page sends, without drawing the previews."""
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{url}api/view") as viewer:

        async def request_preview() -> bytes:
            await viewer.send_str("raw")
            return await viewer.receive_bytes() or await request_preview()

        for fish_index in range(len(video.get_boxes(0))):
            preview = await request_preview()
            index = msgspec.json.decode(preview[4 : 4 + int.from_bytes(preview[:4])])["frame"]
            body = {"frame": index, "box": list(map(float, video.get_boxes(index)[fish_index]))}
            await session.post(f"{url}api/follow", json=body, raise_for_status=True)
        while is_viewing:
            for _ in range(12):
                await request_preview()
            await (await session.get(f"{url}api/status")).read()


def _compare_receivers(
    fish_count: int, duration_s: int, receivers: dict[str, Callable[..., None]]
) -> None:
    video, frame_count = IndexedVideo(fish_count), WARM_UP_FRAME_COUNT + (duration_s + 1) * FPS
    header = ["receiver", "median, ms", "99th percentile, ms", "frames dropped", "tracks", "cores"]
    print_table(header, [])
    for name, run_receiver in receivers.items():
        run = LatencyRun(FORK_CONTEXT.RawArray("d", frame_count))
        with tempfile.TemporaryDirectory() as directory:
            run_receiver(video, run, Path(directory))
        print_row([name, *run.format_cells()])


@click.group()
def main() -> None:
    """Latency runs from the sending of a frame's last packet to the receipt of its tracks."""


@main.command("latency")
@click.argument("data", type=click.Path(path_type=Path, exists=True))
@click.option("--seconds", "duration_s", default=30, help="Measured time for each receiver.")
def measure_latency(data: Path, duration_s: int) -> None:
    """Track one fish. DATA/peers holds NanoTrack's weights."""
    receivers: dict[str, Callable[..., None]] = {
        "`cv2.VideoCapture` and NanoTrack": partial(run_baseline, data_directory=data),
        "Finwake": partial(run_finwake, is_loaded=False),
        "Finwake, with discovery and a viewer": partial(run_finwake, is_loaded=True),
    }
    _compare_receivers(1, duration_s, receivers)


@main.command("endurance")
@click.option("--seconds", "duration_s", default=300)
def measure_endurance(duration_s: int) -> None:
    """Track ten fish, with discovery, recording and a viewer."""
    _compare_receivers(10, duration_s, {"Finwake, ten fish": partial(run_finwake, is_loaded=True)})


@main.command("footprint")
@click.option("--seconds", "duration_s", default=10, help="Measured time for each row.")
def measure_footprint(duration_s: int) -> None:
    """Measure all processes of a run with default settings, three fish and a vehicle."""

    def measure_state(name: str, run: psutil.Process) -> tuple[str, int, str, int]:
        processes = [run, *run.children()]
        previous_drop_count = harness.get_status()["video"]["dropped"]
        start_cpu_time_s = get_cpu_time_s(processes)
        time.sleep(duration_s)
        core_count = (get_cpu_time_s(processes) - start_cpu_time_s) / duration_s
        drop_count = harness.get_status()["video"]["dropped"] - previous_drop_count
        return name, round(get_memory_mb(processes)), f"{core_count:.2f}", drop_count

    with tempfile.TemporaryDirectory() as directory:
        harness = LiveTestHarness(create_school_scene(0, 3, duration_s=4), Path(directory))
        with harness.start_live_run() as run:
            rows = [measure_state("no camera", run)]
            harness.start_camera()
            time.sleep(WARM_UP_FRAME_COUNT / FPS)
            rows.append(measure_state("720p30", run))
    print_table(["state", "memory, MB", "cores", "frames dropped"], rows)


if __name__ == "__main__":
    main()
