"""Checks before a dive. Each returns its result as text, or raises `FinwakeError` with a fix."""

import asyncio
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiomqtt
import cv2

from finwake.pipeline.api import Tracker
from finwake.pipeline.gateway.endpoints import (
    open_mavlink_endpoint,
    open_publisher_socket,
    open_stream_source,
    parse_mqtt_url,
    resolve_pilot_stream,
)
from finwake.pipeline.gateway.mavlink import MavlinkConnection
from finwake.pipeline.gateway.mqtt_connection import connect_broker, format_broker_error
from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.live.directory import check_dive_directory
from finwake.pipeline.runtime.checkpoint import CheckpointFile
from finwake.pipeline.telemetry.reader import read_water_current
from finwake.pipeline.web.endpoint import HttpEndpoint
from finwake.simulators.scene.scenarios import create_school_scene
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.detection.yolo import get_accelerators, validate_model
from finwake.stages.video.streams.decoder import DecodedStreamFrame, StreamDecoder

SAMPLE_FRAMES = 30  # more measures the bit rate and the speed better, and takes longer
MAX_LOSS_RATIO = 0.01
MIN_RECORDING_HOURS = 1.0
TRIAL_FISH_COUNT, TRIAL_SIZE = 3, (320, 180)


class PreflightChecks:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = min(timeout_s, threading.TIMEOUT_MAX)
        # A BlueROV's camera at 10 Mbit/s, until `check_camera` has measured the real one.
        self._size, self._rate_hz, self._bytes_per_s = (1920, 1080), 30.0, 1.25e6
        self._camera = "a BlueROV's camera"

    def check_ports(self, http: str, feed: str | None) -> str:
        with _append_error_hint(
            "stop what holds the port, or choose another with --http or --feed"
        ):
            listeners = [HttpEndpoint.open(http).listener]
            listeners += [open_publisher_socket(feed)] if feed else []
        return "free: " + ", ".join(str(listener.getsockname()[1]) for listener in listeners)

    def check_camera(self, url: str, pilot_stream: str | None) -> str:
        with _append_error_hint(
            "check the address, and that no other program or run holds the port"
        ):
            source = open_stream_source(url)
        resolve_pilot_stream(pilot_stream, source)
        sizes: list[int] = []
        frames: list[DecodedStreamFrame] = []

        def listen() -> None:
            decoder = StreamDecoder(lambda encoded_frame, *_: sizes.append(len(encoded_frame.data)))
            for encoded_frame in source:
                frames.extend(decoder.decode_frame(encoded_frame))
                if len(frames) >= SAMPLE_FRAMES or stop_event.is_set():
                    return

        stop_event, thread = threading.Event(), threading.Thread(target=listen, daemon=True)
        thread.start()
        thread.join(self._timeout_s)
        stop_event.set()
        stats, decoded_frames = source.stats, list(frames)
        if len(decoded_frames) < 2:
            raise FinwakeError(
                f"No video from {source.name}: {stats.error_message or source.troubleshooting_hint}"
            )
        self._camera = "the camera"
        self._size = width, height = (
            decoded_frames[0].av_frame.width,
            decoded_frames[0].av_frame.height,
        )
        self._rate_hz = (len(decoded_frames) - 1) / (
            decoded_frames[-1].time_s - decoded_frames[0].time_s
        )
        self._bytes_per_s = self._rate_hz * sum(sizes) / len(sizes)
        if (loss := stats.lost_packet_count / max(stats.packet_count, 1)) > MAX_LOSS_RATIO:
            raise FinwakeError(
                f"{loss:.0%} of packets are lost: check the tether, lower the camera's bit rate,"
                " or raise the system's net.core.rmem_max to 8388608"
            )
        megabits = 8e-6 * self._bytes_per_s
        return f"{width}×{height}, {self._rate_hz:.0f} FPS, {megabits:.1f} Mbit/s"

    def check_vehicle(self, url: str) -> str:
        with _append_error_hint("check --mavlink, and that no other program or run holds the port"):
            vehicle = open_mavlink_endpoint(url)
        if not vehicle:
            return ""

        async def listen(state: LiveState) -> None:
            link = asyncio.create_task(MavlinkConnection(vehicle, state, None).run())
            await asyncio.sleep(0.01)
            deadline_s = time.monotonic() + self._timeout_s
            while state.link_errors.get("vehicle") != "" and time.monotonic() < deadline_s:
                await asyncio.sleep(0.05)
            link.cancel()

        with tempfile.TemporaryDirectory() as directory:
            asyncio.run(
                listen(state := LiveState(lambda _: None, CheckpointFile(Path(directory), "board")))
            )
        if error_message := state.link_errors["vehicle"]:
            raise FinwakeError(f"{error_message}; or pass --mavlink none")
        return f"MAVLink arrives from {vehicle.name}"

    def check_broker(self, url: str | None) -> str:
        if not url:
            return ""
        broker = parse_mqtt_url(url)

        async def connect() -> None:
            async with connect_broker(broker):
                pass

        try:
            asyncio.run(connect(), loop_factory=asyncio.SelectorEventLoop)  # for aiomqtt on Windows
        except aiomqtt.MqttError as error:
            raise FinwakeError(format_broker_error(broker, error)) from error
        return f"connected to {broker.name}"

    def check_water_current(self, path: Path | None) -> str:
        if not path:
            return ""
        with _append_error_hint("give a table that covers the dive"):
            if not read_water_current(path)(time.time()):
                raise FinwakeError(f"{path} has no reading for now")
        return f"{path} has a reading for now"

    def check_disk(
        self, out: Path | None, overwrite: bool, dives: Path, reserve_bytes: int = 0
    ) -> str:
        if out:
            check_dive_directory(out, overwrite)
        dive = (out or dives).absolute()
        directory = next(path for path in (dive, *dive.parents) if os.path.lexists(path))
        with (
            _append_error_hint("choose another directory with --out"),
            tempfile.TemporaryFile(dir=directory, buffering=0) as file,
        ):
            file.write(bytes(4096))
            os.fsync(file)
        free_bytes = shutil.disk_usage(directory).free
        hours = max(free_bytes - reserve_bytes, 0) / self._bytes_per_s / 3600
        description = (
            f"{free_bytes / 1e9:.1f} GB free in {directory}, for {hours:.1f} hours of video"
        )
        if hours < MIN_RECORDING_HOURS:
            raise FinwakeError(f"only {description}: move earlier dives off it, or use --out")
        return description

    def check_model(self, path: Path | None) -> str:
        if not path:
            return ""
        validate_model(str(path))
        provider = next(iter(get_accelerators()), "CPUExecutionProvider")
        return f"{path.name} runs on {provider.removesuffix('ExecutionProvider')}"

    def check_speed(self, config: TrackerConfig) -> str:
        """Time all stages in one thread, which is a lower bound on a live run's frame rate."""
        scene = create_school_scene(0, TRIAL_FISH_COUNT, TRIAL_SIZE, duration_s=1)
        tracker = Tracker(
            config.method,
            discover=config.discover,
            sensitivity=config.sensitivity,
            model=config.model,
        )
        scale_x, scale_y = (
            camera_px / scene_px for camera_px, scene_px in zip(self._size, TRIAL_SIZE, strict=True)
        )
        truths = (truth.box for truth in scene.get_ground_truth(0))
        boxes = [(x * scale_x, y * scale_y, w * scale_x, h * scale_y) for x, y, w, h in truths]
        tracker.follow(cv2.resize(scene.render_frame(0), self._size), boxes)
        elapsed_s = 0.0
        for index in range(1, len(scene)):
            image, started_s = cv2.resize(scene.render_frame(index), self._size), time.monotonic()
            tracker.follow(image)
            elapsed_s += time.monotonic() - started_s
        rate_hz = (len(scene) - 1) / elapsed_s
        description = f"one core tracks {TRIAL_FISH_COUNT} fish at {rate_hz:.0f} FPS"
        if rate_hz < self._rate_hz:
            raise FinwakeError(
                f"{description}, and {self._camera} gives {self._rate_hz:.0f}:"
                " close other programs, pass --no-discover,"
                " or lower the camera's size or rate"
            )
        return description


@contextmanager
def _append_error_hint(hint: str) -> Iterator[None]:
    try:
        yield
    except FinwakeError as error:
        raise FinwakeError(f"{error}; {hint}") from error
    except OSError as error:
        raise FinwakeError(f"{error.strerror}; {hint}") from error
