"""Reads and writes a classifier, as its labeled embeddings, so that review can keep learning."""

from pathlib import Path

import numpy as np

from finwake.pipeline.species.array_file import read_arrays, write_arrays
from finwake.stages.core.errors import FinwakeError
from finwake.stages.species.calibration import DEFAULT_COEFFICIENTS
from finwake.stages.species.classifier import TrainingSet
from finwake.stages.species.embedding import EMBEDDING_SIZE, EMBEDDING_VERSION

MAX_SAMPLE_COUNT = 20_000  # loading fits the classifier, in time that grows with the count
MAX_SPECIES_COUNT = 2000
_ARRAY_NAMES = ("embedding_version", "embeddings", "names", "calibration")


def write_classifier(path: Path, training_set: TrainingSet) -> None:
    values = (
        EMBEDDING_VERSION,
        training_set.embeddings,
        training_set.names,
        training_set.calibration,
    )
    write_arrays(path, **dict(zip(_ARRAY_NAMES, values, strict=True)))


def read_classifier(path: Path) -> TrainingSet:
    """Return the contents of a file from `finwake train`, or raise `FinwakeError`."""
    try:
        version, embeddings, names, calibration = read_arrays(path, _ARRAY_NAMES)
    except FileNotFoundError as error:
        raise FinwakeError(f"the classifier {path} does not exist") from error
    except FinwakeError as error:
        raise FinwakeError(f"{path} is not a classifier from finwake train: {error}") from error
    if version.tolist() != EMBEDDING_VERSION:
        raise FinwakeError(
            f"{path} has embedding version {version}, and this release uses {EMBEDDING_VERSION}:"
            " run finwake train again"
        )
    is_valid = (
        (embeddings.dtype, names.dtype.kind, calibration.dtype) == (np.float16, "U", np.float64)
        and (*names.shape, EMBEDDING_SIZE) == embeddings.shape == (names.size, EMBEDDING_SIZE)
        and 0 < len(names) <= MAX_SAMPLE_COUNT
        and len(set(names)) <= MAX_SPECIES_COUNT
        and np.allclose(np.linalg.norm(embeddings.astype(np.float32), axis=1), 1, atol=0.01)
        and calibration.shape == DEFAULT_COEFFICIENTS.shape
        and np.isfinite(calibration).all()
    )
    if not is_valid:
        raise FinwakeError(f"{path} is damaged (an array is invalid): run finwake train again")
    return TrainingSet(embeddings, names.tolist(), calibration)
