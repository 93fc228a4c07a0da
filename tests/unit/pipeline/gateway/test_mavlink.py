import time

import pytest
from frame_results import create_live_state
from pymavlink.dialects.v20 import common

from finwake.pipeline.gateway.endpoints import open_mavlink_endpoint
from finwake.pipeline.gateway.mavlink import MavlinkConnection
from finwake.pipeline.monitoring.status import RecordingStatus

SUBMARINE, BOAT = common.MAV_TYPE_SUBMARINE, common.MAV_TYPE_SURFACE_BOAT
ENCODER = common.MAVLink(None, 1, 1)  # ArduPilot's default ids, on every kind of vehicle


class Receiver:
    """Gives datagrams to a connection that is never run, so that no packet is sent."""

    def __init__(self, endpoint, run_directory, monkeypatch):
        self._endpoint, self._run_directory = endpoint, run_directory
        self._monkeypatch = monkeypatch
        self.restart_gateway()

    def restart_gateway(self):
        self.state, recording = create_live_state(self._run_directory), (True, "", None, None)
        self.connection = MavlinkConnection(
            self._endpoint, self.state, None, lambda: RecordingStatus(*recording)
        )

    def receive_message(self, host, message):
        self.connection.datagram_received(message.pack(ENCODER), (host, 14550))

    def is_reading_accepted(self, host, vehicle_type, start_time_s):
        """Send 4 s of positions, with heartbeats unless `vehicle_type` is None."""
        for time_s in (start_time_s, start_time_s + 4):
            self._monkeypatch.setattr(time, "monotonic", lambda time_s=time_s: time_s)
            if vehicle_type is not None:
                self.receive_message(host, ENCODER.heartbeat_encode(vehicle_type, 3, 0, 0, 4))
            position = ENCODER.global_position_int_encode(0, 10**8, 10**8, *[0] * 6)
            self.receive_message(host, position)
        return "latitude_deg" in self.state.telemetry.get_fresh_values(time_s)

    def is_command_accepted(self, host):
        marker_count = len(self.state.persistent.markers)
        for command_id in (common.MAV_CMD_VIDEO_START_CAPTURE, common.MAV_CMD_VIDEO_STOP_CAPTURE):
            self.receive_message(host, ENCODER.command_long_encode(0, 0, command_id, *[0] * 8))
        return len(self.state.persistent.markers) > marker_count


@pytest.fixture
def receiver(tmp_path, monkeypatch):
    endpoint = open_mavlink_endpoint("udpin:127.0.0.1:0")
    with endpoint.listener:
        yield Receiver(endpoint, tmp_path, monkeypatch)


@pytest.mark.parametrize("vehicle_type", [None, BOAT])
def test_host_that_is_not_a_vehicle_is_ignored_before_the_vehicle(receiver, vehicle_type):
    assert not receiver.is_reading_accepted("other", vehicle_type, 0)
    assert not receiver.is_command_accepted("other")
    assert ("boat" in receiver.connection.get_link_error()) == (vehicle_type == BOAT)
    assert receiver.is_reading_accepted("vehicle", SUBMARINE, 10)


@pytest.mark.parametrize("vehicle_type", [None, BOAT, SUBMARINE])
@pytest.mark.parametrize("is_restarted", [False, True])
def test_other_host_is_ignored_while_the_vehicle_is_silent(receiver, vehicle_type, is_restarted):
    assert receiver.is_reading_accepted("vehicle", SUBMARINE, 0)
    if is_restarted:
        receiver.restart_gateway()
    assert not receiver.is_reading_accepted("other", vehicle_type, 600)
    assert not receiver.is_command_accepted("other")
    assert ("at other" in receiver.connection.get_link_error()) == (vehicle_type == SUBMARINE)
    assert receiver.is_reading_accepted("vehicle", SUBMARINE, 700)
    assert receiver.is_command_accepted("vehicle")


def test_generic_autopilot_is_the_vehicle_until_a_submarine_appears(receiver):
    assert receiver.is_reading_accepted("generic", common.MAV_TYPE_GENERIC, 0)
    assert receiver.is_reading_accepted("vehicle", SUBMARINE, 10)
    assert not receiver.is_reading_accepted("generic", common.MAV_TYPE_GENERIC, 20)
