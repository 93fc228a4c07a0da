"""Reads logged MAVLink in two passes, so that what a log shows late applies from its start."""

import math
import pickle
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched, pairwise
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np

from finwake.pipeline.telemetry.clock_steps import find_clock_steps
from finwake.pipeline.telemetry.datetimes import format_time
from finwake.pipeline.telemetry.mavlink import (
    AUTOPILOT_COMPONENT,
    GROUND_STATION_SYSTEM,
    MavlinkDecoder,
)
from finwake.pipeline.telemetry.types import (
    ClockSegment,
    SurfaceVessel,
    TelemetryRecord,
    TelemetryRecords,
)
from finwake.stages.core.types import Array

_BATCH_MESSAGE_COUNT = 1000
MAX_LISTED_STEPS = 3


class LoggedMessage(NamedTuple):
    time_s: float  # UTC by the logger's clock
    message_type: str
    fields: dict[str, Any]
    sender: tuple[int, int]  # system and component


def decode_messages(messages: Iterable[LoggedMessage]) -> TelemetryRecords:
    decoder, wall_s = MavlinkDecoder(), array("d")
    boot_samples: dict[tuple[int, int], array[float]] = defaultdict(lambda: array("d"))
    # Spooling is quicker than decoding twice: an MCAP is mostly video.
    with TemporaryFile() as spool:
        for batch in batched(messages, _BATCH_MESSAGE_COUNT, strict=False):
            pickle.dump(batch, spool)
            for time_s, message_type, fields, sender in batch:
                decoder.read_message(message_type, fields, *sender, time_s)
                if isinstance(boot_ms := fields.get("time_boot_ms"), int):
                    boot_samples[sender].extend((len(wall_s), boot_ms % 2**32 / 1000))
                wall_s.append(time_s)
        if not (autopilot := decoder.select_autopilot(math.inf)):
            if not decoder.surface_systems:
                return
            autopilot = min(decoder.surface_systems), AUTOPILOT_COMPONENT
            yield SurfaceVessel()
        is_surface_vessel = autopilot[0] in decoder.surface_systems and not decoder.vehicle_address
        times_s, boot_s = np.asarray(wall_s), np.full(len(wall_s), np.nan)
        indices, values_s = np.asarray(boot_samples[autopilot]).reshape(-1, 2).T
        boot_s[indices.astype(int)] = values_s
        yield from _remove_clock_steps(times_s, boot_s)
        for sensors in decoder.sensors.values():
            sensors.rewind()
        spool.seek(0)
        for batch_times_s in batched(map(float, times_s), _BATCH_MESSAGE_COUNT, strict=False):
            for time_s, message in zip(batch_times_s, pickle.load(spool), strict=True):
                _, message_type, fields, sender = message
                readings = {}
                if sender[0] in (autopilot[0], GROUND_STATION_SYSTEM):
                    readings = decoder.decode_message(
                        autopilot, message_type, fields, sender, time_s
                    )
                if is_surface_vessel:  # its barometers are in the air
                    readings.pop("depth_m", None)
                    readings.pop("water_temp_c", None)
                yield TelemetryRecord("utc", time_s, readings)


def _remove_clock_steps(times_s: Array, boot_s: Array) -> Iterator[ClockSegment | str]:
    """Shift `times_s` in place to the clock's last setting, which is the likeliest to be right."""
    if not (steps := find_clock_steps(times_s, boot_s)):
        return
    descriptions = [
        f"{step_s:+.1f} s at {format_time('utc', times_s[index - 1])}"
        for index, step_s in steps[:MAX_LISTED_STEPS]
    ]
    yield f"clock steps were corrected by time_boot_ms: {len(steps)} ({', '.join(descriptions)})"
    indices, steps_s = zip(*steps, strict=True)
    corrections_s = np.cumsum([0, *reversed(steps_s)])[::-1].round(6)
    bounds = pairwise([0, *indices, len(times_s)])
    for (start, stop), correction_s in zip(bounds, corrections_s.tolist(), strict=True):
        yield ClockSegment(float(times_s[start]), float(times_s[stop - 1]), correction_s)
        times_s[start:stop] += correction_s
