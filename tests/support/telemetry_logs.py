"""Writes logs in each format, by its library or its specification."""

import json
import struct
from functools import reduce

from mcap.writer import Writer
from pymavlink.dialects.v20 import ardupilotmega as mavlink

NOON_UTC_S = 1705320000  # 2024-01-15 12:00:00 UTC


def write_sample_tlog(path, duration_s=20, start=NOON_UTC_S):
    """Depth is 10 m plus the seconds since the start. The water is 9 °C, and the hull 42."""
    link, records = mavlink.MAVLink(None, 1, 1), []
    for tick in range(4 * duration_s):
        messages = [
            link.heartbeat_encode(12, 3, 0, 0, 0),
            link.global_position_int_encode(0, 0, 0, 0, -10_000 - 250 * tick, 0, 0, 0, 9000),
            link.scaled_pressure_encode(0, 1000, 0, 4200),
            link.scaled_pressure2_encode(0, 2000, 0, 900),
        ]
        timestamp = (start * 10**6 + tick * 250_000).to_bytes(8)
        records += [timestamp + message.pack(link) for message in messages]
    path.write_bytes(b"".join(records))
    return path


def write_dataflash(path, duration_s=20, internal_barometer_count=1):
    """The external barometer's index follows those of the internal ones."""

    def encode_format_message(message_type, size, name, types, columns):
        return b"\xa3\x95\x80" + struct.pack(
            "<BB4s16s64s", message_type, size, name, types, columns
        )

    parts = [
        encode_format_message(128, 89, b"FMT", b"BBnNZ", b"Type,Length,Name,Format,Columns"),
        encode_format_message(40, 19, b"BARO", b"QBfcB", b"TimeUS,I,Alt,Temp,Health"),
        encode_format_message(41, 31, b"PARM", b"QNf", b"TimeUS,Name,Value"),
        b"\xa3\x95\x29"
        + struct.pack("<Q16sf", 300_000_000, b"BARO_PRIMARY", internal_barometer_count),
    ]
    for tick in range(4 * duration_s):
        for sensor, (height, temperature) in enumerate(
            [(-70, 4200)] * internal_barometer_count + [(-10 - tick / 4, 900)]
        ):
            fields = 300_000_000 + 250_000 * tick, sensor, height, temperature, 1
            parts.append(b"\xa3\x95\x28" + struct.pack("<QBfhB", *fields))
    path.write_bytes(b"".join(parts))
    return path


def write_tlog(path, records):
    """`records` holds (time_s, system, message)."""
    path.write_bytes(
        b"".join(
            round(time_s * 1e6).to_bytes(8) + message.pack(mavlink.MAVLink(None, system, 1))
            for time_s, system, message in records
        )
    )
    return path


def encode_compressed_video(data):
    """A foxglove.CompressedVideo in CDR."""
    header = b"\0\1\0\0" + bytes(8) + struct.pack("<I6s2xI", 6, b"front\0", len(data))
    return header + data + bytes(-len(data) % 4) + struct.pack("<I", 5) + b"h264\0"


def write_mcap(path, duration_s=20, start=NOON_UTC_S, frames=None):
    """`frames` maps a tick, at 4 Hz, to its encoded video frame."""
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=2000)
        writer.start()
        channel = writer.register_channel("mavlink/out", "json", 0)
        video = writer.register_channel("video/front/stream", "cdr", 0)
        for tick in range(4 * duration_s):
            position = {"relative_alt": -10_000 - 250 * tick, "hdg": 9000, "lat": 0, "lon": 0}
            timestamp = start * 10**9 + tick * 250_000_000
            frame = (frames or {}).get(tick, b"\x00\xff")
            writer.add_message(video, timestamp, encode_compressed_video(frame), timestamp)
            for message in (
                {"type": "HEARTBEAT", "mavtype": {"type": "MAV_TYPE_SUBMARINE"}},
                {"type": "GLOBAL_POSITION_INT", **position},
                {"type": "SCALED_PRESSURE", "temperature": 4200},
                {"type": "SCALED_PRESSURE2", "temperature": 900},
            ):
                body = {"header": {"system_id": 1, "component_id": 1}, "message": message}
                writer.add_message(channel, timestamp, json.dumps(body).encode(), timestamp)
        writer.finish()
    return path


def _write_subtitles(path, seconds, cells):
    events = [
        f"Dialogue: 0,0:00:{second:02d}.00,0:00:{second + 1:02d}.00,Default,,0,0,0,,{cell}\n"
        for second in range(seconds)
        for cell in cells(second)
    ]
    path.write_text("[Script Info]\n\n[Events]\n" + "".join(events), encoding="utf-8")
    return path


def write_qgc_subtitles(path, duration_s=20):
    """Each event holds the sample that was taken at its end."""
    return _write_subtitles(
        path,
        duration_s,
        lambda second: [
            r"{\an3\pos(950,1075)}Temperature (1):\NTemperature (2):\NDepth:\NCurrent:",
            rf"{{\pos(960,1075)}}107.6 F\N48.2 F\N{-(11 + second) / 0.3048:.4f} ft\N8.68 A",
            r"{\pos(10,35)}15-01-2024",
        ],
    )


def write_cockpit_subtitles(path, duration_s=20):
    return _write_subtitles(
        path,
        duration_s,
        lambda second: [
            rf"{{\an1}}Depth: {10 + second}.00 m\NWater temp: 9.0 °C\NHeading: -90.0 °",
            r"{\an2}Latitude: undefined °\NMode: Unknown\NAltitude: N/A\N12:00:00 GMT-3",
        ],
    )


def write_nmea(path, sentences):
    checksums = [reduce(int.__xor__, sentence.encode()) for sentence in sentences]
    path.write_text(
        "".join(
            f"12:00 | ${sentence}*{checksum:02X}\n"
            for sentence, checksum in zip(sentences, checksums, strict=True)
        )
    )
    return path
