"""Converts decoded frames to the images that a player displays."""

from collections.abc import Iterable, Iterator
from itertools import chain

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from finwake.stages.core.types import Image
from finwake.stages.video.color import normalize_color

_WIDTH_ALIGNMENT_PX = 16  # PyAV converts into a given array only if its width is a multiple of this
_ROTATION_CODES = {
    1: cv2.ROTATE_90_COUNTERCLOCKWISE,
    2: cv2.ROTATE_180,
    3: cv2.ROTATE_90_CLOCKWISE,
}


class FrameConverter:
    """Converts to upright 8-bit BGR with square pixels, at the size of the first frame."""

    def __init__(self, first_frame: av.VideoFrame, pixel_aspect_ratio: float) -> None:
        self._unrotated_size = round(first_frame.width * pixel_aspect_ratio), first_frame.height
        self._quarter_turns = round(first_frame.rotation / 90) % 4
        self._reformatter = VideoReformatter()
        self.width, self.height = self._unrotated_size[:: -1 if self._quarter_turns % 2 else 1]

    def convert_frame(self, frame: av.VideoFrame, out: Image | None = None) -> Image:
        """Return the image. Passing `out` avoids an allocation, which is slow for large frames."""
        frame = normalize_color(frame)
        if out is None:
            out = np.empty((self.height, self.width, 3), np.uint8)
        if not self._quarter_turns and self.width % _WIDTH_ALIGNMENT_PX == 0:
            output_frame = av.VideoFrame.from_numpy_buffer(out, "bgr24")
            self._reformatter.reformat_to(frame, output_frame, threads=1)
            return out
        image = self._reformatter.reformat(
            frame, *self._unrotated_size, "bgr24", threads=1
        ).to_ndarray()
        if self._quarter_turns:
            return cv2.rotate(image, _ROTATION_CODES[self._quarter_turns], out)
        out[:] = image
        return out


def deinterlace_frames(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Deinterlace the interlaced frames, keeping the frame count and timestamps."""
    frames = iter(frames)
    for frame in frames:
        if frame.interlaced_frame:
            yield from _apply_yadif(frame, frames)
        else:
            yield frame


def _apply_yadif(
    first_frame: av.VideoFrame, remaining_frames: Iterator[av.VideoFrame]
) -> Iterator[av.VideoFrame]:
    graph = av.filter.Graph()
    frame_format = {
        "width": first_frame.width,
        "height": first_frame.height,
        "format": first_frame.format,
    }
    graph.link_nodes(
        graph.add_buffer(**frame_format, time_base=first_frame.time_base),  # type: ignore[arg-type]
        graph.add("yadif", "mode=send_frame:deint=interlaced"),
        graph.add("buffersink"),
    ).configure()
    for frame in chain([first_frame], remaining_frames, [None]):
        graph.vpush(frame and frame.reformat(**frame_format))  # type: ignore[arg-type]
        while True:
            try:
                yield graph.vpull()
            except av.BlockingIOError, av.EOFError:
                break
