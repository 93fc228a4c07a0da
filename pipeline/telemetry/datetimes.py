"""Parses dates, times and time zones in their common formats."""

import math
import re
from array import array
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from finwake.pipeline.telemetry.types import ClockType
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array

DAY_S = 86400
VALID_YEARS = range(1970, 2128)  # any other is mistyped
# A file name cannot hold a colon, so Cockpit writes GMT+5_30 or uses U+A789.
ZONE_OFFSET_PATTERN = re.compile(
    r"(?:UTC|GMT)?\s*([+\u2212-])(\d\d?)(?:[:\ua789_.-]?([0-5]\d))?", re.IGNORECASE
)
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)([/.-])(\d\d?)\2(?:\d{4}|\d\d)(?!\d)")
_TIME_OF_DAY = re.compile(r"\d:\d\d|\dT\d{4}")


@cache
def parse_timezone(name: str) -> tzinfo:
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if name.upper() in ("EST", "MST"):  # users include daylight saving time; tzdata does not
        raise FinwakeError(f"{name} may mean summer time too: write a place, as America/New_York")
    try:
        if match := ZONE_OFFSET_PATTERN.fullmatch(name.strip()):
            utc_offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
            return timezone(utc_offset if match[1] == "+" else -utc_offset)
        return ZoneInfo({key.lower(): key for key in available_timezones()}[name.lower()])
    except (KeyError, ValueError, OSError) as error:
        raise FinwakeError(
            f"{name!r} is not a time zone: write one as UTC, -07:00 or America/Los_Angeles"
        ) from error


def convert_to_clock_time(
    timestamp: datetime, timezone_name: str | None
) -> tuple[ClockType, float]:
    """Return Unix time if the time zone is known, and otherwise local time."""
    if timestamp.tzinfo is None:
        if timezone_name is None:
            return "local", timestamp.replace(tzinfo=UTC).timestamp()
        timestamp = timestamp.replace(tzinfo=parse_timezone(timezone_name))
        if timestamp.utcoffset() != timestamp.replace(fold=1).utcoffset():
            raise FinwakeError(
                f"the clocks of {timezone_name} changed at {timestamp:%Y-%m-%d %H:%M}:"
                " give --timezone as an offset, such as -07:00"
            )
    return "utc", timestamp.timestamp()


def format_time(clock: ClockType, time_s: float) -> str:
    if clock not in ("utc", "local"):
        return f"{time_s:.1f} s"
    timezone_name = "UTC" if clock == "utc" else "local time"
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M:%S} {timezone_name}"


def parse_datetime(text: str, date_order: str | None) -> datetime:
    """Parse one date and time, or raise `FinwakeError` if it is invalid or ambiguous."""
    day_first_options, warning = _infer_day_first([text], date_order)
    if warning:
        raise FinwakeError(f"the start time is ambiguous: {warning}")
    if (timestamp := _parse_timestamp(text.strip(), day_first_options[0])) is None:
        raise FinwakeError(f"{text!r} is not a date and time, such as 2024-01-15T11:13:52Z")
    return timestamp


def parse_dates(
    texts: Iterable[str], timezone_name: str | None, date_order: str | None
) -> tuple[ClockType, Array, str]:
    """Return a column's clock, its times (NaN if unreadable), and why it has no date, if so.

    `texts` is iterated more than once.
    """
    day_first_options, warning = _infer_day_first(texts, date_order)
    # Either order gives the right intervals within a day, and the shorter does across midnight.
    clocks, times_s = min(
        (_parse_times(texts, day_first, timezone_name) for day_first in day_first_options),
        key=lambda parsed: np.nanmax(parsed[1]) - np.nanmin(parsed[1]) if parsed[0] else math.inf,
    )
    if len(clocks) > 1:
        raise FinwakeError("some of its times name a zone and others do not: give --timezone")
    valid_s = times_s[np.isfinite(times_s)]
    if not (valid_s % 60).any() and (valid_s[1:] == valid_s[:-1]).sum() > 1:
        raise FinwakeError("its times have lost their seconds: save it with a format that has them")
    return "own" if warning or not clocks else clocks.pop(), times_s, warning


def _infer_day_first(texts: Iterable[str], order: str | None) -> tuple[list[bool], str]:
    """Return the possible values of `day_first`, and a warning if there are two."""
    dates = {match[0]: match for text in texts if (match := _DAY_AND_MONTH.match(text))}
    pairs = [(int(match[1]), int(match[3])) for match in dates.values()]
    if any(first > 12 for first, _ in pairs):
        return [True], ""
    if any(second > 12 for _, second in pairs) or all(first == second for first, second in pairs):
        return [False], ""
    if order or all(match[2] == "." for match in dates.values()):  # month.day.year is unused
        return [order != "mdy"], ""
    example = next(iter(dates)).strip()
    return [True, False], f"its date {example} can be read two ways: give --date-order dmy or mdy"


def _parse_times(
    texts: Iterable[str], day_first: bool, timezone_name: str | None
) -> tuple[set[ClockType], Array]:
    clocks, times_s = set(), array("d")
    for text in texts:
        time_s = math.nan
        if timestamp := _parse_timestamp(text.strip(), day_first):
            clock, time_s = convert_to_clock_time(timestamp, timezone_name)
            clocks.add(clock)
        times_s.append(time_s)
    return clocks, np.asarray(times_s)


def _parse_timestamp(text: str, day_first: bool) -> datetime | None:
    if not _TIME_OF_DAY.search(text):
        return None
    try:
        timestamp: datetime | None = datetime.fromisoformat(text)
    except ValueError:
        timestamp = _parse_free_format(text, day_first)
    return timestamp if timestamp and timestamp.year in VALID_YEARS else None


def _parse_free_format(text: str, day_first: bool) -> datetime | None:
    from dateutil import parser

    # dateutil reads GMT-3 as POSIX does, which is the opposite of what people mean.
    text = re.sub(
        rf"(?=GMT|UTC){ZONE_OFFSET_PATTERN.pattern}",
        lambda match: f"{'+' if match[1] == '+' else '-'}{match[2]:0>2}:{match[3] or '00'}",
        text,
    )
    try:
        return parser.parse(
            text,
            default=datetime.min,
            dayfirst=day_first and bool(_DAY_AND_MONTH.match(text)),
            tzinfos=lambda _, offset_s: offset_s,  # a name such as IST is not one zone
        )
    except ValueError, OverflowError:
        return None
