"""Receives RTP video over UDP, with no SDP.

FFmpeg's demuxer ends a frame when the next begins, which adds one frame of latency. Here a frame
ends at its marker bit. That bit is only a hint (RFC 6184, 5.1): once a sender has set it mid-frame,
its frames end when the timestamp changes.
"""

import select
import socket
import time
from collections.abc import Iterator
from contextlib import suppress

from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.streams.base import STREAM_STOPPED_HINT, EncodedFrame, StreamStats
from finwake.stages.video.streams.jitter_buffer import (
    JitterBuffer,
    OrderedPacket,
    RtpPacket,
    parse_rtp_packet,
)
from finwake.stages.video.streams.jpeg import JpegAssembler, is_jpeg_start
from finwake.stages.video.streams.nal import KeyframeFilter, detect_nal_format
from finwake.stages.video.streams.senders import SenderMonitor

CLOCK_HZ = 90_000
MAX_FRAME_BYTES = 16 << 20  # ten times a 4K keyframe
PACKET_OVERHEAD_BYTES = 64  # memory per packet beyond its payload, so tiny packets count too
SOCKET_BUFFER_BYTES = 8 << 20  # requested from the kernel, for keyframe bursts
MAX_DATAGRAM_BYTES = 1 << 16
MAX_BURST_DATAGRAMS = 256  # read before any is processed


class RtpDepacketizer:
    """Converts datagrams to access units. It performs no I/O and reads no clock."""

    def __init__(self, stats: StreamStats) -> None:
        self.jitter_buffer, self._stats = JitterBuffer(), stats
        self._keyframe_filter: KeyframeFilter | None = None
        self._payloads: list[bytes | None] = []
        self._last_packet: RtpPacket | None = None
        self._jpeg_assembler: JpegAssembler | None = None
        self._senders = SenderMonitor()
        self._byte_count = self._unwrapped_timestamp = 0
        self._is_new_stream, self._is_corrupt = True, False
        self._is_marker_reliable = True
        self._emitted_timestamp: int | None = None  # of the last frame emitted

    def add_datagram(self, datagram: bytes, now_s: float, address: str = "") -> None:
        if packet := parse_rtp_packet(datagram, now_s):
            self._stats.packet_count += 1
            self._senders.add_packet(packet.ssrc, address, now_s)
            self.jitter_buffer.add_packet(packet)
        elif not self._last_packet:
            self._stats.error_message = (
                "the received packets are not RTP video with payload type 96"
            )

    def pop_frames(self, now_s: float) -> Iterator[EncodedFrame]:
        self._stats.sender_warning = self._senders.get_warning(self.jitter_buffer.ssrc, now_s)
        for ordered in self.jitter_buffer.pop_ready_packets(now_s):
            yield from self._process_packet(ordered)

    def _process_packet(self, ordered: OrderedPacket) -> Iterator[EncodedFrame]:
        packet = ordered.packet
        if ordered.lost_packet_count:
            self._stats.lost_packet_count += ordered.lost_packet_count
            self._append_payload(None)
            self._is_corrupt = True
        if self._last_packet and (
            ordered.is_discontinuity or packet.timestamp != self._last_packet.timestamp
        ):
            yield from self._finish_frame(self._last_packet)  # its marker may have been lost
            # The loss may extend into this frame.
            self._is_corrupt |= bool(ordered.lost_packet_count)
            self._unwrapped_timestamp += (
                packet.timestamp - self._last_packet.timestamp + 2**31
            ) % 2**32 - 2**31
        if ordered.is_discontinuity:
            self._keyframe_filter, self._is_new_stream, self._is_marker_reliable = None, True, True
            self._jpeg_assembler = None
        self._last_packet = packet
        self._append_payload(packet.payload)
        if packet.marker and self._is_marker_reliable:
            yield from self._finish_frame(packet)

    def _append_payload(self, payload: bytes | None) -> None:
        self._byte_count += len(payload or b"") + PACKET_OVERHEAD_BYTES
        if self._byte_count <= MAX_FRAME_BYTES:
            self._payloads.append(payload)

    def _finish_frame(self, last_packet: RtpPacket) -> Iterator[EncodedFrame]:
        is_too_long = self._byte_count > MAX_FRAME_BYTES
        payloads, self._payloads, self._byte_count = self._payloads, [], 0
        if is_too_long:
            limit = f"{MAX_FRAME_BYTES >> 20} MB"
            self._stats.error_message = f"a frame is over the limit of {limit}: lower the bit rate"
            self._is_corrupt = True
            return
        if not any(payloads):
            return
        if not (self._keyframe_filter or self._jpeg_assembler) and is_jpeg_start(payloads[0]):
            self._jpeg_assembler = JpegAssembler()
        if self._jpeg_assembler:
            yield from self._finish_jpeg_frame(self._jpeg_assembler, payloads, last_packet)
        else:
            yield from self._finish_nal_frame(payloads, last_packet)

    def _finish_jpeg_frame(
        self, assembler: JpegAssembler, payloads: list[bytes | None], last_packet: RtpPacket
    ) -> Iterator[EncodedFrame]:
        """An incomplete image is dropped, because the next one does not depend on it."""
        try:
            data = last_packet.marker and assembler.assemble_image(list(filter(None, payloads)))
        except FinwakeError as error:
            self._stats.error_message = str(error)
            return
        if data:
            self._is_corrupt = False
            yield self._create_frame("mjpeg", data, True, last_packet)

    def _create_frame(
        self, codec: str, data: bytes, is_keyframe: bool, last_packet: RtpPacket
    ) -> EncodedFrame:
        times_s = self._unwrapped_timestamp / CLOCK_HZ, last_packet.arrival_time_s
        frame = EncodedFrame(
            codec, data, *times_s, is_keyframe, self._is_new_stream, self._is_corrupt
        )
        self._stats.error_message, self._is_new_stream, self._is_corrupt = "", False, False
        return frame

    def _finish_nal_frame(
        self, payloads: list[bytes | None], last_packet: RtpPacket
    ) -> Iterator[EncodedFrame]:
        nal_format = detect_nal_format(payloads)
        if nal_format and not (
            self._keyframe_filter and self._keyframe_filter.nal_format is nal_format
        ):
            self._keyframe_filter = KeyframeFilter(nal_format)
        keyframe_filter = self._keyframe_filter
        units = keyframe_filter.nal_format.extract_units(payloads) if keyframe_filter else []
        may_lack_first_packet = self._is_corrupt and self._is_marker_reliable
        is_same_time = (
            last_packet.timestamp == self._emitted_timestamp and not may_lack_first_packet
        )
        if keyframe_filter and is_same_time and keyframe_filter.nal_format.is_continuation(units):
            self._is_marker_reliable, self._is_corrupt = False, True
        elif keyframe_filter and (frame := keyframe_filter.filter_units(units)):
            self._emitted_timestamp = last_packet.timestamp
            yield self._create_frame(keyframe_filter.nal_format.codec, *frame, last_packet)
        elif not (keyframe_filter and keyframe_filter.has_parameter_sets):
            self._stats.error_message = (
                "packets arrive, but no H.264 or H.265 parameter sets yet, which a camera may"
                " send only every 10 s; if none come, have it repeat them with each keyframe"
            )
        elif not keyframe_filter.is_decodable:
            self._stats.error_message = "packets arrive, and the first keyframe is awaited"


