"""The predicted species of a dive. Like a correction, each refers to its track by a box."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from finwake.pipeline.utils.files import read_json, write_atomically
from finwake.pipeline.utils.value_ranges import FrameIndex, ValidBox

PREDICTIONS_FILE = "predictions.json"


class StoredPrediction(Struct, frozen=True):
    frame: FrameIndex
    box: ValidBox
    species: str
    probability: Annotated[float, Meta(ge=0, le=1)] | None  # None for an unknown species


def read_predictions(dive_directory: Path) -> list[StoredPrediction]:
    return read_json(dive_directory / PREDICTIONS_FILE, list[StoredPrediction]) or []


def write_predictions(dive_directory: Path, predictions: list[StoredPrediction]) -> None:
    with write_atomically(dive_directory / PREDICTIONS_FILE) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(predictions))
