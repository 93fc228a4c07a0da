"""Reads a telemetry log of any supported format into time series."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from finwake.pipeline.telemetry.types import (
    TELEMETRY_FIELDS,
    ClockSegment,
    ClockType,
    LogParseOptions,
    NotALogError,
    SurfaceVessel,
    TelemetryColumn,
    TelemetryRecord,
    TelemetrySeries,
    create_column,
)
from finwake.pipeline.telemetry.validation import compute_valid_mask
from finwake.stages.core.errors import FinwakeError

# Reader modules by file suffix. Each is imported, with its library, only when it is needed.
# A file with any other suffix goes to the text reader.
LOG_FORMATS = {
    ".tlog": "tlog",
    ".bin": "dataflash",
    ".ass": "subtitles",
    ".mcap": "blueos",
    ".nmea": "text",
    ".log": "text",
    ".txt": "text",
    ".csv": "text",
    ".tsv": "text",
}
MAX_TIME_S = 5e9  # the year 2128
CURRENT_COLUMN = "current_m_s"


class TelemetryLog:
    """A whole log. `start_time_s` and `end_time_s` are on its `clock`, as are its `series`.

    Raises:
        NotALogError: The file is not a log, or has no valid sample.
        FinwakeError: The file is missing or ambiguous.
    """

    clock: ClockType

    def __init__(self, path: Path, options: LogParseOptions) -> None:
        self.path = path
        self.warnings: list[str] = []
        self.start_time_s, self.end_time_s = MAX_TIME_S, -MAX_TIME_S
        self.clock_segments: list[ClockSegment] = []
        self.is_surface_vessel = False
        try:
            self.series = self._create_series(self._read_columns(options))
        except FinwakeError as error:
            raise type(error)(f"{path}: {error}") from error
        except MemoryError:
            raise FinwakeError(f"{path}: out of memory: split the log into smaller files") from None

    def correct_time_s(self, time_s: float) -> float:
        """Convert a time that the logger's clock showed to the log's step-free timeline."""
        if not self.clock_segments:
            return time_s
        segment = min(
            reversed(self.clock_segments),
            key=lambda segment: max(segment.start_time_s - time_s, time_s - segment.end_time_s, 0),
        )
        return time_s + segment.correction_s

    def _read_columns(self, options: LogParseOptions) -> dict[str, TelemetryColumn]:
        columns: dict[str, TelemetryColumn] = {}
        samples: dict[str, array[float]] = defaultdict(lambda: array("d"))
        for item in get_reader(self.path).read_records(self.path, options):
            match item:
                case TelemetryRecord(clock, time_s, readings) if abs(time_s) < MAX_TIME_S:
                    self.clock = clock
                    self.start_time_s, self.end_time_s = (
                        min(self.start_time_s, time_s),
                        max(self.end_time_s, time_s),
                    )
                    for name, value in readings.items():
                        samples[name].extend((time_s, value))
                case TelemetryColumn():
                    columns[item.field_name] = item
                case ClockSegment():
                    self.clock_segments.append(item)
                case SurfaceVessel():
                    self.is_surface_vessel = True
                case str():
                    self.warnings.append(item)
        return columns | {name: create_column(name, pairs) for name, pairs in samples.items()}

    def _create_series(self, columns: dict[str, TelemetryColumn]) -> dict[str, TelemetrySeries]:
        masks, series = {}, {}
        for name in filter(columns.__contains__, TELEMETRY_FIELDS):
            masks[name], warnings = compute_valid_mask(columns[name], columns)
            self.warnings += warnings
        for name, valid in masks.items():
            _, times_s, values = columns.pop(name)  # so that its memory is released
            valid &= (times_s > -MAX_TIME_S) & (times_s < MAX_TIME_S)
            valid[1:] &= ~(valid[:-1] & (times_s[1:] == times_s[:-1]))  # cheaper than a sort
            if not valid.all():
                times_s, values = times_s[valid], values[valid]
            if len(values):
                series[name] = TelemetrySeries.from_samples(name, times_s, values)
        if not series:
            raise NotALogError("; ".join(["it holds no readings", *self.warnings]))
        return series


def get_reader(path: Path) -> ModuleType:
    if not path.is_file():
        raise FinwakeError("there is no such file")
    if not path.stat().st_size:
        raise NotALogError("it is empty")
    return import_module(f"{__package__}.formats.{LOG_FORMATS.get(path.suffix.lower(), 'text')}")


def read_water_current(path: Path) -> Callable[[float], dict[str, float]]:
    """Read a table of water current, such as a tide model's, and return a lookup by Unix time."""
    log = TelemetryLog(path, LogParseOptions())
    if log.clock != "utc" or CURRENT_COLUMN not in log.series:
        raise FinwakeError(f"{path} needs the columns utc and {CURRENT_COLUMN}")
    return partial(_get_current, log.series[CURRENT_COLUMN])  # a spawned process must unpickle it


def _get_current(series: TelemetrySeries, utc_s: float) -> dict[str, float]:
    value = float(series.interpolate_values(np.array([utc_s]))[0])
    return {} if math.isnan(value) else {CURRENT_COLUMN: round(value, 3)}
