"""The live capture stage. It records every frame, and drops frames from tracking under load."""

import math
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import av

from finwake.pipeline.live.command_queue import CommandQueue
from finwake.pipeline.live.in_flight import InFlightFrames
from finwake.pipeline.live.journal import PacketJournal
from finwake.pipeline.runtime.checkpoint import CheckpointFile
from finwake.pipeline.runtime.messages import (
    CaptureStatus,
    CommandRequest,
    DrainRequest,
    TelemetryUpdate,
    WorkerRestarted,
)
from finwake.pipeline.runtime.telemetry_cache import TelemetryCache
from finwake.pipeline.runtime.wakeup import WakeupEvent, WakeupPipe
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import (
    CapturedFrame,
    FrameResult,
    Message,
    StartRun,
    StopRun,
)
from finwake.stages.core.types import FrameInfo
from finwake.stages.video.conversion import FrameConverter
from finwake.stages.video.streams.base import EncodedFrame, StreamSource
from finwake.stages.video.streams.decoder import DecodedStreamFrame, StreamDecoder
from finwake.stages.video.streams.rtp import RtpSource
from finwake.stages.workers.base import FrameBufferWriter

MAX_FRAMES_IN_FLIGHT = 2  # up to evaluation; two keep both busy, and more only add latency
MAX_PENDING_FRAMES = 4  # decoded; more absorb a longer pause, and add latency under overload
MAX_BACKLOG_S = 0.5  # of undecoded video, after which decoding skips to the newest keyframe
MAX_CORRUPT_BACKLOG_S = 2.0  # the same if skipping would lose frames that follow a packet loss
MAX_UNDECODED_FRAMES = 1800  # bounds a stream that has no keyframe to skip to
STREAM_TIMEOUT_S = 1.0
STATUS_INTERVAL_S = 0.25


