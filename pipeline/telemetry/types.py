"""Telemetry fields, records, time series and alignment metadata."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import msgspec
import numpy as np
from msgspec import Struct

from finwake.pipeline.utils.value_ranges import UnixTime
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array

# The telemetry fields, by their column names in `tracks.csv`, and the time for which a sample
# stays valid. After that time the column is blank, never 0.
STALE_AFTER_S = {
    "depth_m": 3.0,  # positive down
    "water_temp_c": 3.0,
    "heading_deg": 3.0,
    "altitude_m": 15.0,  # above the bottom; an echo sounder often has longer dropouts
    "latitude_deg": 3.0,
    "longitude_deg": 3.0,
    "speed_m_s": 3.0,
    "current_m_s": 3.0,  # of the water
    "lights": 3.0,  # 0 to 1
    "tilt": 3.0,  # 0 to 1
}
TELEMETRY_FIELDS = tuple(STALE_AFTER_S)

# Inclusive. A value outside its range is corrupt, or a sentinel for "no reading" such as -9999.
VALID_RANGES = {
    "depth_m": (-50, 9_998),
    "water_temp_c": (-5, 60),
    "heading_deg": (-180, 360),
    "altitude_m": (0.001, 9_998),  # a rangefinder with no echo reports 0
    "latitude_deg": (-90, 90),
    "longitude_deg": (-180, 360),
    "speed_m_s": (0, 50),
    "current_m_s": (-20, 20),
    "lights": (0, 1),
    "tilt": (0, 1),
}
COORDINATES = ("latitude_deg", "longitude_deg")
# A receiver with no fix reports 0,0, and dead reckoning with no origin drifts from there.
NULL_POSITION_RADIUS_DEG = 0.01
MIN_DROPOUT_DEPTH_M = 1.0  # a jump to exactly 0 from deeper than this is a sensor dropout


def filter_valid_readings(readings: dict[str, float]) -> dict[str, float]:
    """Remove the out-of-range values and the null position from one set of readings."""
    has_fix = any(abs(readings.get(name, 0)) > NULL_POSITION_RADIUS_DEG for name in COORDINATES)
    return {
        name: value
        for name, value in readings.items()
        if VALID_RANGES[name][0] <= value <= VALID_RANGES[name][1]
        and (has_fix or name not in COORDINATES)
    }


# utc: seconds since 1970. local: the same on a wall clock whose time zone is unknown.
# video: seconds since the start of a video. own: seconds since another epoch, such as boot.
type ClockType = Literal["utc", "local", "video", "own"]


class TelemetryRecord(NamedTuple):
    clock: ClockType
    time_s: float
    values: dict[str, float]  # in the units of their column names


class TelemetryColumn(NamedTuple):
    """All samples of one field. The reader's records give the clock and the time range."""

    field_name: str
    times_s: Array
    values: Array  # NaN where a row has no value


class ClockSegment(NamedTuple):
    """An interval between steps of the logger's clock, in the times that the clock showed."""

    start_time_s: float
    end_time_s: float
    correction_s: float  # added to those times to give the times of the records


class SurfaceVessel:
    """Marks a log of a boat, whose position is not that of a submarine."""


# What a log reader yields. A string is a warning about data that it skipped or changed.
type TelemetryRecords = Iterator[
    TelemetryRecord | TelemetryColumn | ClockSegment | SurfaceVessel | str
]


def create_column(field_name: str, pairs: array[float]) -> TelemetryColumn:
    """`pairs` holds a time and a value for each sample."""
    return TelemetryColumn(field_name, *np.asarray(pairs).reshape(-1, 2).T)


@dataclass(frozen=True)
class LogParseOptions:
    """The command-line options that supply what a log does not state."""

    units: str | None = None
    timezone: str | None = None
    date_order: str | None = None
    log_timezone: str | None = None

    @property
    def effective_log_timezone(self) -> str | None:
        return self.log_timezone or self.timezone


class NotALogError(FinwakeError):
    """The file is not a log, which is an error only if the user named it."""


