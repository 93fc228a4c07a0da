import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from telemetry_logs import (
    NOON_UTC_S,
    write_cockpit_subtitles,
    write_dataflash,
    write_mcap,
    write_nmea,
    write_qgc_subtitles,
    write_sample_tlog,
)

from finwake.pipeline.telemetry.reader import TelemetryLog
from finwake.pipeline.telemetry.types import LogParseOptions, TelemetrySeries
from finwake.stages.core.errors import FinwakeError

FORMATS = [
    (write_sample_tlog, "a.tlog", "utc", NOON_UTC_S),
    (write_dataflash, "a.BIN", "own", 300),
    (write_mcap, "a.mcap", "utc", NOON_UTC_S),
    (write_qgc_subtitles, "a.ass", "video", 0),
    (write_cockpit_subtitles, "a.ass", "video", 0),
]


def get_value_at(log, field_name, time_s):
    return log.series[field_name].interpolate_values(np.array([time_s]))[0]


@pytest.mark.parametrize(("write", "name", "clock", "start_s"), FORMATS)
def test_format_yields_depth_in_metres_and_water_temperature(tmp_path, write, name, clock, start_s):
    log = TelemetryLog(write(tmp_path / name), LogParseOptions())
    assert (log.clock, log.start_time_s) == (clock, start_s)
    assert get_value_at(log, "depth_m", start_s + 4.5) == 14.5
    assert get_value_at(log, "water_temp_c", start_s + 4.5) == 9
    assert set(log.series) <= {"depth_m", "water_temp_c", "heading_deg"}


