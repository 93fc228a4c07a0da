import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from finwake.pipeline.telemetry.mavlink import MavlinkDecoder
from finwake.pipeline.telemetry.types import TELEMETRY_FIELDS

POSITION = {"relative_alt": -12_340, "hdg": 22176, "lat": 483861413, "lon": -1246305741}


@pytest.fixture
def read_message():
    decoder = MavlinkDecoder()
    decoder.read_message("HEARTBEAT", {"type": 6, "autopilot": 8}, 255, 190)
    decoder.read_message("HEARTBEAT", {"type": 12, "autopilot": 3}, 1, 1)
    return lambda message_type, sender=(1, 1), **fields: decoder.read_message(
        message_type, fields, *sender
    )


def test_position_is_in_metres_and_degrees_with_depth_positive_down(read_message):
    assert read_message("GLOBAL_POSITION_INT", **POSITION) == {
        "depth_m": 12.34,
        "heading_deg": 221.76,
        "latitude_deg": 48.3861413,
        "longitude_deg": -124.6305741,
    }


def test_unknown_heading_and_position_are_omitted(read_message):
    fields = POSITION | {"hdg": 65535, "lat": 0, "lon": 0}
    assert read_message("GLOBAL_POSITION_INT", **fields) == {"depth_m": 12.34}


@pytest.mark.parametrize("sender", [(2, 1), (1, 191), (255, 190), (255, 1)])
def test_other_senders_are_not_the_vehicle(read_message, sender):
    assert read_message("GLOBAL_POSITION_INT", sender, **POSITION) == {}


def test_water_temperature_prefers_thermometer_and_excludes_hull_sensor(read_message):
    assert read_message("SCALED_PRESSURE", temperature=4200) == {}
    assert read_message("SCALED_PRESSURE2", temperature=1253) == {"water_temp_c": 12.53}
    assert read_message("SCALED_PRESSURE3", temperature=900) == {"water_temp_c": 9}
    later = [read_message("SCALED_PRESSURE2", temperature=1253) for _ in range(20)]
    assert (later[0], later[-1]) == ({}, {"water_temp_c": 12.53})


def test_second_barometer_with_low_pressure_at_depth_is_internal(read_message):
    read_message("GLOBAL_POSITION_INT", **POSITION)
    assert read_message("SCALED_PRESSURE2", temperature=900, press_abs=2250) == {"water_temp_c": 9}
    assert read_message("SCALED_PRESSURE2", temperature=4200, press_abs=1020) == {}
    read_message("GLOBAL_POSITION_INT", **POSITION | {"relative_alt": 0})
    assert read_message("SCALED_PRESSURE2", temperature=4200, press_abs=1020) == {}


def test_altitude_requires_downward_rangefinder_with_valid_echo(read_message):
    rangefinder_fields = {
        "message_type": "DISTANCE_SENSOR",
        "sender": (1, 194),
        "current_distance": 150,
    }
    assert read_message(**rangefinder_fields, orientation=25) == {"altitude_m": 1.5}
    assert read_message(**rangefinder_fields, orientation=0) == {}
    assert read_message("RANGEFINDER", distance=2.25) == {"altitude_m": 2.25}
    assert read_message("RANGEFINDER", distance=0.0) == {}
    for invalid_fields in ({"signal_quality": 1}, {"max_distance": 149}, {"min_distance": 151}):
        assert read_message(**rangefinder_fields, orientation=25, **invalid_fields) == {}
        assert read_message("RANGEFINDER", distance=1.5) == {}


def test_rangefinder_out_of_range_or_unhealthy_gives_no_altitude(read_message):
    read_message("DISTANCE_SENSOR", orientation=25, current_distance=150, max_distance=5000)
    assert read_message("RANGEFINDER", distance=49.0) == {"altitude_m": 49}
    assert read_message("RANGEFINDER", distance=87.0) == {}
    read_message(
        "SYS_STATUS", onboard_control_sensors_present=264, onboard_control_sensors_health=8
    )
    assert read_message("RANGEFINDER", distance=2.0) == {}


