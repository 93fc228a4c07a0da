"""A ground station's log: MAVLink messages, each prefixed with its Unix time in microseconds."""

import math
import mmap
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pymavlink.dialects.v20 import ardupilotmega as dialect

from finwake.pipeline.telemetry.mavlink import MavlinkDecoder
from finwake.pipeline.telemetry.mavlink_log import LoggedMessage, decode_messages
from finwake.pipeline.telemetry.types import LogParseOptions, TelemetryRecords

MAX_TIME_JUMP_S = 600.0  # a timestamp this far from both neighbors is corrupt
PEEK_SIZE_BYTES = 1 << 16
_MESSAGE_IDS = re.escape(
    bytes(getattr(dialect, f"MAVLINK_MSG_ID_{name}") for name in MavlinkDecoder.MESSAGE_TYPES)
)
# pymavlink's reader loses synchronization with the timestamps after corrupt data. A pattern search
# does not, and it skips the unused message types, which are about 90% of a log.
_MESSAGE = re.compile(
    rb"(?<=\x00[\x00-\x0e].{6})(?=\xfd.[\x00\x01].{4}[%b]\x00\x00|\xfe.{4}[%b])"
    % (_MESSAGE_IDS, _MESSAGE_IDS),
    re.DOTALL,
)


def read_records(path: Path, options: LogParseOptions) -> TelemetryRecords:
    corrupt_times_s: list[float] = []
    with _map_file(path) as data:
        yield from decode_messages(_iter_intact_messages(data, corrupt_times_s))
    if corrupt_times_s:
        yield f"corrupt or truncated messages were skipped: {len(corrupt_times_s)}"


def peek_times_s(path: Path) -> list[float]:
    """Return a time near each end of the log, which differ by any clock step between them."""
    with _map_file(path) as data:
        starts = 0, max(0, len(data) - PEEK_SIZE_BYTES)
        ends = [next(_iter_intact_messages(data, [], start), None) for start in starts]
    return [message.time_s for message in ends if message]


def _map_file(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _iter_intact_messages(
    data: mmap.mmap, corrupt_times_s: list[float], start: int = 0
) -> Iterator[LoggedMessage]:
    """Skip messages with a bad checksum, whose times go to `corrupt_times_s`, or a bad time."""
    opened_s = int.from_bytes(data[:8]) / 1e6
    previous_s, pending = None, None
    for time_s, message in chain(_iter_messages(data, start), [(math.inf, None)]):
        if message is None and time_s != math.inf:
            corrupt_times_s.append(time_s)
            continue
        neighbors_s = (math.inf if previous_s is None else previous_s), time_s
        if (
            pending
            and min(abs(pending.time_s - other_s) for other_s in neighbors_s) < MAX_TIME_JUMP_S
        ):
            if previous_s is None and 0 <= pending.time_s - opened_s < MAX_TIME_JUMP_S:
                yield LoggedMessage(opened_s, "", {}, (0, 0))  # from which --offset counts
            previous_s = pending.time_s
            yield pending
        if message:
            sender = message.get_srcSystem(), message.get_srcComponent()
            pending = LoggedMessage(time_s, message.get_type(), message.to_dict(), sender)


def _iter_messages(
    data: mmap.mmap, end: int
) -> Iterator[tuple[float, dialect.MAVLink_message | None]]:
    parser = dialect.MAVLink(None)
    while match := _MESSAGE.search(data, end):
        start = match.start()
        magic, length, flags = data[start : start + 3]
        size = length + (8 if magic == dialect.PROTOCOL_MARKER_V1 else 12 + 13 * flags)
        try:
            message, end = parser.decode(bytearray(data[start : start + size])), start + size
        except dialect.MAVError:
            message, end = None, start + 1
        del match  # it holds the map open
        yield int.from_bytes(data[start - 8 : start]) / 1e6, message
