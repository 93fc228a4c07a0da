import tracemalloc

import numpy as np
import pytest
from telemetry_logs import NOON_UTC_S

from finwake.pipeline.telemetry.catalog import LogCatalog
from finwake.pipeline.telemetry.reader import TelemetryLog
from finwake.pipeline.telemetry.types import LogParseOptions
from finwake.pipeline.utils.csv_reader import MAX_BYTES
from finwake.stages.core.errors import FinwakeError


@pytest.fixture
def read_log(tmp_path):
    def read(*lines, name="log.csv", **options):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return TelemetryLog(tmp_path / name, LogParseOptions(**options))

    return read


def get_values(log, field_name):
    return log.series[field_name].values.tolist()


def test_null_position_is_removed_but_equator_is_kept(read_log):
    log = read_log("t,lat,lon", "0,47,-122", "1,0,0", "2,47,-122", "3,0.00001,0", "9,0,-90")
    assert get_values(log, "latitude_deg") == [47, 47, 0]
    assert log.series["longitude_deg"].interpolate_values(np.array([0.5, 1.0])).tolist() == [
        -122,
        -122,
    ]


@pytest.mark.parametrize(
    ("header", "valid", "invalid"),
    [
        ("altitude_m", "2.5", "0"),
        ("rangefinder (m)", "2.5", "655.35"),
        ("distance [mm],confidence [%]", "2500,100", "31000,0"),
        ("Distance (mm),Confidence", "2500,80", "900,12"),
        ("distanceSensor.rotationPitch270,distanceSensor.maxDistance", "2.5,50", "87,50"),
    ],
)
def test_rangefinder_without_echo_gives_no_altitude(read_log, header, valid, invalid):
    log = read_log(f"t,{header}", f"0,{valid}", f"1,{invalid}", f"2,{valid}", units="m")
    assert get_values(log, "altitude_m") == [2.5, 2.5]


def test_distance_without_confidence_is_not_an_altitude(read_log):
    assert list(read_log("t,distance (m),depth_m", "0,5,3").series) == ["depth_m"]


@pytest.mark.parametrize(
    ("depths_m", "expected"),
    [
        ([0, 0], None),
        ([0, 0, 30, 0, 30], [30, 30]),
        ([0, 0.4, 0, 2], [0, 0.4, 0, 2]),
        ([-0.3] * 500 + [1, 4, 8, 8, 1], [-0.3] * 500 + [1, 4, 8, 8, 1]),
        ([0.3] * 500 + [-1, -4, -8, -8, -1], [-0.3] * 500 + [1, 4, 8, 8, 1]),
        ([-2] * 200 + [6] * 10, [-2] * 200 + [6] * 10),
        ([-0.3] * 5, [-0.3] * 5),
        ([5, 5, -522, 5, 5], [5] * 4),
    ],
)
def test_depth_sign_and_missing_sensor(read_log, depths_m, expected):
    log = read_log("t,depth_m,heading", *(f"{i},{depth},9" for i, depth in enumerate(depths_m)))
    assert (get_values(log, "depth_m") if "depth_m" in log.series else None) == expected


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("lat,lat_dir,lon,lon_dir", "22.5,S,17.25,W"),
        ("Latitude,N/S,Longitude,E/W", "22.5,s,17.25,w"),
        ("lat,lon,LatHemisphere,LonHemisphere", "22.5,17.25,South,West"),
        ("NS,lat,EW,lon", "S,22.5,W,17.25"),
        ("lat,,lon,", "-22.5,S,-17.25,W"),
        ("lat,lat_ns,lon,lon_ew", "2230.000,S,01715.000,W"),
        ("lat,lat_ns,lon,lon_ew", "2230,S,1715,W"),
        ("Latitude (°S),Longitude (deg W)", "22.5,17.25"),
        ("lat,lon", "S 22.5,W17.25"),
        ("lat,lon", "22.5° S,17.25W"),
        ("lat,lon,wind direction", "-22.5,-17.25,N"),
    ],
)
def test_hemisphere_gives_the_sign(read_log, header, cells):
    log = read_log(f"t,{header}", f"0,{cells}")
    assert get_values(log, "latitude_deg") + get_values(log, "longitude_deg") == [-22.5, -17.25]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("timestamp,utc", f"{NOON_UTC_S},120000.0"),
        ("utc,time", f"043000.0,{NOON_UTC_S}"),
        ("utc_time,timestamp", f"120000,{NOON_UTC_S}000"),
        ("date,utc", "2024-01-15,120000.00"),
        ("date,Time UTC (HHMMSS)", "20240115,120000"),
        ("timestamp", "15 Jan 2024 17:30:00 GMT+5_30"),
    ],
)
def test_best_time_column_is_selected(read_log, header, cells):
    log = read_log(f"{header},depth_m", f"{cells},5")
    assert (log.clock, log.start_time_s) == ("utc", NOON_UTC_S)