@pytest.mark.parametrize(("write", "name", "clock", "start_s"), FORMATS)
def test_truncated_log_yields_only_valid_samples(tmp_path, write, name, clock, start_s):
    content = write(tmp_path / name).read_bytes()
    for size_bytes in range(len(content) // 2, len(content) // 2 + 200, 7):
        (tmp_path / name).write_bytes(content[:size_bytes])
        depth = TelemetryLog(tmp_path / name, LogParseOptions()).series["depth_m"]
        assert depth.times_s[-1] - start_s > 6
        assert depth.values == pytest.approx(10 + depth.times_s - start_s, abs=1e-3)


@pytest.mark.parametrize(("write", "name", "clock", "start_s"), FORMATS[:3])
def test_corruption_affects_only_the_corrupt_range(tmp_path, write, name, clock, start_s):
    content = bytearray(write(tmp_path / name).read_bytes())
    content[len(content) // 3 : len(content) // 3 + 40] = b"\x55" * 40
    (tmp_path / name).write_bytes(content)
    log = TelemetryLog(tmp_path / name, LogParseOptions())
    assert (
        get_value_at(log, "depth_m", start_s + 1),
        get_value_at(log, "depth_m", start_s + 19),
    ) == (11, 29)
    assert log.end_time_s == start_s + 19.75


def test_nmea_crosses_midnight_and_skips_bad_fixes(tmp_path):
    sentences = [
        "GNGGA,235959.00,4730.000,N,12215.000,W,1,9,0.9,8,M,0,M,,",
        "GNRMC,000000.00,A,4730.060,N,12215.000,W,2.0,10,160124,,,A",
        "HEHDT,271.5,T",
        "YXMTW,9.5,C",
        "GNRMC,000001.00,V,0100.000,N,00100.000,E,0,0,160124,,,N",
    ]
    path = write_nmea(tmp_path / "gps.txt", sentences)
    path.write_text(path.read_text() + "$HEHDT,27")
    log, midnight = TelemetryLog(path, LogParseOptions()), NOON_UTC_S + 43200
    assert (log.clock, log.start_time_s) == ("utc", midnight - 1)
    assert log.series["latitude_deg"].values == pytest.approx([47.5, 47.501])
    names = "longitude_deg", "speed_m_s", "heading_deg", "water_temp_c"
    assert [get_value_at(log, name, midnight + 1) for name in names] == [-122.25, 1.029, 271.5, 9.5]


def read_table(tmp_path, text, **options):
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    return TelemetryLog(tmp_path / "log.csv", LogParseOptions(**options))


@pytest.mark.parametrize(
    "text",
    [
        "utc,depth_m,water_temp_c\n2024-01-15T12:00:00Z,10.5,9\n2024-01-15T12:00:01Z,11.5,9\n",
        "\ufeffDive 3, time and depth\r\n\r\nTime (UTC);Depth (m);Temp °C\r\n"
        "15.01.2024 12:00:00;10,5;9,0\r\n;;\r\n15.01.2024 12:00:01;11,5;9,0\r\n",
        '"Date Time, GMT-07:00",DEPTH [M],"Temp, °F"\n'
        '1/15/24 5:00:01 AM,"11,5",48.2\n1/15/24 5:00:00 AM,"10,5",48.2',
        "timestamp\tdepth\ttemp\n15 Jan 2024 09:00:00 GMT-3\t10.5 m\t9 C\n"
        "15 Jan 2024 09:00:01 GMT-3\t11.5 m\t9 C\n",
        "time,depth,temperature\nUTC,m,degree_C\n"
        "2024/01/15 12:00:00Z,10.5,9\n2024/01/15 12:00:01Z,11.5,-9999\n",
        "DATE,TIME,UNIXTIME,DEPTH,ALT,LAT_DD,LON_DD,TEMP_C\n"
        f"01/15/2024,12:00:00,{NOON_UTC_S},-10.5,,,,9\n"
        f"01/15/2024,12:00:01,{NOON_UTC_S + 1},-11.5,,,,9\n",
        "time utc,depth_m,temp_c\n,m,°C\n45306.5,10.5,9\n45306.50001157407,11.5,9\n",
        "date,time utc,depth_m,temp_c\n45306,12:00:00,(10.5),9\n45306,12:00:01,11.5-,9\n",
        "date,time utc,depth_m,temp_c\n2024-01-15 00:00:00,0.5,10.5,9\n"
        "2024-01-15 00:00:00,0.50001157407,11.5,9\n",
        f"epoch_ms,depth_cm,temp_c,Current\n{NOON_UTC_S}000,1050,9,3\n"
        f"{NOON_UTC_S + 1}000,1150,9,3\n",
    ],
)
def test_csv_variants_yield_equal_series(tmp_path, text):
    log = read_table(tmp_path, text)
    assert (log.clock, log.start_time_s, set(log.series)) == (
        "utc",
        NOON_UTC_S,
        {"depth_m", "water_temp_c"},
    )
    assert (
        get_value_at(log, "depth_m", NOON_UTC_S + 0.5),
        get_value_at(log, "water_temp_c", NOON_UTC_S + 0.5),
    ) == (
        11,
        9,
    )


@pytest.mark.parametrize(("unit", "depth", "sentinel"), [("m", 10, -9999), ("ft", -32.81, 9999)])
def test_sentinel_is_removed_and_does_not_invert_depth(tmp_path, unit, depth, sentinel):
    log = read_table(tmp_path, f"time_s,depth_{unit}\n0,{depth}\n1,{sentinel}\n2,{depth}\n")
    assert log.series["depth_m"].values == pytest.approx([10, 10], abs=0.001)


def test_qgroundcontrol_csv_requires_units(tmp_path):
    text = (
        "Timestamp,altitudeRelative,temperature.temperature1,temperature.temperature2,"
        "temperature.temperature3,apmSubInfo.lights1\n2024-01-15 04:00:00.000,-10,99,50,--.--,1\n"
    )
    with pytest.raises(FinwakeError, match=r"names no unit.*--units"):
        read_table(tmp_path, text)
    assert read_table(tmp_path, text, units="imperial").clock == "local"
    log = read_table(tmp_path, text, units="ft,F", timezone="America/Los_Angeles")
    assert [get_value_at(log, name, NOON_UTC_S) for name in log.series] == [3.048, 10, 0.01]


def test_ambiguous_date_requires_date_order(tmp_path):
    text = "date,time,depth_m\n10/6/2022,13:50:40,1\n10/6/2022,13:50:41,2\n"
    log = read_table(tmp_path, text, timezone="UTC")
    assert (log.clock, log.end_time_s - log.start_time_s) == ("own", 1)
    assert "--date-order" in log.warnings[0]
    june, october = (read_table(tmp_path, text, date_order=order) for order in ("dmy", "mdy"))
    assert october.start_time_s - june.start_time_s == 118 * 86400


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('time_s,depth_m\n0,"1,234"\n', "decimal comma or a thousands separator"),
        ("time_s,depth_m\ns,ft\n0,1\n", "depth_m has another unit under it"),
        ("time_s,depth_m\n0,1,5\n", "line 2 has more cells"),
        ("time,depth_m\n" + "2024-01-15 12:00,1\n" * 3, "lost their seconds"),
        ("date,depth_m\n" + "45306,1\n" * 3, "all its rows have one time"),
        ("time,depth_m\nnoon,1\n", "'noon' under time is not a time"),
        ("time_s,track_id,depth_m\n0,1,5\n", "a table of tracks"),
        ("frame,x,y\n1,2,3\n", "no header with both a time and a quantity"),
        ("time,depth_m\n2024-11-03 01:30:10,1\n", "clocks of America/New_York changed"),
    ],
)
def test_ambiguous_table_error_names_the_cause(tmp_path, text, cause):
    with pytest.raises(FinwakeError, match=cause):
        read_table(tmp_path, text, timezone="America/New_York")


