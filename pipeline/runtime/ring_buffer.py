"""A shared-memory ring buffer of images, which are written once and read without copying."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from finwake.pipeline.utils.files import write_atomically
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array, FrameInfo, Image
from finwake.stages.workers.base import FRAMES_IN_FLIGHT, SIDECAR_LAG_FRAMES

RING_BUFFER_FILE = "pixels"
# A replay prefetches more small frames, which smooths bursts of work and costs memory.
PREFETCH_BYTES, MAX_FRAMES_IN_FLIGHT = 32 << 20, 16
# Live readers do not reserve slots. More slots tolerate slower readers, and cost memory.
LIVE_SLOT_COUNT = 12
_HEADER_BYTES = mmap.PAGESIZE  # the slot count, then each slot's sequence number
_BEING_WRITTEN = -1


class FrameOverwrittenError(FinwakeError):
    """A slot was reused while a stage was reading it."""


def compute_frames_in_flight(width: int, height: int) -> int:
    return max(min(PREFETCH_BYTES // (width * height * 3), MAX_FRAMES_IN_FLIGHT), FRAMES_IN_FLIGHT)


def compute_replay_slot_count(width: int, height: int) -> int:
    """Recognition can still be reading the `SIDECAR_LAG_FRAMES` frames before a stored one."""
    return compute_frames_in_flight(width, height) + SIDECAR_LAG_FRAMES


def compute_ring_buffer_bytes(width: int, height: int, slot_count: int) -> int:
    return _HEADER_BYTES + slot_count * width * height * 3


def create_ring_buffer(path: Path, width: int, height: int, slot_count: int) -> None:
    """Write every page, so that a full disk raises OSError here and not SIGBUS in a stage."""
    header = np.full(_HEADER_BYTES // 8, _BEING_WRITTEN, np.int64)
    header[0] = slot_count
    with write_atomically(path, sync=False) as temporary_path, temporary_path.open("wb") as file:
        file.writelines([header.tobytes(), *[bytes(width * height * 3)] * slot_count])


class SharedMemoryRingBuffer:
    """Mapped at first use. A live run creates the file then, for the size of its first frame."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._slots: list[tuple[Array, Array]] = []

    def write_image(self, frame: FrameInfo, image: Image) -> None:
        with self.acquire_write_slot(frame) as slot:
            slot[:] = image

    @contextmanager
    def acquire_write_slot(self, frame: FrameInfo) -> Iterator[Image]:
        if not self._slots and not self._path.exists():
            create_ring_buffer(self._path, frame.width, frame.height, LIVE_SLOT_COUNT)
        sequence_number, slot = self._get_slot(frame)
        sequence_number[0] = _BEING_WRITTEN
        yield slot
        sequence_number[0] = frame.sequence_number

    @contextmanager
    def read_image(self, frame: FrameInfo) -> Iterator[Image]:
        sequence_number, image = self._get_slot(frame)
        image.flags.writeable = False
        yield image
        if sequence_number[0] != frame.sequence_number:
            raise FrameOverwrittenError(
                f"frame {frame.index} was overwritten while it was being read"
            )

    def _get_slot(self, frame: FrameInfo) -> tuple[Array, Array]:
        if not self._slots:
            with self._path.open("r+b") as file:
                memory = mmap.mmap(file.fileno(), 0)
            header = np.frombuffer(memory, np.int64, _HEADER_BYTES // 8)
            slots = np.frombuffer(memory, np.uint8, offset=_HEADER_BYTES).reshape(header[0], -1)
            self._slots = list(zip(header[1:, None], slots, strict=False))
        sequence_number, slot = self._slots[frame.sequence_number % len(self._slots)]
        return sequence_number, slot[: frame.width * frame.height * 3].reshape(
            frame.height, frame.width, 3
        )