def test_hhmmss_without_date_counts_real_seconds(read_log):
    log = read_log("utc,depth_m", "045959,1", "050000,2")
    assert (log.clock, log.end_time_s - log.start_time_s) == ("own", 1)


@pytest.mark.parametrize("name", ["SHIP_nav-2024-01-15", "gyro.Raw", "a.csv", "a.log"])
@pytest.mark.parametrize(
    "prefix", ["2024-01-15T12:00:0{}.000000Z ", "01/15/2024,12:00:0{}.000,", "170532000{}.0\t"]
)
@pytest.mark.parametrize(
    ("sentence", "field_name", "expected"),
    [
        ("$HEHDT,200.00,T", "heading_deg", 200),
        ("$HCHDG,190.0,,,10.0,E", "heading_deg", 200),
        ("$GPGLL,2230.000,S,01730.000,W", "latitude_deg", -22.5),
        ("$SDDPT,12.5,0.0", "altitude_m", 12.5),
        ("$SDDBT,10.0,f,,M,,F", "altitude_m", 3.048),
    ],
)
def test_nmea_without_times_uses_logger_prefix(
    read_log, tmp_path, name, prefix, sentence, field_name, expected
):
    log = read_log(*(prefix.format(i) + sentence for i in (0, 1)), name=name, timezone="UTC")
    assert (log.clock, log.series[field_name].times_s.tolist()) == (
        "utc",
        [NOON_UTC_S, NOON_UTC_S + 1],
    )
    assert get_values(log, field_name) == pytest.approx([expected] * 2)
    assert LogCatalog([tmp_path], LogParseOptions()).user_candidates[0].path == log.path


def test_nmea_sentence_times_outrank_a_local_logger_prefix(read_log):
    log = read_log(
        "2024-01-15 04:00:00.25 | $GPZDA,120000,15,01,2024,,",
        "2024-01-15 04:00:05.25 | $HEHDT,200.0,T",
        name="a.txt",
    )
    assert (log.clock, log.series["heading_deg"].times_s.tolist()) == ("utc", [NOON_UTC_S + 5])


def test_nmea_without_any_time_names_the_cause(read_log):
    with pytest.raises(FinwakeError, match="sentences have no time"):
        read_log("$HEHDT,200.0,T", name="gyro")


def test_qgc_subtitle_sample_is_at_event_end_and_excludes_battery_temperature(read_log):
    event = "Dialogue: 0,0:00:02.0,0:00:03.0,Default,,0,0,0,,"
    log = read_log(event + r"Depth:\NTemperature:", event + r"-4.0 m\N35 C", name="a.ass")
    assert {name: series.times_s.tolist() for name, series in log.series.items()} == {
        "depth_m": [3]
    }


@pytest.mark.parametrize(
    ("header", "row_format"),
    [
        ("unixtime,depth_m,temp_c,heading", "17053{0:05}.1,{1}.25,9.{1},{1}"),
        ("utc;depth;temp", "2024-01-15T12:00:00.{0:05}Z;{1},5 m;9,{1} C"),
    ],
)
def test_peak_memory_grows_by_less_than_five_times_the_file_size(tmp_path, header, row_format):
    sizes_and_peaks = []
    for row_count in (10, 10_000, 30_000):  # the first read imports the modules
        rows = (row_format.format(index, index % 89) for index in range(row_count))
        (path := tmp_path / "a.csv").write_text("\n".join([header, *rows, ""]))
        tracemalloc.start()
        log = TelemetryLog(path, LogParseOptions())
        sizes_and_peaks.append((path.stat().st_size, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
        assert len(log.series["water_temp_c"].values) == row_count
    size_increase, peak_increase = np.diff(sizes_and_peaks, axis=0)[-1]
    assert peak_increase < 5 * size_increase


@pytest.mark.parametrize("name", ["a.csv", "a.nmea", "a.ass"])
def test_file_over_the_size_limit_is_refused(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(FinwakeError, match="over the limit of 500 MB"):
        TelemetryLog(tmp_path / name, LogParseOptions())


def test_line_over_the_length_limit_is_refused(read_log):
    with pytest.raises(FinwakeError, match="line over the limit"):
        read_log("t,depth_m", "0,1" + "," * 2_000_000)


def test_decimal_commas_in_one_column_make_points_in_another_thousands_separators(read_log):
    log = read_log("t;depth_m;altitude_mm", "0;4,5;2.500", "1;4,75;950")
    assert get_values(log, "altitude_m") == pytest.approx([2.5, 0.95])


def test_ping_columns_take_units_from_a_second_header_row(read_log):
    log = read_log("t,distance,confidence", "s,mm,%", "0,2500,100", "1,31000,5")
    assert get_values(log, "altitude_m") == [2.5]
