"""Sources that FFmpeg opens: RTSP servers and USB cameras."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import av
from av.container import InputContainer

from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.streams.base import STREAM_STOPPED_HINT, EncodedFrame, StreamStats
from finwake.stages.video.streams.nal import NAL_FORMATS, KeyframeFilter, split_nal_units
from finwake.stages.video.writer import LowLatencyEncoder

RECONNECT_DELAY_S = 0.5
OPEN_TIMEOUT_S, READ_TIMEOUT_S = 15.0, 3.0  # after either, the source reconnects
USB_FRAME_SIZE = "1280x720"  # requested; a camera selects its nearest size


class FfmpegSource:
    def __init__(
        self, name: str, troubleshooting_hint: str, connect: Callable[[], InputContainer]
    ) -> None:
        self.name, self.troubleshooting_hint, self.stats = name, troubleshooting_hint, StreamStats()
        self._connect = connect

    def __iter__(self) -> Iterator[EncodedFrame]:
        while True:
            try:
                with self._connect() as container:
                    for encoded_frame in iter_encoded_frames(container):
                        self.stats.packet_count += 1
                        self.stats.error_message = ""
                        self.troubleshooting_hint = STREAM_STOPPED_HINT
                        yield encoded_frame
            except av.FFmpegError as error:  # the full message would contain the URL's password
                self.stats.error_message = f"{error.strerror}; {self.troubleshooting_hint}"
            except FinwakeError as error:
                self.stats.error_message = str(error)
            time.sleep(RECONNECT_DELAY_S)


def connect_rtsp(url: str) -> InputContainer:
    options = {
        "rtsp_flags": "prefer_tcp",
        "allowed_media_types": "video",
        "protocol_whitelist": "tcp,udp,rtp,tls",
        "probesize": "32",  # the SDP names the codec, so no probing is needed
        "analyzeduration": "1",
    }
    return av.open(url, format="rtsp", options=options, timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S))


def connect_usb(device: str) -> InputContainer:
    """Open a V4L2 device, preferring a compressed format."""
    options = {"video_size": USB_FRAME_SIZE}
    for input_format in ("h264", "mjpeg"):
        with suppress(av.FFmpegError):
            return av.open(device, format="v4l2", options=options | {"input_format": input_format})
    return av.open(device, format="v4l2", options=options)


def iter_encoded_frames(container: InputContainer) -> Iterator[EncodedFrame]:
    stream = next(iter(container.streams.video), None)
    if stream is None or stream.codec_context is None:
        raise FinwakeError("it has no video that can be decoded")
    codec, is_first = stream.codec_context.codec.canonical_name, True
    keyframe_filter = KeyframeFilter(NAL_FORMATS[codec]) if codec in NAL_FORMATS else None
    if keyframe_filter:
        keyframe_filter.filter_units(split_nal_units(stream.codec_context.extradata or b""))
    encoder = LowLatencyEncoder()
    for packet in container.demux(stream):
        if not packet.size:
            continue
        now_s = time.monotonic()
        pts_s = None if packet.pts is None else float(packet.pts * packet.time_base)
        if keyframe_filter:
            output_codec, frames = (
                codec,
                [keyframe_filter.filter_units(split_nal_units(bytes(packet)))],
            )
        elif codec == "mjpeg":
            output_codec, frames = codec, [(bytes(packet), True)]
        else:  # uncompressed video, which would fill a disk in minutes
            output_codec, frames = (
                "h264",
                [encoder.encode_frame(frame) for frame in packet.decode()],
            )
        for data, is_keyframe in filter(None, frames):
            yield EncodedFrame(
                output_codec, data, pts_s, now_s, is_keyframe, is_first, packet.is_corrupt
            )
            is_first = False
