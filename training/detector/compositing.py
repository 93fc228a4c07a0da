"""Composites moving sprites, particles and overlays into a sample's three planes.

`planes` is a list of the current frame, the previous frame and the background, each 8-bit BGR.
Every function changes them in place.
"""

import cv2
import numpy as np

Planes = list[np.ndarray]


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blend_layer(image: np.ndarray, layer: np.ndarray, corner: np.ndarray, opacity: float) -> None:
    """Draw a float BGRA `layer`, premultiplied and with alpha in [0, 1], at `corner`."""
    left, top = np.maximum(corner, 0)
    right, bottom = np.minimum(corner + layer.shape[1::-1], image.shape[1::-1])
    if right > left and bottom > top:
        part = layer[top - corner[1] : bottom - corner[1], left - corner[0] : right - corner[0]]
        region = image[top:bottom, left:right]
        region[:] = (region + opacity * (part[..., :3] - region * part[..., 3:])).clip(0, 255)


def pose_sprite(sprite: np.ndarray, pose: np.ndarray, side_px: int, offset: np.ndarray):
    """Render `sprite` in a square. `pose` is the angle, foreshortening, bend and tail beat."""
    angle, foreshortening, bend, beat = pose.tolist()
    height, width = sprite.shape[:2]
    x = np.arange(side_px, dtype=np.float32)[None] - np.float32(side_px / 2 + offset[0])
    y = np.arange(side_px, dtype=np.float32)[:, None] - np.float32(side_px / 2 + offset[1])
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    u = (cos * x + sin * y) / float(np.copysign(max(abs(foreshortening), 0.3), foreshortening))
    position = u / width
    v = cos * y - sin * x + width * (bend * position**2 + beat * (position - 0.5) ** 3)
    return cv2.remap(sprite, u + width / 2, v + height / 2, cv2.INTER_LINEAR)


def recolor_sprite(rng: np.random.Generator, sprite: np.ndarray, water: np.ndarray) -> np.ndarray:
    """Return `sprite` as a premultiplied float layer, lit and veiled like the `water` behind it."""
    color, alpha = sprite[..., :3].astype(np.float32), sprite[..., 3:] / np.float32(255)
    if rng.random() < 0.2:
        color = color[..., rng.permutation(3)]
    mean_color = (color * alpha).sum((0, 1)) / (alpha.sum() + 1e-3)
    is_silhouette = rng.random() < 0.25
    exposure = np.exp(rng.uniform(-2.2, -0.8) if is_silhouette else rng.uniform(-0.7, 0.45))
    color *= ((water + 10) * exposure / (mean_color + 10)) ** rng.uniform(0.5, 1)
    color += rng.uniform(0, 0.35 if is_silhouette else 0.8) * (water - color)
    return np.dstack([color.clip(0, 255) * alpha, alpha]).astype(np.float32)