# Samples are interpolated across this many median intervals. A higher value hides outages.
MAX_GAP_INTERVALS = 2.5
MAX_GAP_S = 300.0
MAX_CURRENT_GAP_S = 9000.0  # for the current, since a tide table's rows can be an hour apart
CIRCULAR_FIELDS = {"heading_deg": 0.0, "longitude_deg": -180.0}  # the lower bound of each range


@dataclass(frozen=True)
class TelemetrySeries:
    """The samples of one field over time."""

    field_name: str
    times_s: Array  # strictly increasing
    values: Array
    max_gap_s: float  # the longest gap across which samples are interpolated

    @classmethod
    def from_samples(cls, field_name: str, times_s: Array, values: Array) -> Self:
        """Create a series from unsorted samples, keeping the first of any with equal times."""
        if not (times_s[1:] > times_s[:-1]).all():  # otherwise the arrays are shared, not copied
            times_s, indices = np.unique(times_s, return_index=True)
            values = values[indices]
        intervals_s = np.diff(times_s)
        median_interval_s = (
            float(np.median(intervals_s, overwrite_input=True)) if len(intervals_s) else 0.0
        )
        limit_s = MAX_CURRENT_GAP_S if field_name == "current_m_s" else MAX_GAP_S
        max_gap_s = max(
            STALE_AFTER_S[field_name], min(MAX_GAP_INTERVALS * median_interval_s, limit_s)
        )
        return cls(field_name, times_s, values, max_gap_s)

    def crop_to_interval(self, start_s: float, duration_s: float) -> Self:
        """Return the samples that affect an interval, with times relative to `start_s`."""
        times_s = self.times_s - start_s
        mask = (times_s >= -self.max_gap_s) & (times_s <= duration_s + self.max_gap_s)
        return replace(self, times_s=times_s[mask].round(6), values=self.values[mask])

    def interpolate_values(self, times_s: Array) -> Array:
        """Interpolate linearly. In a longer gap, hold a sample until it is stale, then NaN."""
        if not len(self.times_s):
            return np.full(len(times_s), np.nan)
        next_indices = np.searchsorted(self.times_s, times_s, side="right")
        left, right = (
            np.maximum(next_indices - 1, 0),
            np.minimum(next_indices, len(self.values) - 1),
        )
        age_s, gap_s = times_s - self.times_s[left], self.times_s[right] - self.times_s[left]
        is_interpolated = (gap_s > 0) & (gap_s <= self.max_gap_s)
        delta = self.values[right] - self.values[left]
        if self.field_name in CIRCULAR_FIELDS:
            delta = (delta + 180) % 360 - 180
        values = self.values[left] + is_interpolated * delta * age_s / np.where(
            is_interpolated, gap_s, 1
        )
        decimals = 7 if self.field_name.endswith("itude_deg") else 3
        if (lower_bound := CIRCULAR_FIELDS.get(self.field_name)) is not None:
            values = (values.round(decimals) - lower_bound) % 360 + lower_bound
        is_valid = (age_s >= 0) & (is_interpolated | (age_s <= STALE_AFTER_S[self.field_name]))
        return np.where(is_valid, values.round(decimals) + 0.0, np.nan)


def sample_telemetry(telemetry: list[TelemetrySeries], times_s: Array) -> dict[str, Array]:
    """Return each field at `times_s`. Of two series for one field, the earlier has priority."""
    columns: dict[str, Array] = {}
    for series in telemetry:
        values = series.interpolate_values(times_s)
        existing = columns.get(series.field_name, values)
        columns[series.field_name] = np.where(np.isnan(existing), values, existing)
    return columns


class Alignment(Struct, frozen=True, kw_only=True):
    """How a recording was aligned with its logs. It is stored with the dive."""

    method: str = msgspec.field(name="how")
    start_utc_s: UnixTime | None = None
    logs: list[str] = []
    digest: str = ""  # of the samples
    # True if options requested it, so that a later run without options keeps it.
    is_user_specified: bool = msgspec.field(default=False, name="asked")
