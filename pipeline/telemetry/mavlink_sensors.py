"""Decodes one vehicle's MAVLink sensor messages, and tracks which of its sensors are valid."""

import math
from collections.abc import Mapping
from typing import Any

from finwake.pipeline.telemetry.types import MIN_DROPOUT_DEPTH_M

UNKNOWN_UINT16 = 65535
INVALID_SIGNAL_QUALITY = 1  # 0 means that the quality is unknown
INVALID_ECHO_TIMEOUT_S = 3.0  # for which an invalid DISTANCE_SENSOR invalidates RANGEFINDER
MAX_HULL_PRESSURE_HPA = 1150.0
SEA_LEVEL_PRESSURE_HPA = 1013.0
MIN_PRESSURE_GRADIENT_HPA_M = 50.0  # half that of water
MIN_TEST_DEPTH_M = 1.0
MIN_TEST_DEPTH_CHANGE_M = 0.5
THERMOMETER_TIMEOUT_MESSAGES = 10  # SCALED_PRESSURE2 messages since the last SCALED_PRESSURE3
_DOWNWARD = (25, "MAV_SENSOR_ROTATION_PITCH_270")
_DEPTH_SENSOR = (8, "ABSOLUTE_PRESSURE")  # ArduSub reports only the external sensor under it
_RANGEFINDER = (256, "LASER_POSITION")
_EKF_POSITION = (8 | 16, "EKF_POS_HORIZ")  # relative or absolute: a DVL or an acoustic fix
_EKF_NO_FIX = (128, "EKF_CONST_POS_MODE")
_NAMED_VALUES = {"Lights1": "lights", "CamTilt": "tilt"}


