"""Sends seeded noise and oversized input to stages that have memory and CPU limits.

FINWAKE_FUZZ multiplies the amount of noise.
"""

import asyncio
import json
import os
import random
import resource
import socket
import struct
import time
from contextlib import suppress
from itertools import count
from urllib.parse import urlsplit

import aiohttp
import av
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from live_harness import (
    TIMEOUT_S,
    send_request,
    start_camera,
    start_live_run,
    start_sender,
    wait_until,
)
from mqtt_broker import PASSWORD, start_broker
from pymavlink.dialects.v20 import ardupilotmega as dialect
from rtp_streams import create_rtp_bursts

from benchmarks.common.harness import HOST, find_free_port
from finwake.pipeline.gateway.commands import COMMAND_NAMES
from finwake.pipeline.gateway.console import MAX_VIEWERS
from finwake.pipeline.gateway.mqtt import _parse_telemetry
from finwake.pipeline.gateway.state import MAX_COMMANDS_PER_SECOND
from finwake.pipeline.telemetry.mavlink import MavlinkDecoder
from finwake.pipeline.telemetry.types import TELEMETRY_FIELDS
from finwake.simulators.camera import packetize_frames
from finwake.simulators.vehicle import generate_telemetry
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.streams.rtp import MAX_FRAME_BYTES
from finwake.stages.video.writer import LowLatencyEncoder

FUZZ_FACTOR = int(os.environ.get("FINWAKE_FUZZ", "1"))
MEMORY_HEADROOM_BYTES = 300 << 20
CPU_HEADROOM_S = 5 * FUZZ_FACTOR  # of CPU time, for each test


@pytest.fixture(scope="module")
def shore(tmp_path_factory):
    with start_broker(tmp_path_factory.mktemp("broker"), find_free_port()) as client:
        yield client


@pytest.fixture(scope="module")
def started(tmp_path_factory, shore):
    mqtt = f"mqtt://rov:{PASSWORD}@{HOST}:{shore.port}/reef"
    with start_live_run(tmp_path_factory.mktemp("noise"), "--mqtt", mqtt) as run:
        with start_camera(run):
            run.wait_for_frames(5)
        for stage in ("capture", "gateway"):
            memory_limit = (
                psutil.Process(run.get_pid(stage)).memory_info().data + MEMORY_HEADROOM_BYTES
            )
            resource.prlimit(run.get_pid(stage), resource.RLIMIT_DATA, (memory_limit, memory_limit))
        yield run
        run.stop()


@pytest.fixture
def run(started):
    """After each test, no stage has exceeded its limits, and valid video is still tracked."""
    for pid in map(started.get_pid, ("capture", "gateway")):
        cpu_limit_s = round(sum(psutil.Process(pid).cpu_times()[:2])) + CPU_HEADROOM_S
        resource.prlimit(pid, resource.RLIMIT_CPU, (cpu_limit_s, resource.RLIM_INFINITY))
    yield started
    with start_camera(started):
        tracked = started.get_metric("frames_tracked_total")
        wait_until(lambda: started.get_metric("frames_tracked_total") > tracked + 5, "tracks")
    assert not any(item["restarts"] for item in started.get_status()["stages"].values())
    assert "Traceback" not in started.read_output()


def mutate_bytes(data, rng):
    data = bytearray(data[: rng.choice([len(data), len(data), rng.randrange(len(data))])])
    for _ in range(rng.randrange(4) if data else 0):
        data[rng.randrange(min(len(data), rng.choice([20, len(data)])))] = rng.randrange(256)
    return bytes(data)


def send_datagrams(datagrams, port):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for datagram in datagrams:
            sender.sendto(datagram, (HOST, port))
            time.sleep(0.001)


def test_corrupt_rtp_causes_no_restart(run):
    rng, before = random.Random(0), run.get_status()["video"]["packets"]
    for codec in ("h264", "hevc") * FUZZ_FACTOR:
        wait_until(lambda: not run.get_status()["links"]["video"]["up"], "silence")
        valid = [item for _, datagrams in create_rtp_bursts(codec) for item in datagrams]
        send_datagrams(
            (mutate_bytes(item, rng) if rng.random() < 0.2 else item for item in valid),
            run.camera_port,
        )
    wait_until(lambda: run.get_status()["video"]["packets"] > before, "the packets")


def test_out_of_range_mavlink_causes_no_restart(run):
    rng, link = random.Random(0), dialect.MAVLink(None, 1, 1)
    kinds = [
        *sorted(MavlinkDecoder.MESSAGE_TYPES),
        "HEARTBEAT",
        *["COMMAND_LONG", "COMMAND_INT"] * 4,
    ]
    tokens = [
        struct.pack("<f", item) for item in (0, 0.5, 259, -1, 3e38, *map(float, ("nan", "inf")))
    ]

    def generate_extreme_values():
        shape = dialect.mavlink_map[getattr(dialect, f"MAVLINK_MSG_ID_{rng.choice(kinds)}")]
        payload = b"".join(rng.choice([*tokens, rng.randbytes(4)]) for _ in range(64))
        if shape.msgname.startswith("COMMAND"):
            command = rng.choice([512, 521, 522, 2004, 2005, 2010, 2504, 2505])
            payload = payload[:28] + struct.pack("<HBB", command, 1, 101) + payload[32:]
        message = dialect.MAVLink_message(shape.id, shape.msgname)
        return message._pack(link, shape.crc_extra, payload[: shape.unpacker.size])

    with start_camera(run):
        with start_sender(generate_telemetry(), run.mavlink_port):
            wait_until(lambda: run.get_status()["links"]["vehicle"]["up"], "the vehicle")
        send_datagrams(
            (generate_extreme_values() for _ in range(1000 * FUZZ_FACTOR)), run.mavlink_port
        )
        send_datagrams(
            (mutate_bytes(generate_extreme_values(), rng) for _ in range(300 * FUZZ_FACTOR)),
            run.mavlink_port,
        )
        json.dumps(run.get_status(), allow_nan=False)