class RtpSource:
    def __init__(self, name: str, troubleshooting_hint: str, listener: socket.socket) -> None:
        self.name, self.troubleshooting_hint, self.stats = name, troubleshooting_hint, StreamStats()
        self._listener = listener
        self.port: int = listener.getsockname()[1]
        with suppress(OSError):  # some systems reject a size that Linux would clamp
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER_BYTES)

    def discard_pending_packets(self) -> None:
        """Empty the socket's buffer, whose stale packets would get wrong arrival times."""
        self._listener.setblocking(False)
        with suppress(BlockingIOError):
            for _ in range(SOCKET_BUFFER_BYTES // 256):  # bounded, in case packets arrive faster
                self._listener.recv(MAX_DATAGRAM_BYTES)

    def __iter__(self) -> Iterator[EncodedFrame]:
        self._listener.setblocking(False)  # here, because a spawned process gets a new object
        depacketizer = RtpDepacketizer(self.stats)
        while True:
            deadline_s = depacketizer.jitter_buffer.deadline_s
            timeout_s = None if deadline_s is None else max(deadline_s - time.monotonic(), 0)
            select.select([self._listener], [], [], timeout_s)
            with suppress(BlockingIOError):
                for _ in range(MAX_BURST_DATAGRAMS):
                    datagram, (host, port, *_) = self._listener.recvfrom(MAX_DATAGRAM_BYTES)
                    depacketizer.add_datagram(datagram, time.monotonic(), f"{host}:{port}")
            for encoded_frame in depacketizer.pop_frames(time.monotonic()):
                self.troubleshooting_hint = STREAM_STOPPED_HINT
                yield encoded_frame
