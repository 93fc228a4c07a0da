"""Selects a table's time column and parses it."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from itertools import islice
from math import isfinite
from typing import NamedTuple

import numpy as np

from finwake.pipeline.telemetry.datetimes import (
    DAY_S,
    ZONE_OFFSET_PATTERN,
    convert_to_clock_time,
    parse_dates,
)
from finwake.pipeline.telemetry.types import ClockType, LogParseOptions
from finwake.pipeline.utils.csv_reader import TextColumn, iter_numbers, tokenize_label
from finwake.pipeline.utils.time_format import parse_clock_time
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array

_TIME_LABEL = re.compile(  # one group for each rank, best first
    r"(?:(unixtime|unix|epoch|unixtimestamp|epochtime|unixepoch|posixtime|timeunix)"
    r"|(utc|gmt)(?:date)?(?:time)?(?:stamp)?|(timestamp|datetime|dateandtime)"
    r"|(time|localtime|hhmmss)|(videotime|elapsed|elapsedtime|seconds|t)|(date))"
    r"(?:|s|sec|secs|seconds|ms|us|usec|min|minutes|local|iso|(?:utc|gmt)\d*)(?:hhmmss+)?"
)
_UTC_RANK, _DATETIME_RANK, _DATE_RANK = 2, 3, 6
_NUMBER = re.compile(r"[+-]?[\d.,\s]+(?:[eE]\+?\d+)?")
_HHMMSS = re.compile(r"([01]?\d|2[0-3])([0-5]\d)([0-5]\d)(?:[.,](\d*))?")
_DAY_FRACTION = re.compile(r"0(?:[.,](\d+))?")
_UNIT_S = {"ms": 1e-3, "us": 1e-6, "usec": 1e-6, "min": 60, "minutes": 60}
_UNIX_TIME_RANGE_S = (5e8, 5e9)
_MEDIAN_SAMPLE_COUNT = 10_000
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAY_RANGE = (30_000, 80_000)  # the years 1982 to 2119


class TimeColumn(NamedTuple):
    clock: ClockType
    times_s: Array  # NaN for a cell with no time
    warning: str = ""  # why the times have no date


def get_time_rank(label: str) -> int:
    """Return 1 for the best kind of time label, more for worse kinds, and 0 for other labels."""
    match = _TIME_LABEL.fullmatch("".join(tokenize_label(label)))
    return next(rank for rank in range(1, _DATE_RANK + 1) if match[rank]) if match else 0


def parse_times(columns: Mapping[str, TextColumn], options: LogParseOptions) -> TimeColumn:
    """Parse the best time column: one with dates if there is any, and otherwise by its label."""
    labels = sorted(filter(get_time_rank, columns), key=get_time_rank)
    dates = next((columns[label] for label in labels if get_time_rank(label) == _DATE_RANK), None)
    fallback, first_error = None, None
    # Numbers other than Unix time can be HHMMSS or spreadsheet days, so Unix time goes first.
    for label in sorted(labels, key=lambda label: _is_ambiguous_number(columns[label])):
        is_date = get_time_rank(label) == _DATE_RANK
        if is_date and fallback:
            continue
        try:
            times = _parse_column(label, columns[label], None if is_date else dates, options)
        except FinwakeError as error:
            first_error = first_error or error
            continue
        if 2 * np.isfinite(times.times_s).sum() <= len(times.times_s):
            continue
        if times.clock in ("utc", "local") and not (is_date and _is_coarse(times)):
            return times
        if fallback is None or _is_coarse(fallback):
            fallback = times
    if first_error:
        raise first_error
    if fallback:
        return fallback
    example = next(filter(None, columns[labels[0]]), None)
    raise FinwakeError(f"{example!r} under {labels[0]} is not a time" if example else "it is empty")


def _is_coarse(times: TimeColumn) -> bool:
    return bool(np.nanmin(times.times_s) == np.nanmax(times.times_s))


def _is_ambiguous_number(cells: TextColumn) -> bool:
    return _matches_most(_NUMBER, cells) and not _matches_most(re.compile(r"\d{9}.*"), cells)


def _matches_most(pattern: re.Pattern[str], cells: TextColumn) -> bool:
    sample = cells.get_sample()
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in sample) > len(sample)


def _to_array(values: Iterable[float | None]) -> Array:
    return np.fromiter((np.nan if value is None else value for value in values), float)


def _parse_column(
    label: str, cells: TextColumn, dates: TextColumn | None, options: LogParseOptions
) -> TimeColumn:
    timezone = options.effective_log_timezone
    if re.search("utc|gmt", label, re.IGNORECASE):
        timezone = match[0] if (match := ZONE_OFFSET_PATTERN.search(label)) else "UTC"
    is_hhmmss = _is_hhmmss(label, cells, has_dates=bool(dates))
    if is_hhmmss:
        cells = TextColumn(map(_format_hhmmss, cells))
    elif (
        dates
        and tokenize_label(label)[-1] not in ("s", "ms")
        and _matches_most(_DAY_FRACTION, cells)
    ):
        cells = TextColumn(map(_format_day_fraction, cells))
    sample = cells.get_sample()
    # A six-digit date can be DDMMYY or YYMMDD.
    has_dates = dates and not _matches_most(re.compile(r"\d{6}"), dates)
    if dates and has_dates and any(re.match(r"\d\d?:", cell) for cell in sample):
        pairs = zip(dates, cells, strict=True)
        cells = TextColumn(f"{_format_date(date)} {cell}" for date, cell in pairs)
    elif 2 * sum(parse_clock_time(cell) is not None for cell in sample) > len(sample):
        return _parse_undated(_to_array(map(parse_clock_time, cells)), is_time_of_day=is_hhmmss)
    if _matches_most(_NUMBER, cells):
        return _parse_numeric(label, cells, timezone)
    return TimeColumn(*parse_dates(cells, timezone, options.date_order))


def _is_hhmmss(label: str, cells: TextColumn, has_dates: bool) -> bool:
    name = "".join(tokenize_label(label))
    if "hhmmss" in name:
        return _matches_most(_NUMBER, cells)
    is_utc = "utc" in name or "gmt" in name
    if not (is_utc or (has_dates and name in ("time", "localtime", "timestamp"))):
        return False
    # A spreadsheet removes the leading zero, but five digits alone are its count of days.
    min_digit_count = 5 if is_utc and has_dates else 6
    digits = re.compile(rf"(?=\d{{{min_digit_count}}}){_HHMMSS.pattern}")
    sample = list(filter(None, cells.get_sample()))
    return sum(bool(digits.fullmatch(cell)) for cell in sample) > 0.9 * len(sample)


def _format_hhmmss(cell: str) -> str:
    integer, _, fraction = cell.replace(",", ".").partition(".")
    match = _HHMMSS.fullmatch(f"{integer:0>6}.{fraction}") if integer else None
    return f"{match[1]}:{match[2]}:{match[3]}.{match[4] or 0}" if match else ""


def _format_day_fraction(cell: str) -> str:
    """A spreadsheet that has lost a column's format shows a time as a fraction of a day."""
    match = _DAY_FRACTION.fullmatch(cell)
    return str(timedelta(seconds=round(float(f"0.{match[1] or 0}") * DAY_S, 3))) if match else ""