def test_corrupt_http_causes_no_restart(run):
    rng, port = random.Random(0), urlsplit(run.url).port
    head = f" HTTP/1.1\r\nHost: {HOST}\r\nAccept: */*\r\nContent-Length: 2\r\n\r\n{{}}"
    requests = (
        "GET /metrics",
        "GET /healthz",
        "GET /static/console.js",
        "GET /api/view",
        "POST /api/mark",
    )
    for _ in range(100 * FUZZ_FACTOR):
        with (
            socket.create_connection((HOST, port), TIMEOUT_S) as client,
            suppress(ConnectionError),
        ):
            client.sendall(mutate_bytes((rng.choice(requests) + head).encode(), rng))
            client.shutdown(socket.SHUT_WR)
            assert client.recv(12)[9:] != b"500"


def test_oversized_request_body_is_rejected(run):
    assert "limit" in send_request(f"{run.url}api/mark", b" " * 5000)[1]["error"]
    with socket.create_connection((HOST, urlsplit(run.url).port), TIMEOUT_S) as client:
        head = f"POST /api/mark HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {10**10}\r\n\r\n"
        client.sendall(head.encode() + bytes(100_000))
        assert client.recv(12) == b"HTTP/1.1 413"


def test_oversized_image_is_rejected(run):
    oversized = av.VideoFrame(8448, 4352, "yuv420p")
    for plane in oversized.planes:
        plane.update(bytes(plane.buffer_size))
    data = LowLatencyEncoder().encode_frame(oversized)[0]
    wait_until(lambda: not run.get_status()["links"]["video"]["up"], "silence")
    with start_sender(
        packetize_frames((index / 5, data) for index in range(1000)), run.camera_port
    ):
        wait_until(
            lambda: "at most 8K" in run.get_status()["links"]["video"]["advice"], "the refusal"
        )


def test_oversized_encoded_frame_is_rejected(run):
    wait_until(lambda: not run.get_status()["links"]["video"]["up"], "silence")
    part, numbers = b"\x7c\x05" + bytes(60_000), count()

    def is_rejected():
        marks = [0] * (2 * MAX_FRAME_BYTES // len(part)) + [0x80]
        heads = (struct.pack("!BBHII", 0x80, 96 | last, next(numbers), 0, 7) for last in marks)
        send_datagrams((head + part for head in heads), run.camera_port)
        return "over the limit" in run.get_status()["links"]["video"]["advice"]

    wait_until(is_rejected, "the refusal")


def test_corrupt_or_oversized_mqtt_causes_no_restart(run, shore):
    rng = random.Random(0)
    bodies = [b'{"depth_m": 3.5}', b'{"point": [90, 50], "frame": 2}', b'{"label": "feeding"}']
    wait_until(lambda: run.get_status()["links"]["broker"]["up"], "the broker")
    for _ in range(100 * FUZZ_FACTOR):
        body = mutate_bytes(rng.choice(bodies), rng)
        shore.client.publish(f"reef/{rng.choice(['telemetry', *COMMAND_NAMES])}", body)
    for name, size in (("telemetry", 20 << 20), ("follow", 5000)):
        shore.publish_message(name, b" " * size)
    too_long = shore.wait_for_messages(
        "replies", lambda reply: "over the limit" in reply.get("error", "")
    )
    assert [reply["to"] for reply in too_long] == ["follow"]  # the other never left the broker


def test_viewer_limit_is_enforced_and_released(run):
    async def crowd():
        async with aiohttp.ClientSession() as web:
            viewers = [await web.ws_connect(f"{run.url}api/view") for _ in range(MAX_VIEWERS)]
            for _ in range(MAX_VIEWERS):
                with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
                    await web.ws_connect(f"{run.url}api/view")
            await asyncio.gather(*(viewer.close() for viewer in viewers))

    asyncio.run(crowd())
    wait_until(lambda: run.get_status()["viewers"] == 0)


def test_command_flood_is_rejected(run, shore):
    shore.received.clear()
    for _ in range(10 * MAX_COMMANDS_PER_SECOND):
        shore.client.publish("reef/release", b'{"track_id": 999}')
    shore.wait_for_messages("replies", lambda reply: "commands a second" in reply.get("error", ""))


VALUES = st.none() | st.booleans() | st.text(max_size=3) | st.floats() | st.integers()


@given(
    st.binary()
    | st.dictionaries(st.sampled_from(list(TELEMETRY_FIELDS)), VALUES | st.lists(VALUES))
)
def test_mqtt_telemetry_is_numeric_or_rejected(body):
    with suppress(FinwakeError):
        readings = _parse_telemetry(body if isinstance(body, bytes) else json.dumps(body).encode())
        assert all(type(item) is float and abs(item) <= 1e9 for item in readings.values())
