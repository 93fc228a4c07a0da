import random
import socket
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count

import pytest
from live_harness import (
    FPS,
    FRAME_SIZE,
    TIMEOUT_S,
    create_test_scene,
    get_true_box,
    start_live_run,
    start_sender,
    wait_until,
)
from pymavlink.dialects.v20 import common

from benchmarks.common.harness import HOST, find_free_port
from finwake.pipeline.storage.database import DiveDatabase
from finwake.simulators.camera import encode_frames, packetize_frames
from finwake.stages.core.boxes import compute_center, compute_iou

SYSTEM_ID, COMPONENT_ID = 7, 102
ACCEPTED, DENIED = common.MAV_RESULT_ACCEPTED, common.MAV_RESULT_DENIED
TRACK_POINT, TRACK_RECTANGLE, STOP_TRACKING = 2004, 2005, 2010
REQUEST_MESSAGE, SET_INTERVAL, START_CAPTURE, STOP_CAPTURE = 512, 511, 2500, 2501
TRACKING_STATUS = "CAMERA_TRACKING_IMAGE_STATUS"


class GroundStation:
    """QGroundControl, with the vehicle and another camera on its link."""

    def __init__(self, connection):
        self._connection, self.received_messages, self._unread_messages = connection, [], []
        self._link = common.MAVLink(self, 255, 190)
        connection.settimeout(TIMEOUT_S)

    def write(self, packet):  # pymavlink calls it
        self._connection.send(packet)

    def send_heartbeats(self):
        common.MAVLink(self, SYSTEM_ID, 1).heartbeat_send(12, 3, 0, 0, 4)
        common.MAVLink(self, SYSTEM_ID, 101).heartbeat_send(30, 8, 0, 0, 4)
        self._link.heartbeat_send(6, 8, 0, 0, 4)

    def wait_for_message(self, kind, predicate=lambda message: True):
        deadline = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline:
            while not self._unread_messages:
                self._unread_messages = self._link.parse_buffer(self._connection.recv(4096)) or []
            self.received_messages.append(message := self._unread_messages.pop(0))
            if message.get_type() == "HEARTBEAT":
                self.send_heartbeats()
            if message.get_type() == kind and predicate(message):
                return message
        raise TimeoutError(kind)

    def send_command(self, command_id, *parameters, component_id=COMPONENT_ID, confirmation=0):
        padded = *parameters, *[0] * (7 - len(parameters))
        self._link.command_long_send(SYSTEM_ID, component_id, command_id, confirmation, *padded)

    def execute_command(self, command_id, *parameters, **options):
        self.send_command(command_id, *parameters, **options)
        ack = self.wait_for_message("COMMAND_ACK")
        assert (ack.command, ack.target_system) == (command_id, 255)
        return ack.result

    def request_message(self, kind):
        message_id = getattr(common, f"MAVLINK_MSG_ID_{kind}")
        assert self.execute_command(REQUEST_MESSAGE, message_id) == ACCEPTED
        return self.wait_for_message(kind)


@contextmanager
def connect_station(run):
    with socket.socket(type=socket.SOCK_DGRAM) as connection:
        connection.connect((HOST, run.mavlink_port))
        station = GroundStation(connection)
        station.send_heartbeats()
        assert station.wait_for_message("HEARTBEAT").type == common.MAV_TYPE_CAMERA
        yield station


def start_still_camera(run, get_gain=lambda: 1):
    image = create_test_scene()[0].render_frame(0)
    frames = ((index / FPS, image * get_gain()) for index in count())
    return start_sender(packetize_frames(encode_frames(frames)), run.camera_port)


def normalize_point(x, y):
    return x / FRAME_SIZE[0], y / FRAME_SIZE[1]


def get_reported_box(status):
    left, top = status.rec_top_x * FRAME_SIZE[0], status.rec_top_y * FRAME_SIZE[1]
    right, bottom = status.rec_bottom_x * FRAME_SIZE[0], status.rec_bottom_y * FRAME_SIZE[1]
    return left, top, right - left, bottom - top