class VehicleSensors:
    def __init__(self) -> None:
        self._has_fix = False
        self._is_depth_sensor_healthy = self._is_rangefinder_healthy = True
        self._first_health: tuple[bool, bool] | None = None
        self._first_depth_m: float | None = None  # these two exclude exact zeros
        self._latest_depth_m: float | None = None
        self._range_limits_m = 0.0, math.inf
        self._invalid_echo_s = -math.inf
        self._hull_pressure_hpa = SEA_LEVEL_PRESSURE_HPA
        self._reference: tuple[float, float] | None = None  # a depth, and barometer 2's pressure
        self._is_barometer_external: bool | None = None
        self._is_classification_final = self._has_thermometer = False
        # The first SCALED_PRESSURE2 is sent before the first SCALED_PRESSURE3 that outranks it.
        self._thermometer_age_messages = THERMOMETER_TIMEOUT_MESSAGES - 1

    def rewind(self) -> None:
        """Prepare to decode a log again, keeping what the first pass found about the hardware."""
        self._has_fix, self._invalid_echo_s = False, -math.inf
        health = self._first_health or (True, True)
        self._is_depth_sensor_healthy, self._is_rangefinder_healthy = health
        self._latest_depth_m = self._first_depth_m
        self._is_classification_final = True
        self._thermometer_age_messages = THERMOMETER_TIMEOUT_MESSAGES

    def decode_message(
        self, message_type: str, fields: Mapping[str, Any], is_from_autopilot: bool, time_s: float
    ) -> dict[str, float]:
        match message_type:
            case "RANGEFINDER":  # sent whatever the sensor's status
                has_echo = time_s - self._invalid_echo_s > INVALID_ECHO_TIMEOUT_S
                if has_echo and self._is_rangefinder_healthy:
                    return self._validate_range(round(fields["distance"], 3))
            case "DISTANCE_SENSOR" if unwrap_enum(fields["orientation"]) in _DOWNWARD:
                return self._decode_distance(fields, time_s)
            case _ if not is_from_autopilot:  # only an echo sounder's driver is its own sender
                pass
            case "SYS_STATUS":
                self._update_health(fields)
            case "GLOBAL_POSITION_INT":
                return self._decode_position(fields)
            case "SCALED_PRESSURE":  # always inside the hull
                self._hull_pressure_hpa = float(fields["press_abs"])
            case "SCALED_PRESSURE2":
                return self._decode_second_barometer(fields)
            case "SCALED_PRESSURE3":
                self._has_thermometer, self._thermometer_age_messages = True, 0
                return {"water_temp_c": fields["temperature"] / 100}
            case "EKF_STATUS_REPORT":
                flags = unwrap_enum(fields["flags"])
                has_position = _has_flag(flags, _EKF_POSITION)
                self._has_fix = has_position and not _has_flag(flags, _EKF_NO_FIX)
            case "VFR_HUD" if self._has_fix:  # without a fix, the speed is noise
                return {"speed_m_s": round(fields["groundspeed"], 3)}
            case "NAMED_VALUE_FLOAT":  # a log in JSON has the name as a list of characters
                if name := _NAMED_VALUES.get("".join(fields["name"]).partition("\0")[0]):
                    return {name: round(fields["value"], 3)}
        return {}

    def _update_health(self, fields: Mapping[str, Any]) -> None:
        present = unwrap_enum(fields["onboard_control_sensors_present"])
        healthy = unwrap_enum(fields["onboard_control_sensors_health"])
        health = (
            not present or _has_flag(healthy, _DEPTH_SENSOR),
            not _has_flag(present, _RANGEFINDER) or _has_flag(healthy, _RANGEFINDER),
        )
        self._is_depth_sensor_healthy, self._is_rangefinder_healthy = health
        self._first_health = self._first_health or health

    def _decode_position(self, fields: Mapping[str, Any]) -> dict[str, float]:
        readings = {"latitude_deg": fields["lat"] / 1e7, "longitude_deg": fields["lon"] / 1e7}
        if fields["hdg"] != UNKNOWN_UINT16:
            readings["heading_deg"] = fields["hdg"] / 100 % 360
        if not self._is_depth_sensor_healthy:
            return readings
        if depth_m := -fields["relative_alt"] / 1000:
            self._first_depth_m, self._latest_depth_m = self._first_depth_m or depth_m, depth_m
        # Exactly 0 is a measurement only from a sensor that has just measured a depth near 0.
        if depth_m or abs(self._latest_depth_m or math.inf) <= MIN_DROPOUT_DEPTH_M:
            readings["depth_m"] = depth_m
        return readings

    def _decode_distance(self, fields: Mapping[str, Any], time_s: float) -> dict[str, float]:
        max_distance_cm = fields.get("max_distance") or math.inf
        self._range_limits_m = fields.get("min_distance", 0) / 100, max_distance_cm / 100
        readings = self._validate_range(fields["current_distance"] / 100)
        if fields.get("signal_quality") == INVALID_SIGNAL_QUALITY:
            readings = {}
        self._invalid_echo_s = -math.inf if readings else time_s
        return readings

    def _validate_range(self, distance_m: float) -> dict[str, float]:
        low_m, high_m = self._range_limits_m
        is_valid = low_m <= distance_m <= high_m and 0 < distance_m != UNKNOWN_UINT16 / 100
        return {"altitude_m": distance_m} if is_valid else {}

    def _decode_second_barometer(self, fields: Mapping[str, Any]) -> dict[str, float]:
        """It is usually the depth sensor, but some boards have two barometers in the hull."""
        self._thermometer_age_messages += 1
        if not self._is_classification_final:
            self._classify_second_barometer(fields.get("press_abs", math.inf))
        if self._is_barometer_external is None:
            is_water = not self._has_thermometer
        else:
            is_water = self._is_barometer_external
        is_outranked = self._thermometer_age_messages <= THERMOMETER_TIMEOUT_MESSAGES and (
            self._has_thermometer or not self._is_barometer_external
        )
        if is_water and not is_outranked and self._is_depth_sensor_healthy:
            return {"water_temp_c": fields["temperature"] / 100}
        return {}

    def _classify_second_barometer(self, pressure_hpa: float) -> None:
        depth_m = self._latest_depth_m
        if pressure_hpa > MAX_HULL_PRESSURE_HPA:
            self._is_barometer_external = True
        elif depth_m is not None:
            self._reference = self._reference or (depth_m, pressure_hpa)
            change_m, change_hpa = depth_m - self._reference[0], pressure_hpa - self._reference[1]
            if abs(change_m) >= MIN_TEST_DEPTH_CHANGE_M:
                self._is_barometer_external = change_hpa / change_m > MIN_PRESSURE_GRADIENT_HPA_M
            elif depth_m >= MIN_TEST_DEPTH_M:
                excess_hpa = pressure_hpa - self._hull_pressure_hpa
                self._is_barometer_external = excess_hpa / depth_m > MIN_PRESSURE_GRADIENT_HPA_M


def unwrap_enum(value: Any) -> Any:
    """Return an enum or bit field without the object in which a log in JSON wraps it."""
    return value.get("type", value.get("bits")) if isinstance(value, Mapping) else value


def _has_flag(flags: int | str, flag: tuple[int, str]) -> bool:
    """`flag` is a bit mask, and the part of its name that a log in JSON has instead."""
    return flag[1] in flags if isinstance(flags, str) else bool(flags & flag[0])
