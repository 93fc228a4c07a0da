"""Converts labeled text columns to telemetry fields, for CSV files and subtitles."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from finwake.pipeline.telemetry.qualifiers import (
    HEMISPHERE_SIGNS,
    LabeledColumn,
    apply_qualifiers,
    has_degrees_and_minutes,
)
from finwake.pipeline.telemetry.types import LogParseOptions, TelemetryColumn, TelemetryRecords
from finwake.pipeline.telemetry.units import FIELD_DIMENSIONS, Unit, parse_unit, parse_units_option
from finwake.pipeline.utils.csv_reader import (
    TextColumn,
    has_only_decimal_commas,
    iter_numbers,
    tokenize_label,
)
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array

# In order of preference. QGroundControl's first temperature is inside the hull, so it is omitted.
FIELD_LABELS = {
    "depth_m": "depth, water depth, rov depth, vehicle depth, altitude relative, alt rel",
    "water_temp_c": "water temp, water temperature, sea water temperature, temperature 3,"
    " temperature temperature 3, temperature 2, temperature temperature 2, temperature, temp",
    "heading_deg": "heading, hdg, yaw",
    "altitude_m": "altitude, alt, rangefinder, apm sub info rangefinder distance,"
    " distance sensor rotation pitch 270",
    "latitude_deg": "latitude, lat, gps lat",
    "longitude_deg": "longitude, lon, long, lng, gps lon",
    "speed_m_s": "speed, ground speed",
    "current_m_s": "water current, current speed, current",
    "lights": "lights, lights 1, lights 1 level, apm sub info lights 1",
    "tilt": "tilt, camera tilt, cam tilt, apm sub info camera tilt",
}
_FIELDS_BY_LABEL = {
    name.replace(" ", ""): (field_name, rank)
    for field_name, names in FIELD_LABELS.items()
    for rank, name in enumerate(names.split(","))
}
# Sentinels for a missing value. One would invert a depth column's sign, or pass for a depth.
MISSING_VALUE_SENTINELS = {
    -99,
    -99.9,
    -99.99,
    -999,
    -999.9,
    -999.99,
    -9999,
    -9999.9,
    -99999,
    9999,
    9999.9,
    99999,
    65535,
    655.35,
}
_HEIGHT_LABELS = ("altituderelative", "altrel")  # negative below the surface, by definition
_EXAMPLE_UNITS = {"length": "m or ft", "temperature": "C or F", "speed": "m/s or kn"}
MAX_SURFACE_OFFSET_M = 0.5  # a depth sensor's error on deck, which does not indicate the sign
_SIGN_PERCENTILE = 2
_SIGN_SAMPLE_COUNT = 20_000


def parse_column_label(label: str) -> tuple[str, str] | None:
    """Return the known name that starts a label and the unit that follows, or None."""
    tokens = tokenize_label(label)
    for length in range(len(tokens), 0, -1):
        name, suffix = "".join(tokens[:length]), "".join(tokens[length:])
        if name in _FIELDS_BY_LABEL:
            return (
                (name, suffix)
                if not suffix or _parse_unit(suffix, _FIELDS_BY_LABEL[name][0])
                else None
            )
    return None


def convert_columns(columns: Sequence[LabeledColumn], options: LogParseOptions) -> TelemetryRecords:
    """Of the columns that hold one field, use the preferred one that has a value other than 0."""
    identified = [
        (*match, i) for i, column in enumerate(columns) if (match := parse_column_label(column[0]))
    ]
    is_ddmm = any(
        _FIELDS_BY_LABEL[name][0] in HEMISPHERE_SIGNS
        and has_degrees_and_minutes(columns[index].cells)
        for name, _, index in identified
    )
    # Other columns show whether 2.500 is 2.5 or 2500.
    samples = (cell for *_, index in identified for cell in columns[index].cells.get_sample())
    decimal = "," if has_only_decimal_commas(samples) else None
    selected: dict[str, TelemetryColumn] = {}
    for name, unit_text, index in sorted(
        identified, key=lambda match: _FIELDS_BY_LABEL[match[0]][1]
    ):
        field_name, (label, times_s, cells) = _FIELDS_BY_LABEL[name][0], columns[index]
        if field_name in selected and np.any(np.abs(selected[field_name].values) > 0):
            continue
        values, has_cell_units, numeric_count = _parse_cells(cells, field_name, decimal)
        if np.isnan(values).all():
            if numeric_count and name != "current" and _has_suffixes(cells, decimal):
                yield f"{label} was left blank: its unit is not known"
            continue
        if name == "current" and not unit_text and not has_cell_units:  # amperes
            continue
        apply_qualifiers(field_name, values, index, columns)
        if is_ddmm and field_name in HEMISPHERE_SIGNS:
            values = np.trunc(values / 100) + np.fmod(values, 100) / 60
        if not has_cell_units:
            if not (unit := _select_unit(name, unit_text, values, options)):
                dimension = FIELD_DIMENSIONS[field_name]
                message = (
                    f"{label} names no unit ({_EXAMPLE_UNITS[dimension]}): say which with --units"
                )
                if dimension != "speed":
                    raise FinwakeError(f"{message}, such as --units m,C or --units ft,F")
                yield f"{message}; it was left blank"
                continue
            if unit.factor < 0:  # under "Longitude (W)", both 122 and -122 are west
                np.abs(values, out=values)
            values -= unit.offset
            values *= unit.factor
        if invalid_count := numeric_count - np.isfinite(values).sum():
            yield f"unreadable or invalid values of {label} were left out: {invalid_count}"
        values[np.isnan(times_s)] = np.nan
        if name in _HEIGHT_LABELS or (field_name == "depth_m" and _is_negative_down(values)):
            yield f"{label} is negative below the surface, so its sign was inverted"
            values *= -1
        if not np.isnan(values).all():
            selected[field_name] = TelemetryColumn(field_name, times_s, values)
    yield from selected.values()


def _is_negative_down(depths_m: Array) -> bool:
    """Whether the dive extends further below 0 than above it, however long it was on deck."""
    sample_m = depths_m[:: 1 + len(depths_m) // _SIGN_SAMPLE_COUNT]
    submerged_m = sample_m[np.abs(sample_m) > MAX_SURFACE_OFFSET_M]
    if len(submerged_m) >= 3:  # a median filter removes single spikes
        submerged_m = np.median(sliding_window_view(submerged_m, 3), axis=1)
    if not len(submerged_m):
        return False
    percentiles = _SIGN_PERCENTILE, 100 - _SIGN_PERCENTILE
    return bool(np.percentile(submerged_m, percentiles).sum() < 0)


def _has_suffixes(cells: TextColumn, decimal: str | None) -> bool:
    return any(number and number[1] for number in iter_numbers(cells.get_sample(), decimal))


def _parse_cells(
    cells: TextColumn, field_name: str, decimal: str | None
) -> tuple[Array, bool, int]:
    """Return the values, whether units in the cells converted them, and the count of numeric cells.

    If any cell has a unit of `field_name`, cells without one are NaN, except for coordinates.
    """
    is_coordinate = field_name in HEMISPHERE_SIGNS
    if is_coordinate and any(re.match(r"[NSEW] ?\d", cell) for cell in cells.get_sample()):
        cells = TextColumn(re.sub(r"^([NSEW]) ?(\d.*)", r"\2 \1", cell) for cell in cells)
    values, has_unit, numeric_count = np.empty(len(cells)), np.empty(len(cells), bool), 0
    for index, (cell, number) in enumerate(zip(cells, iter_numbers(cells, decimal), strict=True)):
        value, suffix = number or (math.nan, "")
        numeric_count += bool(number) or any(map(str.isdigit, cell))
        unit = _parse_unit(suffix, field_name) if suffix else None
        if value in MISSING_VALUE_SENTINELS or (suffix and not unit):
            value = math.nan
        elif unit:
            value = unit.convert_value(abs(value) if unit.factor < 0 else value)
        values[index], has_unit[index] = value, unit is not None
    has_cell_units = bool(has_unit.any())
    if has_cell_units and not is_coordinate:
        values[~has_unit] = np.nan
    return values, has_cell_units, numeric_count


def _select_unit(name: str, unit_text: str, values: Array, options: LogParseOptions) -> Unit | None:
    field_name = _FIELDS_BY_LABEL[name][0]
    dimension = FIELD_DIMENSIONS[field_name]
    if unit := _parse_unit(unit_text, field_name) or parse_units_option(options.units).get(
        dimension
    ):
        return unit
    if dimension == "ratio":
        return Unit(dimension, 0.01 if name.startswith("apm") or (values > 1).any() else 1)
    return Unit(dimension) if dimension == "angle" else None


@lru_cache(maxsize=256)
def _parse_unit(text: str, field_name: str) -> Unit | None:
    """Return a unit of `field_name`. A hemisphere counts as a unit whose factor is its sign."""
    hemisphere = re.sub(r"^(?:degrees?|deg|dd)|[°º\s]", "", text.lower())
    if sign := HEMISPHERE_SIGNS.get(field_name, {}).get(hemisphere):
        return Unit("angle", sign)
    unit = parse_unit(text)
    return unit if unit and unit.dimension == FIELD_DIMENSIONS[field_name] else None
