"""Runs stages in the caller's thread, with no sockets and no copies."""

from collections import deque
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from finwake.pipeline.runtime.topology import ROUTES
from finwake.stages.core.messages import Message
from finwake.stages.core.types import FrameInfo, Image
from finwake.stages.workers.base import Stage


class InProcessFrameBuffer:
    """Holds one image, because a single thread finishes a frame before it writes the next."""

    def __init__(self) -> None:
        self._image = self._write_slot = np.empty((0, 0, 3), np.uint8)

    def write_image(self, frame: FrameInfo, image: Image) -> None:
        self._image = image

    def acquire_write_slot(self, frame: FrameInfo) -> AbstractContextManager[Image]:
        if self._write_slot.shape != (shape := (frame.height, frame.width, 3)):
            self._write_slot = np.empty(shape, np.uint8)
        self._image = self._write_slot
        return nullcontext(self._write_slot)

    def read_image(self, frame: FrameInfo) -> AbstractContextManager[Image]:
        return nullcontext(self._image)


def dispatch_message(message: Message, stages: Mapping[str, Stage]) -> list[Message]:
    """Deliver `message` and all resulting messages. Return those routed to absent stages."""
    queue, undelivered = deque([message]), []
    while queue:
        message = queue.popleft()
        for receiver in ROUTES[type(message)]:
            if receiver in stages:
                queue.extend(stages[receiver].handle_message(message))
            else:
                undelivered.append(message)
    return list({id(message): message for message in undelivered}.values())
