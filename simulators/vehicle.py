"""A vehicle that sends MAVLink, from a tlog or from a synthetic dive."""

import math
import mmap
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from pymavlink.dialects.v20 import ardupilotmega as dialect

from finwake.simulators.network import DatagramBurst
from finwake.stages.core.errors import FinwakeError

RATE_HZ = 5
TIMESTAMP_BYTES = 8
MAX_STEP_S = 60.0  # a longer step in a log is a clock adjustment, and is skipped
HOME_DEG = (48.386, -124.63)
_EKF_WITH_FIX = 831


def replay_tlog(tlog: Path) -> Iterator[DatagramBurst]:
    """Yield the packets of a tlog at their relative times, skipping corrupt bytes.

    Raises:
        FinwakeError: The file has no MAVLink packet.
    """
    parser = dialect.MAVLink(None)
    time_s, latest_us = 0.0, None
    with tlog.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.peek(1) else b""
        offset = TIMESTAMP_BYTES
        while offset + 3 <= len(data):
            packet = bytes(data[offset : offset + _get_packet_size(data[offset : offset + 3])])
            try:
                is_valid = packet and parser.decode(bytearray(packet)).get_msgId() >= 0
            except dialect.MAVError:
                is_valid = False
            if not is_valid:
                offset += 1
                continue
            timestamp_us = int.from_bytes(data[offset - TIMESTAMP_BYTES : offset])
            step_s = 0 if latest_us is None else (timestamp_us - latest_us) / 1e6
            time_s, latest_us = time_s + (step_s if abs(step_s) < MAX_STEP_S else 0), timestamp_us
            yield time_s, [packet]
            offset += len(packet) + TIMESTAMP_BYTES
    if latest_us is None:
        raise FinwakeError(f"{tlog} is not a tlog: it holds no MAVLink")


def _get_packet_size(header: bytes) -> int:
    marker, length, flags = header
    if marker == dialect.PROTOCOL_MARKER_V2:
        return length + 12 + dialect.MAVLINK_SIGNATURE_BLOCK_LEN * (flags & 1)
    return length + 8 if marker == dialect.PROTOCOL_MARKER_V1 else 0


def generate_telemetry() -> Iterator[DatagramBurst]:
    """Yield an endless slow transect at a depth of about 12 m, in water of about 11 °C."""
    link = dialect.MAVLink(None, 1, 1)
    for tick in count():
        time_s = tick / RATE_HZ
        boot_ms = round(1000 * time_s) % 2**32
        depth_m = 12 + 1.5 * math.sin(time_s / 9)
        heading = round(100 * (95 + 12 * math.sin(0.6 * time_s)))
        latitude, longitude = HOME_DEG[0], HOME_DEG[1] + 3e-3 * math.sin(time_s / 900)
        position = round(latitude * 1e7), round(longitude * 1e7), 0, round(-1000 * depth_m)
        messages = [
            link.ekf_status_report_encode(_EKF_WITH_FIX, 0, 0, 0, 0, 0),
            link.global_position_int_encode(boot_ms, *position, 0, 0, 0, heading),
            # hull sensor; readers must ignore it
            link.scaled_pressure_encode(boot_ms, 1008, 0, 3100),
            link.scaled_pressure2_encode(
                boot_ms, 1013 + 100 * depth_m, 0, round(1340 - 20 * depth_m)
            ),
            link.rangefinder_encode(14.5 - depth_m, 0),
            link.vfr_hud_encode(0, 0.25 + 0.05 * math.sin(time_s), heading // 100, 0, 0, 0),
            link.named_value_float_encode(boot_ms, b"Lights1", 0.6),
            link.named_value_float_encode(boot_ms, b"CamTilt", 0.45),
        ]
        if tick % RATE_HZ == 0:
            vehicle_type = dialect.MAV_TYPE_SUBMARINE, dialect.MAV_AUTOPILOT_ARDUPILOTMEGA
            messages.insert(0, link.heartbeat_encode(*vehicle_type, 0, 0, dialect.MAV_STATE_ACTIVE))
        packets = []
        for message in messages:
            packets.append(message.pack(link))
            link.seq = (link.seq + 1) % 256
        yield time_s, packets
