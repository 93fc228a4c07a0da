"""Finds, reads and writes still images."""

import re
from pathlib import Path

import av
import av.logging
import cv2
import numpy as np

from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.filesystem import iter_files, read_limited_bytes
from finwake.stages.core.limits import MAX_IMAGE_MEGAPIXELS
from finwake.stages.core.types import Image

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
MAX_FILE_BYTES = 2_000_000_000  # above MAX_IMAGE_MEGAPIXELS of uncompressed float32 RGBA
_JPEG_START = b"\xff\xd8"


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def list_images(directory: Path) -> list[Path]:
    """Return the images directly in `directory`, with 9.png before 10.png."""

    def get_sort_key(path: Path) -> list[str | int]:
        parts = re.split(r"(\d+)", path.name.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted(filter(is_image, directory.iterdir()), key=get_sort_key)


def find_images(directory: Path) -> list[Path]:
    """Return the images under `directory` recursively, or raise `FinwakeError` if it has none."""
    if not directory.is_dir():
        raise FinwakeError(f"{directory} is not a directory")
    paths = [path for path in iter_files(directory) if path.suffix.lower() in IMAGE_SUFFIXES]
    if not paths:
        raise FinwakeError(f"{directory} holds no image ({', '.join(IMAGE_SUFFIXES)})")
    return paths


def read_image(path: Path) -> Image:
    """Return an image as 8-bit BGR, with its EXIF orientation applied.

    Raises:
        FinwakeError: The file is not an image, is corrupt or exceeds the size limit.
    """
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # errors are raised below
    size_error = FinwakeError(f"{path} is over the limit of {MAX_IMAGE_MEGAPIXELS} megapixels")
    content = read_limited_bytes(path, MAX_FILE_BYTES)
    try:
        image = cv2.imdecode(
            np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        )
    except cv2.error as error:
        if "MAX_IMAGE_PIXELS" in str(error):
            raise size_error from error
        image = None
    if image is None:
        raise FinwakeError(f"{path} is not an image, or is corrupt")
    if image.size > 3e6 * MAX_IMAGE_MEGAPIXELS:
        raise size_error
    # OpenCV silently conceals JPEG corruption. FFmpeg detects it, unless the corrupt bytes are
    # valid codes: JPEG has no checksum.
    is_jpeg = content.startswith(_JPEG_START)
    if is_jpeg and not _is_decodable(content, err_detect="explode") and _is_decodable(content):
        raise FinwakeError(f"{path} has corrupt JPEG data")
    if image.dtype == np.uint8:
        return image
    # Scientific cameras store 10 to 14 bits in 16-bit files; raw converters write [0, 1].
    max_value = np.nanmax(image)
    white_level = 1 if image.dtype.kind == "f" else 2**10 - 1
    while white_level < max_value < np.inf:
        white_level = 4 * white_level + 3
    return cv2.convertScaleAbs(image.clip(0), alpha=255 / white_level)


def _is_decodable(jpeg: bytearray, **options: str) -> bool:
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"lowres": "3", **options}  # parses every code, but outputs few pixels
    try:
        with av.logging.Capture():
            return bool(decoder.decode(av.Packet(jpeg)))
    except av.FFmpegError:
        return False


def write_image(path: Path, image: Image) -> None:
    """Write `image` in the format that the suffix of `path` selects."""
    is_encoded, content = cv2.imencode(path.suffix, image)
    if not is_encoded:
        raise FinwakeError(f"the image is too large for a {path.suffix} file")
    path.write_bytes(content.tobytes())
