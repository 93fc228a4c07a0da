"""Reads a recording's start time from its file name or container tags."""

import re
from collections.abc import Sequence
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from finwake.pipeline.telemetry.datetimes import (
    DAY_S,
    VALID_YEARS,
    ZONE_OFFSET_PATTERN,
    convert_to_clock_time,
    parse_timezone,
)
from finwake.pipeline.telemetry.extracted_video import find_start_in_mcaps, is_extracted
from finwake.pipeline.telemetry.types import ClockType
from finwake.pipeline.utils.time_format import parse_clock_time
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.container import open_video
from finwake.stages.video.image_sequence import read_start_time

TAG_TOLERANCE_S = 5.0  # between a local time in the name and a UTC tag, modulo the zone
TIMECODE_DRIFT_S = 100.0  # at 29.97 FPS, a timecode loses 86 s in a day
# The camera's letter, the chapter and the recording; or an old first chapter's recording alone.
GOPRO_NAME_PATTERN = re.compile(r"G([HXP])(\d\d)(\d{4})|GOPR(\d{4})", re.IGNORECASE)
_TAG_METHOD = "the video's creation_time tag"
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
_COCKPIT_TIME = re.compile(r"([A-Z][a-z]{2}) (\d\d?), (\d{4}) - (\d\d)\D(\d\d)\D(\d\d) GMT([^) ]*)")
_NUMERIC_TIME = re.compile(  # QGroundControl, NOAA, and most cameras that put a time in a name
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[T_ -]?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)"
    r"(?!\d)"
)
_ZONE_SUFFIX = re.compile(  # after a time; a bare -0800 could be a counter, unless the time is ISO
    rf"(?:\.\d+)?(?P<zone>Z|[ _]?(?=UTC|GMT|\+)(?:{ZONE_OFFSET_PATTERN.pattern}|UTC|GMT)"
    r"|(?<=T\d{6})-(?:0[1-9]|1[0-2])[03]0|(?<=T\d\d.\d\d.\d\d)-(?:0[1-9]|1[0-2]).?[03]0)(?!\d)"
)


class VideoStartTime(NamedTuple):
    clock: ClockType
    time_s: float
    method: str


def parse_filename_time(video: Path) -> tuple[datetime, str] | None:
    """Return the time in a file's name and the rest of the name, or None."""
    timezone: tzinfo | None = None
    try:
        if match := _COCKPIT_TIME.search(video.stem):
            month, (day, year, *clock) = _MONTHS.split().index(match[1]) + 1, match.groups()[1:6]
            numbers, text = [year, month, day, *clock], match[0]
            if not match[7] or ZONE_OFFSET_PATTERN.fullmatch(match[7]):  # any other zone is unknown
                timezone = parse_timezone(match[7] or "UTC")
        elif match := _NUMERIC_TIME.search(video.stem):
            numbers, text = list(match.groups()), match[0]
            if suffix := _ZONE_SUFFIX.match(video.stem, match.end()):
                timezone, text = parse_timezone(suffix["zone"].strip(" _")), text + suffix[0]
        else:
            return None
        year, month, day, hour, minute, second = map(int, numbers)
        timestamp = datetime(year, month, day, hour, minute, second, tzinfo=timezone)
    except ValueError, FinwakeError:
        return None
    return timestamp, video.stem.replace(text, "")


def read_video_start_time(
    video: Path, timezone: str | None, logs: Sequence[Path] = ()
) -> VideoStartTime | None:
    """Prefer the name to the tag, which editing software resets.

    `logs` may include the MCAP from which the video was extracted.
    """
    if video.is_dir():
        if not (start_time := read_start_time(video)):
            return None
        return VideoStartTime(
            *convert_to_clock_time(start_time, timezone), "the first image's capture time"
        )
    name_time, was_extracted = parse_filename_time(video), is_extracted(video)
    may_be_extracted = was_extracted or not name_time or video.stem.startswith("recorder_")
    if may_be_extracted and (match := find_start_in_mcaps(video, logs)):
        return VideoStartTime("utc", match[0], f"the time of its first frame in {match[1].name}")
    tag_time = None if was_extracted else _read_creation_time(video)
    if name_time:
        start = VideoStartTime(
            *convert_to_clock_time(name_time[0], timezone), "the time in the video's name"
        )
        if start.clock == "local" and tag_time and tag_time.tzinfo:
            offset_s = start.time_s - tag_time.timestamp()
            if _is_utc_offset(offset_s, TAG_TOLERANCE_S):
                return VideoStartTime("utc", tag_time.timestamp(), _TAG_METHOD)
        return start
    return (
        VideoStartTime(*convert_to_clock_time(tag_time, timezone), _TAG_METHOD)
        if tag_time
        else None
    )


def _is_utc_offset(offset_s: float, tolerance_s: float) -> bool:
    """Whether `offset_s` is a UTC offset. Zero is not, since the tag may then be local time."""
    zone_s = round(offset_s / 900) * 900
    return 3600 <= abs(zone_s) <= 14 * 3600 and abs(offset_s - zone_s) <= tolerance_s


def _read_creation_time(video: Path) -> datetime | None:
    with open_video(video) as container:
        tags = {key.lower(): value for key, value in container.metadata.items()}
        handlers = " ".join(stream.metadata.get("handler_name", "") for stream in container.streams)
        timecodes = [stream.metadata.get("timecode", "") for stream in container.streams]
    try:
        timestamp = datetime.fromisoformat(tags.get("creation_time", ""))
    except ValueError:
        return None
    if not 1990 <= timestamp.year <= VALID_YEARS[-1]:  # a clock that was never set
        return None
    match = GOPRO_NAME_PATTERN.fullmatch(video.stem)
    if match and int(match[2] or 0) > ((match[1] or "").upper() != "P"):
        return None  # a later chapter may have the first one's time
    if not match and "GoPro" not in handlers:
        return timestamp
    # Older GoPros label their wall clock UTC, and newer ones store UTC. Timecode is local time.
    if wall_s := parse_clock_time(max(timecodes)[:8]):
        offset_s = (wall_s - timestamp.timestamp() + DAY_S / 2) % DAY_S - DAY_S / 2
        if _is_utc_offset(offset_s, TIMECODE_DRIFT_S):
            return timestamp
    return timestamp.replace(tzinfo=None)
