"""The protocols of a stage and of the frame buffer."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import Message
from finwake.stages.core.types import FrameInfo, Image

# A sidecar's result takes effect this many frames after the request. A longer lag gives the sidecar
# more time, and makes classifiers staler.
SIDECAR_LAG_FRAMES = 3
# Between capture and the recorder in a replay; CPU utilization against memory.
FRAMES_IN_FLIGHT = 4


class Stage(Protocol):
    def handle_message(self, message: Message) -> Iterable[Message]:
        """Process `message`, and return the messages to send."""


class StatefulStage(Stage, Protocol):
    """A stage that can be checkpointed. Its state holds only dataclasses, structs and arrays."""

    def __init__(self, config: TrackerConfig, frame_buffer: FrameBuffer) -> None: ...

    @staticmethod
    def get_state_type(config: TrackerConfig) -> type:
        """Return the type by which a serialized state is decoded."""

    def get_state(self) -> Any:
        """Return everything that outlasts a message. It is not a copy."""

    def set_state(self, state: Any) -> None:
        """Continue from the state of a stage with the same configuration."""


class FrameBuffer(Protocol):
    def write_image(self, frame: FrameInfo, image: Image) -> None: ...

    def read_image(self, frame: FrameInfo) -> AbstractContextManager[Image]:
        """Return a context manager for the frame's image, which is valid only inside it."""


class FrameBufferWriter(Protocol):
    """The capture stage's side of the frame buffer. No other stage writes."""

    def acquire_write_slot(self, frame: FrameInfo) -> AbstractContextManager[Image]:
        """Return a context manager for the frame's slot. Converting into it avoids a copy."""
