"""Reorders RTP packets, and switches to the new stream when a sender restarts."""

import struct
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

PAYLOAD_TYPES = {26, *range(96, 128)}  # JPEG and the dynamic range, which excludes RTCP
# The wait for a missing packet. Only a gap adds latency; a shorter wait drops late packets.
REORDER_TIMEOUT_S = 0.05
MAX_DROPOUT_PACKETS = 3000  # a packet further ahead belongs to another stream (RFC 3550, A.1)
MAX_MISORDER_PACKETS = 64  # by which the first packet received may lead the first one sent
SENDER_TIMEOUT_S = 0.25  # without packets, before switching sender; shorter alternates between two
MIN_NEW_SENDER_PACKETS = 3
_HEADER = struct.Struct("!BBHII")
_SEQUENCE_MODULUS = 1 << 16


class RtpPacket(NamedTuple):
    ssrc: int
    sequence_number: int
    timestamp: int
    marker: bool  # set on the last packet of a frame
    payload: bytes
    arrival_time_s: float


class OrderedPacket(NamedTuple):
    packet: RtpPacket
    lost_packet_count: int  # immediately before this packet
    is_discontinuity: bool  # the first of its stream


def parse_rtp_packet(datagram: bytes, now_s: float) -> RtpPacket | None:
    """Return the packet, or None unless it is RTP version 2 with a dynamic payload type."""
    if len(datagram) <= _HEADER.size:
        return None
    flags, marker_and_type, sequence_number, timestamp, ssrc = _HEADER.unpack_from(datagram)
    if flags >> 6 != 2 or marker_and_type & 0x7F not in PAYLOAD_TYPES:
        return None
    start = _HEADER.size + 4 * (flags & 0x0F)
    if flags & 0x10:
        start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4])
    end = len(datagram) - (datagram[-1] if flags & 0x20 else 0)
    return RtpPacket(
        ssrc,
        sequence_number,
        timestamp,
        marker_and_type >= 0x80,
        datagram[start : max(end, 0)],
        now_s,
    )


class JitterBuffer:
    def __init__(self) -> None:
        self.ssrc: int | None = None
        self._next_sequence_number, self._last_arrival_s, self._is_new_stream = 0, 0.0, True
        self._packets: dict[int, RtpPacket] = {}  # in order of arrival
        self._unmatched_packets: deque[RtpPacket] = deque(maxlen=MAX_DROPOUT_PACKETS)

    @property
    def deadline_s(self) -> float | None:
        """The time at which `pop_ready_packets` declares a missing packet lost."""
        return next(
            (packet.arrival_time_s + REORDER_TIMEOUT_S for packet in self._packets.values()), None
        )

    def add_packet(self, packet: RtpPacket) -> None:
        if self.ssrc is None:
            self._switch_stream([packet])
        elif self._is_in_stream(packet):
            self._packets.setdefault(packet.sequence_number, packet)
            self._last_arrival_s = packet.arrival_time_s
            self._unmatched_packets.clear()
        else:  # late, or from another sender; buffered since a new stream starts with its keyframe
            self._unmatched_packets.append(packet)
            has_timed_out = packet.arrival_time_s - self._last_arrival_s > SENDER_TIMEOUT_S
            if has_timed_out and len(self._unmatched_packets) >= MIN_NEW_SENDER_PACKETS:
                self._switch_stream(
                    [other for other in self._unmatched_packets if other.ssrc == packet.ssrc]
                )

    def pop_ready_packets(self, now_s: float) -> Iterator[OrderedPacket]:
        while (deadline_s := self.deadline_s) is not None:
            lost_count = 0
            if self._next_sequence_number not in self._packets:
                if now_s < deadline_s:
                    return
                lost_count = min(
                    (sequence_number - self._next_sequence_number) % _SEQUENCE_MODULUS
                    for sequence_number in self._packets
                )
            packet = self._packets.pop(
                (self._next_sequence_number + lost_count) % _SEQUENCE_MODULUS
            )
            self._next_sequence_number = (packet.sequence_number + 1) % _SEQUENCE_MODULUS
            is_new_stream, self._is_new_stream = self._is_new_stream, False
            yield OrderedPacket(packet, 0 if is_new_stream else lost_count, is_new_stream)

    def _is_in_stream(self, packet: RtpPacket) -> bool:
        return (
            packet.ssrc == self.ssrc
            and (packet.sequence_number - self._next_sequence_number) % _SEQUENCE_MODULUS
            < MAX_DROPOUT_PACKETS
        )

    def _switch_stream(self, packets: list[RtpPacket]) -> None:
        newest = packets[-1]
        self.ssrc, self._last_arrival_s, self._is_new_stream = (
            newest.ssrc,
            newest.arrival_time_s,
            True,
        )
        self._next_sequence_number = (
            newest.sequence_number - len(packets) - MAX_MISORDER_PACKETS
        ) % _SEQUENCE_MODULUS
        self._packets = {
            packet.sequence_number: packet for packet in packets if self._is_in_stream(packet)
        }
        self._unmatched_packets.clear()
