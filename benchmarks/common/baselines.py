"""Creates OpenCV's trackers and Finwake's methods by name."""

from pathlib import Path
from typing import Any

import cv2

from finwake.pipeline import Tracker

cv2.setNumThreads(1)


def get_nanotrack_paths(data_directory: Path) -> tuple[Path, Path]:
    """Return the paths of NanoTrack's backbone and head."""
    directory = data_directory / "peers"
    return directory / "nanotrack_backbone_sim.onnx", directory / "nanotrack_head_sim.onnx"


def create_benchmark_tracker(name: str, data_directory: Path, seed: int = 0) -> Any:
    """Return a tracker with OpenCV's `init` and `update`: a baseline, or a Finwake method."""
    if name == "nano":
        parameters = cv2.TrackerNano.Params()
        parameters.backbone, parameters.neckhead = map(str, get_nanotrack_paths(data_directory))
        return cv2.TrackerNano.create(parameters)
    if name in ("csrt", "kcf", "mil"):
        return getattr(cv2, f"Tracker{name.upper()}").create()
    return Tracker(method=name, seed=seed)
