"""NMEA sentences, from any talker and behind any logger's prefix."""

import math
import re
from array import array
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pynmea2

from finwake.pipeline.telemetry.datetimes import DAY_S
from finwake.pipeline.telemetry.time_columns import TimeColumn, parse_times
from finwake.pipeline.telemetry.types import (
    LogParseOptions,
    NotALogError,
    TelemetryRecord,
    TelemetryRecords,
    create_column,
)
from finwake.pipeline.telemetry.units import parse_units_option
from finwake.pipeline.utils.csv_reader import TextColumn, iter_lines
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array

SENTENCE_TYPES = ("RMC", "GGA", "GLL", "GNS", "ZDA", "HDT", "HDG", "HDM", "MTW", "DPT", "DBT")
_SENTENCE = re.compile(rf"\$[A-Z]{{2}}(?:{'|'.join(SENTENCE_TYPES)}),[ !#%-)+-~]*(?:\*\w\w)?")
_PREFIX_TIME = re.compile(  # an optional date and a time of day, or Unix time
    r"(?:(\d{1,4}[-/.]\d\d?[-/.]\d{2,4})[T ,;\t]+)?"
    r"(\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: ?[AP]M)?(?:Z| ?UTC|[+-]\d\d:?\d\d)?)|(\d{10,19}(?:\.\d+)?)"
)
_KNOT, _FOOT = parse_units_option("kn")["speed"], parse_units_option("ft")["length"]
_MAGNETIC_HEADING = "magnetic_heading_deg"


def read_records(path: Path, options: LogParseOptions) -> TelemetryRecords:
    samples: dict[str, array[float]] = defaultdict(lambda: array("d"))  # sentence index, value
    clock, prefixes = _SentenceClock(), TextColumn()
    corrupt_count, checksummed_addresses = 0, set()
    for line in iter_lines(path, errors="replace"):
        for text in _SENTENCE.findall(line):
            address = text[:6]
            try:
                # A talker that sends checksums omits one only if the sentence is truncated.
                sentence = pynmea2.parse(text, check=address in checksummed_addresses)
                readings = _extract_readings(sentence)
                clock.append_sentence(sentence)
            except ValueError, TypeError, AttributeError:
                corrupt_count += 1
                continue
            if "*" in text:
                checksummed_addresses.add(address)
            for name, value in readings.items():
                samples[name].extend((len(prefixes), value))
            prefix = _PREFIX_TIME.search(line, 0, line.index("$"))
            prefixes.append(" ".join(filter(None, prefix.groups())) if prefix else "")
    if corrupt_count:
        yield f"corrupt or truncated sentences were skipped: {corrupt_count}"
    if not prefixes:
        raise NotALogError(f"it has no intact NMEA sentence of type {', '.join(SENTENCE_TYPES)}")
    times = _select_times(clock, prefixes, options)
    if times.warning:
        yield times.warning
    if (magnetic := samples.pop(_MAGNETIC_HEADING, None)) and "heading_deg" not in samples:
        samples["heading_deg"] = magnetic
        yield "its headings are magnetic, with no variation to make them true"
    yield TelemetryRecord(times.clock, float(np.nanmin(times.times_s)), {})
    yield TelemetryRecord(times.clock, float(np.nanmax(times.times_s)), {})
    for name, pairs in samples.items():
        column = create_column(name, pairs)
        yield column._replace(times_s=times.times_s[column.times_s.astype(int)])


class _SentenceClock:
    """The times that the sentences state, as seconds since the first sentence's midnight."""

    def __init__(self) -> None:
        self.times_s = array("d")  # NaN for a sentence with no time
        self.midnight_s: int | None = None  # Unix time, once a sentence has stated the date
        self._latest_s: float | None = None

    def append_sentence(self, sentence: Any) -> None:
        time_s = math.nan
        if time_of_day := getattr(sentence, "timestamp", None):
            time_s = datetime.combine(date(1970, 1, 1), time_of_day, UTC).timestamp()
            if self._latest_s is not None:
                time_s += DAY_S * round((self._latest_s - time_s) / DAY_S)
            sentence_type = sentence.sentence_type
            if (
                sentence_type == "RMC" or (sentence_type == "ZDA" and sentence.year)
            ) and sentence.datestamp:
                unix_s = datetime.combine(sentence.datestamp, time_of_day, UTC).timestamp()
                self.midnight_s = self.midnight_s or round(unix_s - time_s)
                time_s = unix_s - self.midnight_s
            self._latest_s = time_s
        self.times_s.append(time_s)


