"""What the exporters share: each track's class, and the boxes as Python values."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from finwake.pipeline.formats.classes import UNNAMED_CLASS
from finwake.pipeline.storage.database import DiveDatabase


class SeenBox(NamedTuple):
    frame: int
    time_s: float
    track_id: int
    x: float
    y: float
    w: float
    h: float
    confidence: float
    length: float  # NaN if unknown


def get_track_classes(dive: DiveDatabase) -> dict[int, str]:
    """Return the class name of each track that is seen in any frame."""
    species = dive.get_species()
    return {track_id: species.get(track_id, UNNAMED_CLASS) for track_id in dive.get_track_scores()}


def get_prediction_attributes(dive: DiveDatabase) -> defaultdict[int, dict[str, str | float]]:
    """Return the attributes of each track's predicted species, which is never its class."""
    attributes: defaultdict[int, dict[str, str | float]] = defaultdict(dict)
    for track_id, row in dive.get_predictions().items():
        attributes[track_id]["predicted_species"] = row.species
        if row.probability is not None:
            attributes[track_id]["species_probability"] = row.probability
    return attributes


def iter_seen_boxes(dive: DiveDatabase, is_sorted_by_track: bool = False) -> Iterator[SeenBox]:
    for chunk in dive.iter_seen_chunks(is_sorted_by_track):
        yield from map(SeenBox._make, chunk.tolist())
