"""ArduSub's own .BIN log. Its clock counts from boot, unless a GPS gave it the date."""

import io
import struct
from array import array
from collections import defaultdict
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pymavlink.DFReader import DFReader_binary

from finwake.pipeline.telemetry.types import (
    LogParseOptions,
    NotALogError,
    TelemetryRecord,
    TelemetryRecords,
    create_column,
)
from finwake.stages.core.types import Array

# ArduSub makes its depth sensor the primary barometer. With none that is 0, which is in the hull.
PRIMARY_BAROMETER_PARAMETERS, DEFAULT_PRIMARY_BAROMETER = ("BARO_PRIMARY", "GND_PRIMARY"), 1
ORIENTATION_DOWN, RANGEFINDER_STATUS_GOOD = 25, 4
MIN_UNIX_TIME_S = 1e9  # larger than any time since boot
MAX_TIME_DEVIATION_S = 60
_MAGIC_BYTES = b"\xa3\x95\x80"  # the header of the first FMT message


def read_records(path: Path, options: LogParseOptions) -> TelemetryRecords:
    with path.open("rb") as file:
        if file.read(len(_MAGIC_BYTES)) != _MAGIC_BYTES:
            raise NotALogError("it is not an ArduPilot log")
    # The parameter that names the depth sensor can be logged after the first samples.
    samples: dict[tuple[str, int | None], array[float]] = defaultdict(lambda: array("d"))
    times_s, errors, primary = array("d"), io.StringIO(), DEFAULT_PRIMARY_BAROMETER
    with redirect_stderr(errors), redirect_stdout(errors):
        try:
            with closing(DFReader_binary(str(path))) as log:
                # Filtering by message type is quicker, but stops at the first corruption.
                while (message := log.recv_msg()) is not None:
                    if (
                        message.get_type() == "PARM"
                        and message.Name in PRIMARY_BAROMETER_PARAMETERS
                    ):
                        primary = message.Value
                    barometer, readings = _extract_readings(message)
                    for name, value in readings.items():
                        samples[name, barometer].extend((len(times_s), value))
                    if readings:
                        times_s.append(message._timestamp)
        except (ValueError, LookupError, TypeError, AttributeError, struct.error) as error:
            print(error)
    if errors.getvalue():
        yield "it is corrupt; its readable records were kept"
    if not times_s:
        return
    valid_s = _mask_outliers(np.asarray(times_s))
    for time_s in float(np.nanmin(valid_s)), float(np.nanmax(valid_s)):
        yield TelemetryRecord("utc" if time_s > MIN_UNIX_TIME_S else "own", time_s, {})
    for (name, barometer), pairs in samples.items():
        if barometer in (None, primary):
            column = create_column(name, pairs)
            yield column._replace(times_s=valid_s[column.times_s.astype(int)])


def _mask_outliers(times_s: Array) -> Array:
    """Replace with NaN each corrupt time, which is far from the median of its neighbors."""
    windows = sliding_window_view(np.pad(times_s, 2, mode="reflect"), 5)
    is_valid = np.abs(times_s - np.median(windows, axis=1)) < MAX_TIME_DEVIATION_S
    return np.where(is_valid, times_s, np.nan)


def _extract_readings(message: Any) -> tuple[int | None, dict[str, float]]:
    """Return the index of the message's barometer, if it is from one, and its readings."""
    message_type = message.get_type()
    if message_type not in ("BARO", "BAR2", "BAR3", "ATT", "POS", "RFND"):
        return None, {}
    fields = message.to_dict()
    with suppress(KeyError):  # an older firmware's layout
        barometer = {"BARO": fields.get("I", 0), "BAR2": 1, "BAR3": 2}.get(message_type)
        if barometer and fields.get("Health", fields.get("H", 1)):
            return barometer, {"depth_m": -fields["Alt"], "water_temp_c": fields["Temp"]}
        if message_type == "ATT":
            return None, {"heading_deg": fields["Yaw"]}
        if message_type == "POS":
            return None, {"latitude_deg": fields["Lat"], "longitude_deg": fields["Lng"]}
        if message_type == "RFND" and (fields["Orient"], fields["Stat"]) == (
            ORIENTATION_DOWN,
            RANGEFINDER_STATUS_GOOD,
        ):
            return None, {"altitude_m": fields["Dist"]}
    return None, {}
