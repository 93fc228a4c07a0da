"""The appearance descriptors of a track: those observed, and those that the user supplies."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from finwake.stages.core.boxes import NEIGHBOR_OFFSETS, perturb_box
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array, Box
from finwake.stages.tracking.single_object.color_elm.patch import Patch, create_unit_grid
from finwake.stages.video.images import find_images, read_image

DESCRIPTOR_SIZE_PX = 8  # a descriptor is a square thumbnail of this size
CHROMA_GAIN = 2.0  # water attenuates chroma more than luma
CONTRAST_FLOOR = 4.0  # gray levels; keeps normalization from amplifying a flat region's noise
MEAN_COLOR_SCALE = 60.0  # the change in mean color that weighs as much as an unrelated pattern
GALLERY_SIZE = 10  # excluding the first; more remembers longer, at a cost in every frame
OCCLUSION_ENTRY_COUNT = 4  # about the number added while a target becomes occluded
BACKGROUND_ENTRY_COUNT = 2  # excluding the first
MAX_USER_IMAGES = 100  # per track
USER_IMAGE_SIZE_PX = 40  # each user image is first downscaled to this
WINDOW_DECAY = 0.7  # attenuation of a descriptor towards its border, which is background
NEGATIVE_OFFSET = 0.45  # of negative samples, in box sizes or log scale
_NEGATIVE_PERTURBATIONS = np.vstack(
    [
        NEIGHBOR_OFFSETS,
        [
            (x, y, 0, 0)
            for x in (-NEGATIVE_OFFSET, 0, NEGATIVE_OFFSET)
            for y in (-NEGATIVE_OFFSET, 0, NEGATIVE_OFFSET)
            if x or y
        ],
        [(0, 0, size, size) for size in (-NEGATIVE_OFFSET, NEGATIVE_OFFSET)],
    ]
)
_WINDOW = np.exp(
    -WINDOW_DECAY * np.square(2 * create_unit_grid(DESCRIPTOR_SIZE_PX) - 1).sum(axis=0)
)


@dataclass(frozen=True, slots=True)
class GalleryEntry:
    """The target's appearance in one frame."""

    descriptor: np.ndarray
    background_descriptors: np.ndarray  # negative samples around the target
    size: tuple[float, float]


@dataclass(slots=True)
class Gallery:
    user_descriptors: np.ndarray
    first_entry: GalleryEntry
    recent_entries: list[GalleryEntry] = field(default_factory=list)

    def add_entry(self, entry: GalleryEntry) -> None:
        self.recent_entries = [*self.recent_entries, entry][-GALLERY_SIZE:]

    def discard_recent_entries(self) -> None:
        """Drop the latest entries of an occluded target, since they show the occluder."""
        del self.recent_entries[-OCCLUSION_ENTRY_COUNT:]

    def get_target_descriptors(self) -> Array:
        """Return the descriptors in time order, so that neighbors are similar."""
        return np.vstack(
            [
                self.user_descriptors,
                *(entry.descriptor for entry in (self.first_entry, *self.recent_entries)),
            ]
        )

    def get_background_descriptors(self) -> Array:
        entries = self.first_entry, *self.recent_entries[-BACKGROUND_ENTRY_COUNT:]
        return np.vstack([entry.background_descriptors for entry in entries])

    def get_target_size(self) -> tuple[float, float]:
        return (self.recent_entries or [self.first_entry])[-1].size


def create_gallery_entry(patch: Patch, box: Box) -> GalleryEntry:
    """Describe `box` and its negative samples. `patch` must cover `compute_sample_boxes(box)`."""
    descriptors = compute_descriptors(patch, compute_sample_boxes(box))
    return GalleryEntry(descriptors[0], descriptors[1:], box[2:])


def compute_sample_boxes(box: Box) -> Array:
    """Return `box`, followed by its negative samples."""
    return np.vstack([box, perturb_box(box, _NEGATIVE_PERTURBATIONS)])


def compute_descriptors(patch: Patch, boxes: Array) -> Array:
    """Return R of equation 27 for each box: its normalized pattern and its mean color."""
    blurred = cv2.GaussianBlur(patch.ycrcb, (5, 5), 0)
    samples = patch.sample_grid(blurred, boxes, DESCRIPTOR_SIZE_PX, cv2.INTER_LINEAR).swapaxes(1, 2)
    gains = np.array([[1], [CHROMA_GAIN], [CHROMA_GAIN]], "f4")
    values = np.ascontiguousarray(samples - np.float32(128)) * gains
    means = values @ (_WINDOW / _WINDOW.sum())[:, None]
    patterns = ((values - means) * _WINDOW).reshape(len(boxes), -1)
    patterns /= (
        np.linalg.norm(patterns, axis=1, keepdims=True) + CONTRAST_FLOOR * DESCRIPTOR_SIZE_PX
    )
    return np.hstack([patterns, means[..., 0] / MEAN_COLOR_SCALE])


def mirror_descriptors(descriptors: Array) -> Array:
    """Return the descriptors of the horizontally flipped regions."""
    patterns = (
        descriptors[:, :-3].reshape(-1, DESCRIPTOR_SIZE_PX)[:, ::-1].reshape(len(descriptors), -1)
    )
    return np.hstack([patterns, descriptors[:, -3:]])


class UserGallery:
    """A directory of images cropped to the target. Subdirectory `2` applies to track 2 only."""

    def __init__(self, directory: str | None) -> None:
        paths: dict[int | None, list[Path]] = {}
        for path in find_images(Path(directory)) if directory else ():
            top_name = path.relative_to(str(directory)).parts[0]
            paths.setdefault(int(top_name) if top_name.isdecimal() else None, []).append(path)
        if any(len(group) > MAX_USER_IMAGES for group in paths.values()):
            raise FinwakeError(f"{directory} has over {MAX_USER_IMAGES} images for one track")
        self._descriptors = {
            key: [_read_descriptor(path) for path in group] for key, group in paths.items()
        }

    def get_descriptors(self, track_id: int) -> Array:
        descriptors = self._descriptors.get(None, []) + self._descriptors.get(track_id, [])
        return np.array(descriptors, np.float32).reshape(-1, 3 * DESCRIPTOR_SIZE_PX**2 + 3)


def _read_descriptor(path: Path) -> Array:
    image = cv2.resize(
        read_image(path), (USER_IMAGE_SIZE_PX, USER_IMAGE_SIZE_PX), interpolation=cv2.INTER_AREA
    )
    full_box = np.array([[0, 0, USER_IMAGE_SIZE_PX, USER_IMAGE_SIZE_PX]], np.float32)
    return compute_descriptors(Patch(image, None, full_box), full_box)[0]
