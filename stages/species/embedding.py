"""Computes a track's appearance embedding from a few of its crops."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from finwake.stages import models
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.models.inference import load_session

EMBEDDING_MODEL_PATH = Path(models.__file__).with_name("species.onnx")
EMBEDDING_VERSION = 1  # increment when the model or the crops change
EMBEDDING_SIZE = 996
CROP_SIZE_PX = 128
CROPS_PER_TRACK = 5  # more crops average more poses, and cost two network passes each


def select_crop_indices(boxes: Array, confidences: Array) -> list[int]:
    """Return the index of the largest confident box in each of a track's equal-length parts."""
    quality = confidences * boxes[:, 2] * boxes[:, 3]
    parts = np.array_split(np.arange(len(boxes)), min(CROPS_PER_TRACK, len(boxes)))
    return [int(part[quality[part].argmax()]) for part in parts]


def extract_crop(image: Image, box: Box) -> Image:
    """Return the part of `box` inside `image`, at least one pixel, resized to a square."""
    x, y, w, h = box
    height, width = image.shape[:2]
    left, top = min(max(int(x), 0), width - 1), min(max(int(y), 0), height - 1)
    crop = image[top : max(math.ceil(y + h), top + 1), left : max(math.ceil(x + w), left + 1)]
    interpolation = cv2.INTER_AREA if min(crop.shape[:2]) > CROP_SIZE_PX else cv2.INTER_LINEAR
    return cv2.resize(crop, (CROP_SIZE_PX, CROP_SIZE_PX), interpolation=interpolation)


def embed_crop(image: Image, box: Box) -> Array:
    """Return the embedding of one box."""
    feed = {"crops": extract_crop(image, box)[None]}
    return load_session(EMBEDDING_MODEL_PATH).run(None, feed)[0][0]


def average_embeddings(embeddings: Sequence[Array]) -> Array:
    """Return a track's unit-length embedding, in the 16-bit precision in which it is stored."""
    total = np.sum(embeddings, axis=0)
    return (total / np.linalg.norm(total)).astype(np.float16)
