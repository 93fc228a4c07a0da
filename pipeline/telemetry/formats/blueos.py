"""The MCAP files of BlueOS's recorder, with MAVLink as JSON on `mavlink/out`."""

import json
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mcap.records import Channel, Chunk, McapRecord, Message
from mcap.stream_reader import StreamReader, breakup_chunk

from finwake.pipeline.telemetry.mavlink import MavlinkDecoder
from finwake.pipeline.telemetry.mavlink_log import LoggedMessage, decode_messages
from finwake.pipeline.telemetry.types import LogParseOptions, TelemetryRecords

TOPIC = "mavlink/out"
VIDEO_TOPIC_PREFIX = "video/"
INDEXED_DURATION_S = 60.0  # in which every camera has sent a keyframe and its parameter sets
FRAME_KEY_SIZE_BYTES = 32


class FrameIndex(NamedTuple):
    """The UTC times of the video frames at the start of an MCAP."""

    times_s: dict[bytes, float]  # by `get_frame_key`
    topic_starts_s: dict[str, float]


def read_records(path: Path, options: LogParseOptions) -> TelemetryRecords:
    is_corrupt = False

    def iter_mavlink() -> Iterator[LoggedMessage]:
        nonlocal is_corrupt
        for topic, message in _iter_messages(path):
            if message is None:
                is_corrupt = True
            elif topic == TOPIC:
                try:
                    yield _parse_mavlink(message)
                except ValueError, KeyError, TypeError, AttributeError:
                    is_corrupt = True

    yield from decode_messages(iter_mavlink())
    if is_corrupt:
        yield "it is corrupt or truncated; its readable records were kept"


def peek_times_s(path: Path) -> list[float]:
    """Return the time of the first message, if there is one."""
    return next(([message.log_time / 1e9] for _, message in _iter_messages(path) if message), [])


def get_frame_key(data: bytes) -> bytes:
    """The end of an encoded frame is the same in Annex B and in an MP4."""
    return data.rstrip(b"\0")[-FRAME_KEY_SIZE_BYTES:]


def index_video_frames(path: Path) -> FrameIndex:
    file_stat = path.stat()
    return _index_video_frames(path.resolve(), (file_stat.st_size, file_stat.st_mtime_ns))


@lru_cache(maxsize=256)
def _index_video_frames(path: Path, file_version: tuple[int, int]) -> FrameIndex:
    index, first_s = FrameIndex({}, {}), None
    for topic, message in _iter_messages(path):
        if message and topic.startswith(VIDEO_TOPIC_PREFIX):
            time_s = message.log_time / 10**9
            if time_s - (first_s := first_s or time_s) > INDEXED_DURATION_S:
                break
            index.topic_starts_s.setdefault(topic, time_s)
            with suppress(struct.error):
                if key := get_frame_key(_extract_frame_data(message.data)):
                    index.times_s.setdefault(key, time_s)
    return index


def _extract_frame_data(cdr: bytes) -> bytes:
    """A foxglove.CompressedVideo has a 4-byte header, an 8-byte time, `frame_id` and `data`."""
    (frame_id_size,) = struct.unpack_from("<I", cdr, 12)
    offset = 16 + frame_id_size + -frame_id_size % 4
    (data_size,) = struct.unpack_from("<I", cdr, offset)
    return cdr[offset + 4 : offset + 4 + data_size]


def _parse_mavlink(message: Message) -> LoggedMessage:
    body = json.loads(message.data)
    header, fields = body["header"], body["message"]
    message_type, sender = (
        fields.pop("type"),
        (int(header["system_id"]), int(header["component_id"])),
    )
    fields = fields if message_type in MavlinkDecoder.MESSAGE_TYPES else {}
    return LoggedMessage(message.log_time / 10**9, message_type, fields, sender)


def _iter_messages(path: Path) -> Iterator[tuple[str, Message | None]]:
    """Yield each message with its topic, and None for a corrupt part."""
    topics: dict[int, str] = {}
    with path.open("rb") as file:
        for record in _iter_records(file):
            if record is None:
                yield "", None
            elif isinstance(record, Channel):
                topics[record.id] = record.topic
            elif isinstance(record, Message):
                yield topics.get(record.channel_id, ""), record


def _iter_records(file: BinaryIO) -> Iterator[McapRecord | None]:
    """Read sequentially, since a power failure leaves no index. Yield None for a corrupt part."""
    # The library and its decompressors have no common exception type for corrupt data.
    try:
        for record in StreamReader(file, emit_chunks=True).records:
            try:
                records = breakup_chunk(record, True) if isinstance(record, Chunk) else [record]
            except Exception:
                yield None
            else:
                yield from records
    except Exception:
        yield None
