"""Deforms and composites sprites: small BGRA images with premultiplied alpha."""

import cv2
import numpy as np

from finwake.stages.core.types import Array, Box, Image


def create_sprite(color: Image, alpha: Array) -> Image:
    """Combine a BGR image and an 8-bit mask."""
    return cv2.cvtColor(np.dstack([color, alpha]), cv2.COLOR_RGBA2mRGBA)


def bend_sprite(sprite: Image, phase: float, amplitude: float, curvature: float = 0.0) -> Image:
    """Deform a right-facing sprite by a wave, at `phase`, that grows towards the tail.

    `amplitude` is the wave's height and `curvature` the body's bend, both in body lengths.
    """
    height, width = sprite.shape[:2]
    position = np.linspace(1, 0, width, dtype=np.float32)
    shift = width * (
        amplitude * position**2 * np.sin(4 * position - phase) + curvature * (2 * position - 1) ** 2
    )
    margin = int(np.abs(shift).max()) + 1
    rows = np.arange(-margin, height + margin, dtype=np.float32)[:, None] - shift.astype("f4")
    columns = np.tile(np.arange(width, dtype=np.float32), (len(rows), 1))
    return cv2.remap(sprite, columns, rows, cv2.INTER_LINEAR)


def compute_sprite_transform(
    sprite: Image, x: float, y: float, scale_x: float, scale_y: float, angle: float
) -> Array:
    """Return the affine map that scales and rotates `sprite`, and centers it at (x, y)."""
    cos, sin = np.cos(angle), np.sin(angle)
    a, b, c, d = scale_x * cos, -scale_y * sin, scale_x * sin, scale_y * cos
    u, v = (sprite.shape[1] - 1) / 2, (sprite.shape[0] - 1) / 2
    return np.array([[a, b, x - a * u - b * v], [c, d, y - c * u - d * v]])


def compute_sprite_box(sprite: Image, matrix: Array) -> Box:
    """Return the bounding box of `sprite` under `matrix`."""
    alpha = sprite[..., 3]
    mask = (alpha > alpha.max() // 2).view(np.uint8)
    outline = np.concatenate(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    points = matrix[:, :2] @ outline[:, 0].T + matrix[:, 2:]
    (left, top), (right, bottom) = points.min(axis=1).tolist(), points.max(axis=1).tolist()
    return left, top, right - left + 1, bottom - top + 1


def composite_sprite(canvas: Image, sprite: Image, matrix: Array) -> None:
    """Alpha-composite `sprite` onto a BGRA canvas in place, within its bounding box."""
    (a, b, x), (c, d, y) = matrix.tolist()
    height, width = sprite.shape[:2]
    left = max(int(x + min(a * width, 0) + min(b * height, 0)) - 1, 0)
    top = max(int(y + min(c * width, 0) + min(d * height, 0)) - 1, 0)
    right = min(int(x + max(a * width, 0) + max(b * height, 0)) + 2, canvas.shape[1])
    bottom = min(int(y + max(c * width, 0) + max(d * height, 0)) + 2, canvas.shape[0])
    if right <= left or bottom <= top:
        return
    local_matrix = np.array([[a, b, x - left], [c, d, y - top]])
    layer = cv2.warpAffine(sprite, local_matrix, (right - left, bottom - top))
    transparency = cv2.merge([cv2.bitwise_not(layer[..., 3])] * 4)
    region = canvas[top:bottom, left:right]
    region[:] = cv2.add(cv2.multiply(region, transparency, scale=1 / 255), layer)
