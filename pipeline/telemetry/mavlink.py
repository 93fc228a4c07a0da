"""Turns a vehicle's MAVLink messages into readings, whether they come live or from a log."""

from collections.abc import Mapping
from typing import Any

from finwake.pipeline.telemetry.mavlink_sensors import VehicleSensors, unwrap_enum
from finwake.pipeline.telemetry.types import filter_valid_readings

AUTOPILOT_COMPONENT = 1
GROUND_STATION_SYSTEM = 255
# Heartbeats come at 1 Hz, so a boat has identified itself within this time.
IDENTIFICATION_TIMEOUT_S = 3.0
# A log in JSON has an enum's name where the wire format has its number.
_SUBMARINE = (12, "MAV_TYPE_SUBMARINE")
_SURFACE_VESSEL = (10, 11, "MAV_TYPE_GROUND_ROVER", "MAV_TYPE_SURFACE_BOAT")


def is_submarine_heartbeat(message_type: str, fields: Mapping[str, Any]) -> bool:
    return message_type == "HEARTBEAT" and _get_vehicle_type(fields) in _SUBMARINE


def _get_vehicle_type(heartbeat: Mapping[str, Any]) -> Any:
    return unwrap_enum(heartbeat.get("type", heartbeat.get("mavtype")))


class MavlinkDecoder:
    """Takes one link's messages in order, since earlier ones say which later ones are valid."""

    MESSAGE_TYPES = (
        "HEARTBEAT",
        "SYS_STATUS",
        "EKF_STATUS_REPORT",
        "GLOBAL_POSITION_INT",
        "SCALED_PRESSURE",
        "SCALED_PRESSURE2",
        "SCALED_PRESSURE3",
        "RANGEFINDER",
        "DISTANCE_SENSOR",
        "VFR_HUD",
        "NAMED_VALUE_FLOAT",
    )

    def __init__(self) -> None:
        self.vehicle_address: tuple[int, int] | None = None  # the submarine's system and component
        self.surface_systems: set[int] = set()
        self.sensors: dict[int, VehicleSensors] = {}  # by system
        self._first_message_s: dict[int, float] = {}  # of each system's autopilot

    def read_message(
        self,
        message_type: str,
        fields: Mapping[str, Any],
        system: int,
        component: int,
        time_s: float = 0,
    ) -> dict[str, float]:
        """Return a message's readings: none if it is another sender's, unknown or malformed."""
        if message_type == "HEARTBEAT":
            if is_submarine_heartbeat(message_type, fields):
                self.vehicle_address = self.vehicle_address or (system, component)
            elif _get_vehicle_type(fields) in _SURFACE_VESSEL:
                self.surface_systems.add(system)
        if component == AUTOPILOT_COMPONENT and system != GROUND_STATION_SYSTEM:
            self._first_message_s.setdefault(system, time_s)
        autopilot = self.select_autopilot(time_s)
        if autopilot and system in (autopilot[0], GROUND_STATION_SYSTEM):
            return self.decode_message(autopilot, message_type, fields, (system, component), time_s)
        # Another system may prove to be the vehicle, so its sensor state is kept up to date.
        self.decode_message(
            (system, AUTOPILOT_COMPONENT), message_type, fields, (system, component), time_s
        )
        return {}

    def select_autopilot(self, time_s: float) -> tuple[int, int] | None:
        """The submarine or, failing that, the first autopilot that is not a surface vessel's."""
        if self.vehicle_address:
            return self.vehicle_address
        for system, first_s in self._first_message_s.items():
            if system not in self.surface_systems and time_s - first_s >= IDENTIFICATION_TIMEOUT_S:
                return system, AUTOPILOT_COMPONENT
        return None

    def decode_message(
        self,
        autopilot: tuple[int, int],
        message_type: str,
        fields: Mapping[str, Any],
        sender: tuple[int, int],
        time_s: float,
    ) -> dict[str, float]:
        """Return the valid readings in a message about the vehicle of `autopilot`."""
        if autopilot[0] not in self.sensors:
            self.sensors[autopilot[0]] = VehicleSensors()
        try:
            readings = self.sensors[autopilot[0]].decode_message(
                message_type, fields, sender == autopilot, time_s
            )
            return filter_valid_readings({name: float(value) for name, value in readings.items()})
        except KeyError, TypeError, ValueError, OverflowError:
            return {}