def paste_sprite(
    rng: np.random.Generator,
    planes: Planes,
    sprite: np.ndarray,
    length_px: float,
    boxes: np.ndarray,
    history_weights: np.ndarray,
    motion: float,
    is_shadow: bool = False,
) -> np.ndarray | None:
    """Draw one moving object, and return its corners unless it is hidden or would hide a box.

    `history_weights` are the weights in the background of ever older frames. `motion` is the
    typical displacement since the previous frame, in body lengths.
    """
    size = np.array(planes[0].shape[1::-1])
    center = rng.uniform(-0.15 * length_px, size + 0.15 * length_px)
    x, y = np.clip(center, 4, size - 5).astype(int)
    radius = int(length_px / 2) + 1
    region = planes[0][max(y - radius, 0) : y + radius, max(x - radius, 0) : x + radius]
    water = np.array(cv2.mean(region)[:3], np.float32)
    scale = length_px / max(sprite.shape[:2])
    scaled_size = np.maximum(np.round(np.multiply(sprite.shape[1::-1], scale)), 3).astype(int)
    sprite = cv2.resize(sprite, scaled_size, interpolation=cv2.INTER_AREA)
    layer = cv2.copyMakeBorder(recolor_sprite(rng, sprite, water), 3, 3, 3, 3, 0)
    blur_px = sample_log_uniform(rng, 0.4, 1.6)
    if is_shadow:
        layer *= np.float32([0, 0, 0, rng.uniform(0.15, 0.5)])
        border_px = int(length_px / 6)
        layer = cv2.copyMakeBorder(layer, *[border_px] * 4, 0)
        blur_px = length_px * rng.uniform(0.04, 0.08)
    layer = cv2.GaussianBlur(layer, (0, 0), blur_px)
    side_px = int(1.1 * np.hypot(*layer.shape[:2]))
    angle = rng.normal(0, 0.35) if rng.random() < 0.8 else rng.uniform(-np.pi, np.pi)
    foreshortening = rng.choice((-1, 1)) * (1 if rng.random() < 0.7 else rng.uniform(0.35, 1))
    pose = np.array([angle, foreshortening, rng.normal(0, 0.15), rng.normal(0, 0.05)])
    heading = angle + rng.normal(0, 0.4) + np.pi * rng.integers(2)
    step = motion * length_px * rng.exponential() * np.array([np.cos(heading), np.sin(heading)])
    pose_step = rng.normal(0, (0.15, 0.15, 0.15, 0.15)) * min(5 * motion, 1)
    corner = np.round(center - side_px / 2).astype(int)
    visibility = np.ones((side_px, side_px, 1), np.float32)
    if rng.random() < 0.2:  # partly behind the scenery
        noise = cv2.resize(rng.normal(0.5, 1, (3, 3)).astype(np.float32), (side_px, side_px))
        visibility = (20 * noise).clip(0, 1)[..., None]
    complete = pose_sprite(layer, pose, side_px, np.zeros(2))
    current = complete * visibility
    left, top, width, height = cv2.boundingRect((current[..., 3] > 0.4).astype(np.uint8))
    box = np.array([left, top, left + width, top + height]) + np.tile(corner, 2)
    box = box.clip(0, np.tile(size, 2))
    intersections = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    is_hiding = intersections.clip(0).prod(1) > 0.6 * (boxes[:, 2:] - boxes[:, :2]).prod(1)
    is_visible = (
        min(box[2:] - box[:2]) >= 3 and current[..., 3].sum() > 0.4 * complete[..., 3].sum()
    )
    if not is_shadow and (is_hiding.any() or not is_visible):
        return None
    blend_layer(planes[0], current, corner, 1)
    ages = [1, 1, *(1 + np.cumsum(rng.uniform(0.5, 5, len(history_weights) - 1)))]
    targets = [(planes[1], 1), *((planes[2], weight) for weight in history_weights)]
    for age, (plane, opacity) in zip(ages, targets, strict=True):
        shift, fraction = np.divmod(step * age, 1)
        past = pose_sprite(layer, pose + pose_step * min(age, 2), side_px, fraction)
        # The exponent makes coincident copies add up to an opaque object.
        opacity = opacity ** (0.35 if np.hypot(*step) * age < 0.15 * length_px else 1)
        blend_layer(plane, past * visibility, corner + shift.astype(int), opacity)
    return None if is_shadow else box


def draw_particles(rng: np.random.Generator, planes: Planes) -> None:
    """Draw drifting specks and bubbles, which move and are not fish."""
    size, drift = planes[0].shape[1::-1], rng.normal(0, 5, 2)
    brightness = rng.uniform(15, 110) * (1 if rng.random() < 0.85 else -0.5)
    for _ in range(int(sample_log_uniform(rng, 3, 120))):
        position, radius = rng.uniform(0, size), sample_log_uniform(rng, 0.6, 3.5)
        step = (drift + rng.normal(0, 2, 2)) * radius / 2
        color = (planes[0][int(position[1]), int(position[0])] + brightness).clip(0, 255).tolist()
        for age, plane in enumerate(planes[:2]):
            start, end = (16 * (position + step * (age + t)) for t in (0, 0.25))
            points = start.astype(int).tolist(), end.astype(int).tolist()
            cv2.line(plane, *points, color, max(round(radius), 1), cv2.LINE_AA, 4)


def draw_overlay_text(rng: np.random.Generator, planes: Planes) -> None:
    text = "".join(rng.choice(list("0123456789:-/ .mCDepthROV"), rng.integers(6, 24)))
    origin = rng.integers(0, planes[0].shape[1::-1]).tolist()
    font, scale, level = int(rng.integers(5)), rng.uniform(0.4, 1.1), int(rng.choice((20, 240)))
    for plane in planes:
        cv2.putText(plane, text, origin, font, scale, (level,) * 3, 1 + (scale > 0.7), cv2.LINE_AA)