def test_ground_station_tracks_a_fish_and_receives_no_command(tmp_path):
    x, y, w, h = box = get_true_box(0)
    corners, gain = (*normalize_point(x, y), *normalize_point(x + w, y + h)), 1
    with start_live_run(tmp_path, "--pilot-stream", "5600") as run, connect_station(run) as station:
        execute = station.execute_command
        assert execute(521, 1) == ACCEPTED  # the deprecated request
        assert station.wait_for_message("CAMERA_INFORMATION").flags == 1 | 256 | 512 | 1024
        assert execute(REQUEST_MESSAGE, 269) == DENIED  # the encoding is not known yet
        station.send_command(400, 1, component_id=1)  # for the autopilot, so not acknowledged
        assert execute(2000) == common.MAV_RESULT_UNSUPPORTED
        assert execute(TRACK_POINT, 0.5, 0.5, 0.1) == common.MAV_RESULT_TEMPORARILY_REJECTED
        assert execute(REQUEST_MESSAGE, 33) == DENIED

        with start_still_camera(run, lambda: gain):
            run.wait_for_frames(2)
            stream = station.request_message("VIDEO_STREAM_INFORMATION")
            assert (stream.uri, stream.encoding) == ("5600", common.VIDEO_STREAM_ENCODING_H264)
            assert execute(TRACK_POINT, float("nan"), 0.5) == DENIED
            for confirmation in (0, 1):  # as if the first acknowledgement had been lost
                assert execute(TRACK_RECTANGLE, *corners, confirmation=confirmation) == ACCEPTED
            assert execute(SET_INTERVAL, 275, -1) == ACCEPTED
            for _ in range(2):
                station.wait_for_message("HEARTBEAT")
            kinds = [message.get_type() for message in station.received_messages[-3:]]
            assert kinds == ["COMMAND_ACK", "HEARTBEAT", "HEARTBEAT"]
            assert execute(SET_INTERVAL, 275, 500_000) == ACCEPTED
            status = station.wait_for_message(TRACKING_STATUS)
            assert (status.tracking_status, status.tracking_mode) == (1, 2)
            assert compute_iou(get_reported_box(status), box) > 0.5
            gain = 0
            station.wait_for_message(TRACKING_STATUS, lambda status: not status.tracking_status)
            gain = 1
            station.wait_for_message(TRACKING_STATUS, lambda status: status.tracking_status)
            station.send_command(STOP_TRACKING)
            station.wait_for_message(TRACKING_STATUS, lambda status: not status.tracking_status)
            assert station.wait_for_message("COMMAND_ACK").result == ACCEPTED
            wait_until(lambda: not run.get_status()["fish"], "the release")

            execute(SET_INTERVAL, 275, -1)
            assert execute(TRACK_POINT, *normalize_point(*compute_center(box)), 0.05) == ACCEPTED
            status = station.wait_for_message(TRACKING_STATUS)
            assert compute_iou(get_reported_box(status), box) > 0.3
            run_status = run.get_status()
    events = [event["event"] for event in run_status["events"]]
    assert events == ["found", "lost", "recovered", "released", "recovered"]
    assert run_status["found"] == 1
    messages = station.received_messages
    assert {message.get_type() for message in messages} == {
        "HEARTBEAT",
        "COMMAND_ACK",
        "CAMERA_INFORMATION",
        "VIDEO_STREAM_INFORMATION",
        TRACKING_STATUS,
    }
    senders = {(message.get_srcSystem(), message.get_srcComponent()) for message in messages}
    assert senders == {(SYSTEM_ID, COMPONENT_ID)}
    assert {message.get_msgbuf()[0] for message in messages} == {common.PROTOCOL_MARKER_V2}


def test_new_target_replaces_the_last_and_the_record_button_adds_marks(tmp_path):
    with start_live_run(tmp_path) as run, connect_station(run) as station:
        execute = station.execute_command
        assert station.request_message("CAMERA_INFORMATION").flags == 1 | 512 | 1024
        assert execute(START_CAPTURE) == common.MAV_RESULT_FAILED  # there is no video to record
        with start_still_camera(run):
            wait_until(lambda: run.get_status()["recording"]["on"], "the recording")
            assert execute(REQUEST_MESSAGE, 269) == DENIED
            assert [execute(START_CAPTURE) for _ in range(2)] == [ACCEPTED] * 2
            assert station.request_message("CAMERA_CAPTURE_STATUS").video_status == 1

            # A track that the console selected outlasts the station's interest in it.
            box = get_true_box(0)
            assert run.post_command("follow", box=box) == (200, {"track_id": 1})
            assert execute(TRACK_POINT, *normalize_point(*compute_center(box))) == ACCEPTED
            for x in (0.1, 0.5, 0.9):
                assert execute(TRACK_POINT, x, 0.9, 0.05) == ACCEPTED
                run.wait_for_frames(2)
            assert execute(STOP_TRACKING) == ACCEPTED
            wait_until(lambda: len(run.get_status()["fish"]) == 1, "the release")
            status = run.get_status()
            assert (status["fish"][0]["track_id"], status["maxn"]) == (1, 2)

            assert execute(STOP_CAPTURE) == ACCEPTED
            assert station.request_message("CAMERA_CAPTURE_STATUS").video_status == 0
            run.wait_for_frames(2)
            assert run.get_status()["recording"]["on"]
            rows = run.stop()
    assert max(Counter(row["frame"] for row in rows).values()) == 2
    with DiveDatabase(run.dive_directory) as database:
        labels = [label for *_, label in database.get_markers()]
    assert labels == ["Record button on", "Record button off"]


@pytest.mark.parametrize("scheme", ["tcp", "udpout"])
def test_client_connection_receives_readings_after_noise(tmp_path, scheme):
    kind = socket.SOCK_STREAM if scheme == "tcp" else socket.SOCK_DGRAM
    port, rng = find_free_port(kind), random.Random(0)
    with (
        start_live_run(tmp_path, "--mavlink", f"{scheme}:{HOST}:{port}") as run,
        socket.socket(type=kind) as server,
    ):
        server.bind((HOST, port))
        server.settimeout(TIMEOUT_S)
        if scheme == "tcp":
            server.listen()
            connection = server.accept()[0]
        else:
            (connection := server.dup()).connect(server.recvfrom(99)[1])
        with connection:
            station = GroundStation(connection)
            for _ in range(50):
                start_byte = rng.choice([b"\xfd", b"\xfe", b""])
                station.write(start_byte + rng.randbytes(rng.randrange(1, 99)))

            def exchange_temperature():
                common.MAVLink(station, 1, 1).scaled_pressure2_send(0, 1013, 0, 1253)
                return run.get_status()["telemetry"]["water_temp_c"]

            assert wait_until(exchange_temperature) == 12.53
