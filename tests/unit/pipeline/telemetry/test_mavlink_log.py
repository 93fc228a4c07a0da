import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from telemetry_logs import NOON_UTC_S, write_tlog

from finwake.pipeline.telemetry.catalog import LogCatalog
from finwake.pipeline.telemetry.clock_steps import find_clock_steps
from finwake.pipeline.telemetry.reader import TelemetryLog
from finwake.pipeline.telemetry.types import LogParseOptions
from finwake.pipeline.telemetry.video_start import VideoStartTime

LINK = mavlink.MAVLink(None)
SUBMARINE, BOAT = (LINK.heartbeat_encode(kind, 3, 0, 0, 4) for kind in (12, 11))


def create_position(boot_s, depth_m, latitude_deg=48):
    latitude, altitude_mm = latitude_deg * 10**7, round(-1000 * depth_m)
    return LINK.global_position_int_encode(
        round(1000 * boot_s), latitude, 10**8, 0, altitude_mm, 0, 0, 0, 0
    )


def write_stepped_tlog(path, step_s):
    """Depth is 10 m plus the elapsed seconds. The clock steps after 10 s."""
    records = [
        (NOON_UTC_S + elapsed_s + step_s * (elapsed_s >= 10), 1, message)
        for elapsed_s in np.arange(0, 20, 0.25).tolist()
        for message in (SUBMARINE, create_position(300 + elapsed_s, 10 + elapsed_s))
    ]
    return write_tlog(path, records)


@pytest.mark.parametrize("step_s", [-864_000, -3600, -5, -1, 1, 5, 3600, 864_000])
def test_clock_step_is_removed_and_reported(tmp_path, step_s):
    log = TelemetryLog(write_stepped_tlog(tmp_path / "a.tlog", step_s), LogParseOptions())
    depth = log.series["depth_m"]
    assert (log.start_time_s, log.end_time_s) == (NOON_UTC_S + step_s, NOON_UTC_S + step_s + 19.75)
    assert depth.values == pytest.approx(10 + depth.times_s - log.start_time_s)
    assert f"{step_s:+.1f} s" in log.warnings[0]
    # A video that was named by this clock, before or after the step, keeps its elapsed time.
    assert log.correct_time_s(NOON_UTC_S + 2) - log.start_time_s == 2
    assert log.correct_time_s(NOON_UTC_S + step_s + 17) - log.start_time_s == 17


def test_log_that_starts_on_a_wrong_date_is_found_by_its_end(tmp_path):
    path = write_stepped_tlog(tmp_path / "a.tlog", 864_000)
    path.write_bytes(path.read_bytes() + path.read_bytes()[-2000:] * 40)
    start = VideoStartTime("utc", NOON_UTC_S + 864_015, "")
    assert (
        LogCatalog([], LogParseOptions())
        .find_adjacent_logs([tmp_path / "v.mp4"], start, False)[0]
        .path
        == path
    )


@given(st.integers(50, 700), st.floats(0.6, 12), st.sampled_from([0, -7, 90]))
def test_latency_outage_and_reboot_are_not_clock_steps(stall_index, stall_s, step_s):
    elapsed_s = np.arange(1, 1500) / 5
    elapsed_s[1200:] += 100  # an outage
    wall_s, boot_s = NOON_UTC_S + elapsed_s, elapsed_s.copy()
    wall_s[stall_index:] = np.maximum(wall_s[stall_index:], wall_s[stall_index] + stall_s)
    boot_s[1300:] -= boot_s[1299]
    wall_s[1000:] += step_s
    expected = [(1000, pytest.approx(step_s))] if step_s else []
    assert find_clock_steps(wall_s, boot_s) == expected


def test_only_submarine_messages_are_used_from_the_start_of_a_log(tmp_path):
    records = [
        (NOON_UTC_S + second, system, create_position(second, 5, latitude_deg))
        for second in range(10)
        for system, latitude_deg in ((2, 50), (1, 48))
    ]
    log = TelemetryLog(
        write_tlog(tmp_path / "a.tlog", [*records, (NOON_UTC_S + 10, 1, SUBMARINE)]),
        LogParseOptions(),
    )
    assert log.series["latitude_deg"].values.tolist() == [48] * 10


def test_boat_log_has_a_position_and_no_depth(tmp_path):
    records = [(NOON_UTC_S, 2, BOAT), (NOON_UTC_S + 1, 2, create_position(1, 0.3))]
    log = TelemetryLog(write_tlog(tmp_path / "a.tlog", records), LogParseOptions())
    assert log.is_surface_vessel
    assert set(log.series) == {"heading_deg", "latitude_deg", "longitude_deg"}


@pytest.mark.parametrize(("gradient_hpa_m", "expected_count"), [(0, 0), (98, 20)])
def test_hull_barometer_is_excluded_on_deck_too(tmp_path, gradient_hpa_m, expected_count):
    records = [
        (NOON_UTC_S + second, 1, message)
        for second, depth_m in enumerate([0.05] * 15 + [1, 2, 3, 2, 0.1])
        for message in (
            SUBMARINE,
            create_position(second, depth_m),
            LINK.scaled_pressure2_encode(1000 * second, 1010 + gradient_hpa_m * depth_m, 0, 2500),
        )
    ]
    series = TelemetryLog(write_tlog(tmp_path / "a.tlog", records), LogParseOptions()).series.get(
        "water_temp_c"
    )
    assert (len(series.values) if series else 0) == expected_count
