"""Rebuild the shipped networks. Run it again with the same --work to resume."""

import argparse
from pathlib import Path

import cv2
import torch

from finwake.stages.models.inference import SIAMESE_MODEL_PATH
from training.detector.build import build_detector
from training.siamese.train import train_siamese_model
from training.species.export import export_species_model

MODEL_NAMES = ("siamese", "detector", "species")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("stills", type=Path, help="the directory with aquarium/ and kelp/")
    parser.add_argument("--work", type=Path, default=Path("training/work"), help="checkpoints")
    parser.add_argument("--out", type=Path, default=SIAMESE_MODEL_PATH.parent, help="ONNX files")
    parser.add_argument("--only", nargs="+", choices=MODEL_NAMES, default=MODEL_NAMES)
    parser.add_argument("--length", type=float, default=1.0, help="scales every run's length")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    cv2.setNumThreads(1)
    stills, work, seed, length = arguments.stills, arguments.work, arguments.seed, arguments.length
    builders = {
        "siamese": lambda path: train_siamese_model(stills, work, path, seed, length),
        "detector": lambda path: build_detector(work / "detector", path, seed, length),
        "species": lambda path: export_species_model(stills, path),
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        builders[name](arguments.out / f"{name}.onnx")


if __name__ == "__main__":
    main()
