"""Resamples and encodes images: thumbnails, crops and JPEGs."""

import cv2
import numpy as np

from finwake.stages.core.types import Array, Box, Image

THUMBNAIL_AREA_PX = 112 * 63  # more finds finer camera motion, and costs every frame
JPEG_QUALITY = 85
INVERSE_LINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def create_thumbnail(image: Image) -> tuple[Array, float]:
    """Return a small grayscale copy of `image`, and the downscaling factor."""
    height, width = image.shape[:2]
    scale = (width * height / THUMBNAIL_AREA_PX) ** 0.5
    size = max(round(width / scale), 1), max(round(height / scale), 1)
    # Four samples per pixel limit aliasing without reading all of a large image.
    samples = cv2.resize(image, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_NEAREST)
    grey = cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY)
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA), width / size[0]


def compute_crop_transform(region: Box, width: int, height: int) -> Array:
    """Return the affine map from the pixel indices of a crop of `region` to those of the image."""
    scale_x, scale_y = region[2] / width, region[3] / height
    offset_x, offset_y = region[0] + scale_x / 2 - 0.5, region[1] + scale_y / 2 - 0.5
    return np.array([[scale_x, 0, offset_x], [0, scale_y, offset_y]])


def crop_and_resize(
    image: Image, region: Box, width: int, height: int, supersampling_scale: float = 1.7
) -> Image:
    """Resample `region`, at a cost that does not depend on its size. The image's border repeats.

    Args:
        supersampling_scale: The reduction above which four samples are averaged per pixel.
    """
    factor = 2 if region[2] * region[3] > supersampling_scale**2 * width * height else 1
    size = (factor * width, factor * height)
    transform = compute_crop_transform(region, *size)
    crop = cv2.warpAffine(
        image, transform, size, flags=INVERSE_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return crop if factor == 1 else cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA)


def encode_jpeg(image: Image, max_size_px: int | None = None, quality: int = JPEG_QUALITY) -> bytes:
    """Return `image` as a JPEG, scaled down if its longer side exceeds `max_size_px`."""
    if max_size_px and (scale := max_size_px / max(image.shape)) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()
