"""Parses the times and frame rates that users type."""

import math
import re

from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.limits import MAX_FRAME_RATE, MIN_FRAME_RATE

_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d*)?)", re.ASCII)


def parse_clock_time(text: str) -> float | None:
    """Return the seconds in `MM:SS.s` or `H:MM:SS.s`, or None for other text."""
    if not (match := _CLOCK.fullmatch(text.strip())):
        return None
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def parse_signed_clock_time(text: str) -> float | None:
    time_s = parse_clock_time(text.lstrip("+-"))
    return -time_s if time_s and text.startswith("-") else time_s


def parse_frame_rate(text: str) -> float:
    """Accept 4, 29.97, 29,97, 30000/1001 or 4 fps."""
    numerator, _, denominator = text.lower().removesuffix("fps").replace(",", ".").partition("/")
    try:
        frame_rate = float(numerator) / float(denominator or 1)
    except ValueError, ZeroDivisionError:
        frame_rate = math.nan
    if not MIN_FRAME_RATE <= frame_rate <= MAX_FRAME_RATE:
        raise FinwakeError(
            f"the frame rate must be a number in [{MIN_FRAME_RATE}, {MAX_FRAME_RATE}], got {text!r}"
        )
    return frame_rate
