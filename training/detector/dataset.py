"""Reads packs into memory: images with their boxes and neighboring frames, and sprites."""

import json
import zipfile
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

MAX_SPRITE_PX = 160
MIN_SPRITE_PX = 36
MIN_SPRITE_SOLIDITY = 0.7  # an outline that fills less of its convex hull is probably occluded


@dataclass
class Example:
    image: np.ndarray
    boxes: np.ndarray | None  # corners; None for a sprite
    source: str
    record: dict
    video: list  # the examples of its sequence, in order; a still image is alone in it
    frame_index: int


def read_packs(paths: Iterable[Path]) -> list[Example]:
    examples, videos = [], {}
    for path in sorted(paths):
        with zipfile.ZipFile(path) as pack, ThreadPoolExecutor() as pool:
            records = json.loads(pack.read("labels.json"))
            files = [np.frombuffer(pack.read(f"{i}.webp"), np.uint8) for i in range(len(records))]
            images = list(pool.map(lambda data: cv2.imdecode(data, cv2.IMREAD_UNCHANGED), files))
        for index, (record, image) in enumerate(zip(records, images, strict=True)):
            video = videos.setdefault((path, record.get("sequence", index)), [])
            boxes = None if record.get("boxes") is None else np.reshape(record["boxes"], (-1, 4))
            video.append(Example(image, boxes, path.stem, record, video, len(video)))
            examples.append(video[-1])
    return examples


def compute_sampling_weights(examples: list[Example]) -> np.ndarray:
    """Weight each group, which is one camera deployment or one set, by the root of its size."""
    groups = [(example.source, example.record.get("group")) for example in examples]
    sizes = Counter(groups)
    return np.array([e.record["weight"] for e in examples]) * [sizes[g] ** -0.5 for g in groups]


def extract_sprites(example: Example) -> list[tuple[np.ndarray, bool]]:
    """Cut out whole, unoccluded objects as BGRA sprites, each with whether it is a fish."""
    sprites, (image_height, image_width) = [], example.image.shape[:2]
    for is_fish, polygon in example.record.get("polygons", []):
        points = np.array(polygon, np.int32)
        x, y, width, height = cv2.boundingRect(points)
        is_complete = min(x, y, image_width - x - width, image_height - y - height) > 2
        solidity = cv2.contourArea(points) / (cv2.contourArea(cv2.convexHull(points)) + 1)
        is_solid = solidity > MIN_SPRITE_SOLIDITY or not is_fish
        if is_complete and is_solid and max(width, height) >= MIN_SPRITE_PX and len(points) > 4:
            alpha = cv2.fillPoly(np.zeros((height, width), np.uint8), [points - (x, y)], 255)
            sprite = np.dstack([example.image[y : y + height, x : x + width], alpha])
            scale = min(MAX_SPRITE_PX / max(width, height), 1)
            size = max(round(width * scale), 2), max(round(height * scale), 2)
            sprites.append((cv2.resize(sprite, size, interpolation=cv2.INTER_AREA), is_fish))
    return sprites