def test_interpolation_is_nan_in_gap_and_wraps_heading():
    times_s = np.array([0, 1, 2, 3, 30.0])
    heading = TelemetrySeries.from_samples(
        "heading_deg", times_s, np.array([350, 10, 10, 10, 90.0])
    )
    expected = [np.nan, 355, 5, 10, np.nan, 90, np.nan]
    np.testing.assert_equal(
        heading.interpolate_values(np.array([-1, 0.25, 0.75, 5, 15, 30, 34])), expected
    )


@given(st.dictionaries(st.integers(0, 10_000), st.integers(0, 500), min_size=1))
def test_interpolation_reproduces_unsorted_samples(readings):
    times_s, depths = np.array(list(readings.items()), float).T
    assert (
        TelemetrySeries.from_samples("depth_m", times_s, depths)
        .interpolate_values(times_s)
        .tolist()
        == depths.tolist()
    )


def test_dataflash_ignores_second_internal_barometer(tmp_path):
    log = TelemetryLog(
        write_dataflash(tmp_path / "a.BIN", internal_barometer_count=2), LogParseOptions()
    )
    assert (get_value_at(log, "depth_m", 302), get_value_at(log, "water_temp_c", 302)) == (12, 9)


def test_constant_zero_depth_is_removed(tmp_path):
    rows = "".join(f"{second},0,{second}\n" for second in range(90))
    (path := tmp_path / "a.csv").write_text(f"time_s,depth_m,heading\n{rows}")
    log = TelemetryLog(path, LogParseOptions())
    assert list(log.series) == ["heading_deg"] and "always 0" in log.warnings[0]


def test_cp1252_degree_sign_is_accepted(tmp_path):
    text = "time_s;Depth [m];Temp [°F]\n0;1,5;50\n1;1\xa0200,5;50\n2;2,5;50\n"
    (path := tmp_path / "a.csv").write_text(text, encoding="cp1252")
    log = TelemetryLog(path, LogParseOptions())
    assert (get_value_at(log, "depth_m", 1), get_value_at(log, "water_temp_c", 1)) == (2, 10)
    assert "left out: 1" in log.warnings[0]
