"""Builds the detector from the public data sets to the ONNX file."""

from pathlib import Path

from training.detector.export import export_detector
from training.detector.packs import SOURCES, build_source_pack, write_pack
from training.detector.synthetic import iter_clutter, iter_scene_frames, iter_sprites
from training.detector.train import train_model

DURATION_S = 4 * 3600


def build_detector(work_directory: Path, output_path: Path, seed: int, length: float) -> None:
    """Clone the sources, pack them, and train for `length` times `DURATION_S`."""
    packs = work_directory / "packs"
    packs.mkdir(parents=True, exist_ok=True)
    for source in SOURCES:
        build_source_pack(source, work_directory / "repositories", packs)
    write_pack(packs / "sprites.zip", iter_sprites(), quality=85)
    write_pack(packs / "train-clutter.zip", iter_clutter(), quality=50)
    write_pack(packs / "train-simulator.zip", iter_scene_frames(), quality=65)
    train_model(packs, work_directory, length * DURATION_S, seed)
    export_detector(work_directory / "detector.safetensors", output_path)