def _select_times(
    clock: _SentenceClock, prefixes: TextColumn, options: LogParseOptions
) -> TimeColumn:
    """Prefer the sentences' UTC to the logger's clock, which still times the sentences between."""
    stated_s, logger = np.asarray(clock.times_s), None
    with suppress(FinwakeError):
        # The zone of a logger's clock is irrelevant if the sentences have dates.
        logger = parse_times({"time": prefixes}, LogParseOptions() if clock.midnight_s else options)
    if logger and logger.clock == "video":
        logger = TimeColumn("own", logger.times_s, "its times have no date")
    if np.isnan(stated_s).all():
        if logger is None:
            raise FinwakeError(
                "its NMEA sentences have no time: it needs a timestamp at the start of each line,"
                " or RMC, GGA or ZDA sentences"
            )
        return logger
    if clock.midnight_s is None and logger and logger.clock != "own":
        return logger
    times_s = _fill_forward(stated_s)
    if logger:
        offsets_s = stated_s - logger.times_s
        offsets_s[0] = offsets_s[np.isfinite(offsets_s).argmax()]
        estimates_s = logger.times_s + _fill_forward(offsets_s)
        times_s = np.where(np.isnan(stated_s) & np.isfinite(estimates_s), estimates_s, times_s)
    if clock.midnight_s is None:
        warning = "it has no RMC or ZDA sentence to give the date"
        return TimeColumn("own", times_s, logger.warning if logger else warning)
    return TimeColumn("utc", times_s + clock.midnight_s)


def _fill_forward(values: Array) -> Array:
    return values[np.maximum.accumulate(np.arange(len(values)) * np.isfinite(values))]


def _has_fix(sentence: Any) -> bool:
    match sentence.sentence_type:
        case "GLL":  # NMEA 1.5 has no status field
            return sentence.status != "V"
        case "GNS":
            return bool(sentence.mode_indicator.strip("N"))
    return sentence.is_valid


def _extract_readings(sentence: Any) -> dict[str, float]:
    fields = {}
    match sentence.sentence_type:
        case "RMC" | "GGA" | "GLL" | "GNS" if (
            _has_fix(sentence) and sentence.lat and sentence.lon and sentence.lon_dir
        ):
            fields = {"latitude_deg": sentence.latitude, "longitude_deg": sentence.longitude}
            if (knots := getattr(sentence, "spd_over_grnd", None)) is not None:
                fields["speed_m_s"] = _KNOT.convert_value(knots)
        case "HDT":
            fields = {"heading_deg": sentence.heading}
        case "HDM":
            fields = {_MAGNETIC_HEADING: sentence.heading}
        case "HDG" if sentence.heading is not None:
            heading = sentence.heading + (sentence.deviation or 0) * _get_sign(sentence.dev_dir)
            heading += (sentence.variation or 0) * _get_sign(sentence.var_dir)
            name = _MAGNETIC_HEADING if sentence.variation is None else "heading_deg"
            fields = {name: float(heading) % 360}
        case "MTW":
            fields = {"water_temp_c": sentence.temperature}
        case "DPT" if not sentence.range or (sentence.depth or 0) <= sentence.range:
            fields = {"altitude_m": sentence.depth}  # the water beneath the echo sounder
        case "DBT":
            from_feet = sentence.depth_feet and _FOOT.convert_value(float(sentence.depth_feet))
            fields = {"altitude_m": sentence.depth_meters or from_feet}
    return {name: float(value) for name, value in fields.items() if value is not None}


def _get_sign(direction: str) -> int:
    return -1 if direction == "W" else 1
