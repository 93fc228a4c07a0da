"""Reads the labelled stills. Training never opens their `test` split."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from finwake.stages.core.types import Array, Image

AQUARIUM_FISH_CLASSES = (0, 4, 6)  # fish, shark and stingray; every kelp class is a fish


@dataclass
class LabeledImage:
    image: Image
    boxes: Array
    is_fish: Array


def read_stills(directory: Path, split: str) -> list[LabeledImage]:
    """Return the images of one split, from a directory of JPEG files with YOLO labels."""
    stills = []
    for path in sorted(directory.glob(f"{split}-*.jpg")):
        image = cv2.imread(str(path))
        labels = np.array(path.with_suffix(".txt").read_text().split(), float).reshape(-1, 5)
        boxes = labels[:, 1:] * np.tile(image.shape[1::-1], 2)
        boxes[:, :2] -= boxes[:, 2:] / 2
        is_fish = np.isin(labels[:, 0], AQUARIUM_FISH_CLASSES) | (directory.name != "aquarium")
        is_valid = boxes[:, 2:].min(axis=1, initial=np.inf) >= 2
        stills.append(LabeledImage(image, boxes[is_valid], is_fish[is_valid]))
    if not stills:
        raise FileNotFoundError(f"no {split}-*.jpg in directory {directory}")
    return stills