def test_zero_depth_is_a_reading_only_next_to_a_shallow_depth(read_message):
    depths_m = [
        read_message("GLOBAL_POSITION_INT", **POSITION | {"relative_alt": -depth_mm}).get("depth_m")
        for depth_mm in (0, 0, 20, 0, 9000, 0, 0)
    ]
    assert depths_m == [None, None, 0.02, 0, 9, None, None]


@pytest.mark.parametrize(("present", "health"), [(15, 7), (7, 7), ("3D_GYRO", "3D_GYRO")])
def test_vehicle_without_depth_sensor_gives_no_depth_or_water_temperature(
    read_message, present, health
):
    read_message(
        "SYS_STATUS", onboard_control_sensors_present=present, onboard_control_sensors_health=health
    )
    assert "depth_m" not in read_message("GLOBAL_POSITION_INT", **POSITION)
    assert not any(
        read_message("SCALED_PRESSURE2", temperature=4200, press_abs=1010) for _ in range(3)
    )


@pytest.mark.parametrize(("gradient_hpa_m", "expected"), [(0, {}), (98, {"water_temp_c": 20})])
def test_second_barometer_is_classified_in_shallow_water(read_message, gradient_hpa_m, expected):
    for depth_m in (0.1, 0.8):
        read_message("GLOBAL_POSITION_INT", **POSITION | {"relative_alt": -1000 * depth_m})
        pressure_hpa = 900 + gradient_hpa_m * depth_m
        readings = read_message("SCALED_PRESSURE2", temperature=2000, press_abs=pressure_hpa)
    assert readings == expected


def test_boat_is_ignored_before_the_first_submarine_heartbeat():
    decoder = MavlinkDecoder()
    assert decoder.read_message("GLOBAL_POSITION_INT", POSITION, 2, 1, time_s=0) == {}
    decoder.read_message("HEARTBEAT", {"type": 11}, 2, 1, time_s=1)
    assert decoder.read_message("GLOBAL_POSITION_INT", POSITION, 2, 1, time_s=600) == {}
    decoder.read_message("HEARTBEAT", {"type": 12}, 1, 1, time_s=601)
    assert (
        decoder.read_message("GLOBAL_POSITION_INT", POSITION, 1, 1, time_s=601)["depth_m"] == 12.34
    )


def test_autopilot_without_heartbeat_is_used_after_the_identification_timeout():
    decoder = MavlinkDecoder()
    assert decoder.read_message("GLOBAL_POSITION_INT", POSITION, 1, 1, time_s=0) == {}
    assert decoder.read_message("GLOBAL_POSITION_INT", POSITION, 1, 1, time_s=4)["depth_m"] == 12.34


@pytest.mark.parametrize(("flags", "expected"), [(831, {"speed_m_s": 0.4}), (167, {}), (0, {})])
def test_speed_needs_a_fix(read_message, flags, expected):
    read_message("EKF_STATUS_REPORT", flags=flags)
    assert read_message("VFR_HUD", groundspeed=0.4, alt=-99) == expected


def test_json_encoding_yields_equal_readings(read_message):
    assert read_message("NAMED_VALUE_FLOAT", name=list("Lights1\0\0\0"), value=0.5) == {
        "lights": 0.5
    }
    orientation = {"type": "MAV_SENSOR_ROTATION_PITCH_270"}
    assert read_message("DISTANCE_SENSOR", orientation=orientation, current_distance=80) == {
        "altitude_m": 0.8
    }


@given(
    st.sampled_from(MavlinkDecoder.MESSAGE_TYPES),
    st.dictionaries(
        st.sampled_from([*POSITION, "temperature", "distance", "name", "value", "flags", "type"]),
        st.none() | st.floats() | st.integers() | st.sampled_from(["CamTilt", [], {}]),
    ),
)
def test_any_fields_give_only_finite_known_readings(message_type, fields):
    decoder = MavlinkDecoder()
    decoder.read_message("HEARTBEAT", {"type": 12}, 1, 1)
    readings = decoder.read_message(message_type, fields, 1, 1)
    assert set(readings) <= set(TELEMETRY_FIELDS)
    assert all(map(math.isfinite, readings.values()))