class LiveCaptureStage:
    def __init__(
        self,
        config: TrackerConfig,
        frame_buffer: FrameBufferWriter,
        source: StreamSource,
        dive_directory: Path,
        run_directory: Path,
        reserve_bytes: int = 0,
    ) -> None:
        self.wakeup_pipe = WakeupPipe()
        self._frame_buffer, self._source = frame_buffer, source
        self._checkpoint = CheckpointFile(run_directory, "capture")
        previous_status: CaptureStatus = (
            self._checkpoint.load_state(CaptureStatus) or CaptureStatus()
        )
        self._journal = PacketJournal(run_directory, dive_directory, reserve_bytes)
        self._decoder: StreamDecoder = StreamDecoder(self._save_frame)
        self._command_queue, self._telemetry = CommandQueue(config), TelemetryCache()
        self._undecoded_frames: deque[EncodedFrame] = deque(maxlen=MAX_UNDECODED_FRAMES)
        self._pending_frames: deque[DecodedStreamFrame] = deque(maxlen=MAX_PENDING_FRAMES)
        self._converter: FrameConverter | None = None
        self._has_started = self._is_stopped = self._is_drained = False
        self._last_status_s = self._last_arrival_s = -math.inf
        self._last_frame_s: float | None = None
        self._utc_offset_s = 0.0  # read once, because the wall clock may be stepped
        self._previous_skipped_count = (
            previous_status.dropped_frame_count - previous_status.lost_frame_count
        )
        source.stats.packet_count, source.stats.lost_packet_count = (
            previous_status.packet_count,
            previous_status.lost_packet_count,
        )
        if decoder_state := self._journal.recover_video():
            self._decoder.restore_state(decoder_state)
        if previous_status.start_utc_s is not None:
            self._converter = FrameConverter(av.VideoFrame(*previous_status.frame_size), 1)
            self._utc_offset_s = previous_status.start_utc_s - self._decoder.origin_s
        # A sequence number never exceeds its frame's index, so these are all unused.
        self._in_flight = InFlightFrames(self._decoder.frame_count, previous_status)

    def handle_message(self, message: Message) -> Iterator[Message]:
        match message:
            case StartRun() | WorkerRestarted(stage="capture") if not self._has_started:
                if isinstance(message, WorkerRestarted) and isinstance(self._source, RtpSource):
                    self._source.discard_pending_packets()
                self._has_started = True
                self.wakeup_pipe.start_thread(self._receive_frames)
            case WorkerRestarted(stage="evaluation"):
                self._in_flight.discard_frames()
            case FrameResult():
                self._in_flight.acknowledge_frame(message.frame.sequence_number)
            case WakeupEvent() if not self._is_stopped:
                self._decode_next_frame()
            case TelemetryUpdate():
                self._telemetry.add_update(message)
            case CommandRequest():
                yield from self._command_queue.add_command(message, not self._is_timed_out())
            case StopRun():
                self._stop_recording()
                yield self._update_status()
        if self._is_stopped:
            if not self._in_flight and not self._is_drained:
                self._is_drained = True
                yield DrainRequest(self._update_status())
            return
        while self._pending_frames and len(self._in_flight) < MAX_FRAMES_IN_FLIGHT:
            yield from self._send_frame(self._pending_frames.popleft())
        if time.monotonic() - self._last_status_s >= STATUS_INTERVAL_S:
            yield self._update_status()

    def _save_frame(self, encoded_frame: EncodedFrame, time_ms: int, size: tuple[int, int]) -> None:
        self._journal.add_frame(encoded_frame, time_ms, size, self._decoder.state)

    def _receive_frames(self) -> None:
        for encoded_frame in self._source:
            self._undecoded_frames.append(encoded_frame)
            self._last_arrival_s = encoded_frame.arrival_time_s
            self.wakeup_pipe.notify_reader()

    def _decode_next_frame(self) -> None:
        """Decode one frame, so that messages are handled between frames."""
        if not self._undecoded_frames:
            return
        backlog_s = (
            self._undecoded_frames[-1].arrival_time_s - self._undecoded_frames[0].arrival_time_s
        )
        if backlog_s > MAX_BACKLOG_S:
            queued = list(self._undecoded_frames.copy())
            keyframe_indices = [index for index, frame in enumerate(queued) if frame.is_keyframe]
            skipped = queued[: max(keyframe_indices, default=0)]
            if skipped and (backlog_s > MAX_CORRUPT_BACKLOG_S or self._decoder.can_skip(skipped)):
                for _ in skipped:
                    self._undecoded_frames.popleft()
                # The flushed frames are dropped: a skipped B-frame may precede them, which would
                # make their indices wrong.
                self._decoder.skip_frames(skipped)
        self._pending_frames += self._decoder.decode_frame(self._undecoded_frames.popleft())
        if self._undecoded_frames:
            self.wakeup_pipe.notify_reader()

    def _send_frame(self, decoded: DecodedStreamFrame) -> Iterator[Message]:
        if not self._converter:
            self._converter = FrameConverter(decoded.av_frame, decoded.pixel_aspect_ratio)
            self._utc_offset_s = time.time() - time.monotonic()
            self._update_status()  # checkpoints the size before the ring buffer exists
        converter = self._converter
        telemetry = self._telemetry.get_fresh_values(decoded.arrival_time_s)
        size = converter.width, converter.height
        frame = FrameInfo(
            self._in_flight.next_sequence_number, decoded.index, decoded.time_s, *size, telemetry
        )
        with self._frame_buffer.acquire_write_slot(frame) as image:
            converter.convert_frame(decoded.av_frame, image)
        commands, acks = self._command_queue.process_frame(decoded, frame, image, converter)
        was_timed_out = self._is_timed_out()
        self._in_flight.add_frame(decoded.arrival_time_s)
        self._last_frame_s = time.monotonic()
        if was_timed_out:  # so that the status never contradicts a published frame
            yield self._update_status()
        yield from acks
        yield CapturedFrame(frame, commands)

    def _stop_recording(self) -> None:
        self._is_stopped = True
        if remaining_frames := [
            self._undecoded_frames.popleft() for _ in range(len(self._undecoded_frames))
        ]:
            self._decoder.skip_frames(remaining_frames, is_end_of_stream=True)
        self._decoder.flush_frames(time.monotonic())
        self._journal.recorder.close()

    def _is_timed_out(self) -> bool:
        return (
            self._last_frame_s is None or time.monotonic() - self._last_frame_s > STREAM_TIMEOUT_S
        )

    def _update_status(self) -> CaptureStatus:
        self._last_status_s = now_s = time.monotonic()
        source, converter, is_timed_out = self._source, self._converter, self._is_timed_out()
        if self._in_flight and is_timed_out:
            stream_error = "Video arrives, but tracking has stalled"
        elif now_s - self._last_arrival_s < STREAM_TIMEOUT_S:
            stream_error = (
                f"Video from {source.name} cannot be decoded: waiting for a keyframe of at most 8K"
            )
        else:
            stream_error = (
                f"No video from {source.name}:"
                f" {source.stats.error_message or source.troubleshooting_hint}"
            )
        in_flight, decoder_state = self._in_flight, self._decoder.state
        skipped_count = (
            self._decoder.frame_count - in_flight.next_sequence_number - len(self._pending_frames)
        )
        status = CaptureStatus(
            frame_count=self._decoder.frame_count,
            dropped_frame_count=self._previous_skipped_count
            + skipped_count
            + in_flight.lost_frame_count,
            lost_frame_count=in_flight.lost_frame_count,
            packet_count=source.stats.packet_count,
            lost_packet_count=source.stats.lost_packet_count,
            time_since_frame_s=None
            if self._last_frame_s is None
            else round(now_s - self._last_frame_s, 2),
            stream_error=stream_error if is_timed_out else "",
            latency_ms=None if is_timed_out else in_flight.latency_ms,
            latency_histogram=tuple(in_flight.latency_histogram),
            latency_sum_s=in_flight.latency_sum_s,
            duration_s=(decoder_state.max_pts_ms - decoder_state.first_pts_ms) / 1000,
            codec=self._journal.codec,
            file_start_times_s=self._journal.recorder.file_start_times_s,
            frame_size=(converter.width, converter.height) if converter else (0, 0),
            start_utc_s=self._decoder.origin_s + self._utc_offset_s if converter else None,
            recording_error=self._journal.recorder.error_message,
            sender_warning="" if is_timed_out else source.stats.sender_warning,
        )
        self._checkpoint.save_state(status)
        return status