def _format_date(cell: str) -> str:
    """Remove a trailing midnight, and convert a spreadsheet's count of days to an ISO date."""
    if match := re.fullmatch(r"(\d{5})(?:[.,]0*)?", cell):
        return f"{_SPREADSHEET_EPOCH + timedelta(int(match[1])):%Y-%m-%d}"
    return re.sub(r"[ T]0?0:00(?::00)?$", "", cell)


def _parse_undated(times_s: Array, is_time_of_day: bool) -> TimeColumn:
    """Times that start in the first hour are elapsed times, and others are times of day."""
    start_s = times_s[np.isfinite(times_s).argmax()]
    if start_s < 3600 and not is_time_of_day:
        return TimeColumn("video", times_s)
    times_s[times_s < start_s - DAY_S / 2] += DAY_S
    return TimeColumn("own", times_s, "its times have no date")


def _parse_numeric(label: str, cells: TextColumn, timezone: str | None) -> TimeColumn:
    numbers = (number[0] if number else np.nan for number in iter_numbers(cells))
    values = np.fromiter(numbers, float, len(cells))
    if not (count := int(np.isfinite(values).sum())):
        return TimeColumn("video", values)
    sample = list(islice(filter(isfinite, values), 0, None, 1 + count // _MEDIAN_SAMPLE_COUNT))
    median, unit = np.median(sample), tokenize_label(label)[-1]
    low, high = _SPREADSHEET_DAY_RANGE
    # Under a bare "time", seconds of the day have the same magnitude, but never so small a step.
    is_in_days = (
        get_time_rank(label) in (_UTC_RANK, _DATETIME_RANK, _DATE_RANK)
        or np.nanmax(values) - np.nanmin(values) < count / 500
    )
    if low < median < high and is_in_days and unit not in ("s", "ms"):
        times_s = _to_array(
            convert_to_clock_time(
                _SPREADSHEET_EPOCH + timedelta(seconds=round(days * DAY_S, 3)), timezone
            )[1]
            if low < days < high
            else None
            for days in map(float, values)
        )
        return TimeColumn("utc" if timezone else "local", times_s)
    for unit_s in (1, 1e-3, 1e-6, 1e-9):
        if _UNIX_TIME_RANGE_S[0] < median * unit_s < _UNIX_TIME_RANGE_S[1]:
            return TimeColumn("utc", np.multiply(values, unit_s, out=values))
    return TimeColumn("video", np.multiply(values, _UNIT_S.get(unit, 1), out=values))
