"""Builds a classifier from reviewed dives, and cross-validates it by dive."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from finwake.pipeline.species.classifier_file import MAX_SAMPLE_COUNT, MAX_SPECIES_COUNT
from finwake.pipeline.species.embeddings import update_embeddings
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.species import SpeciesNameNormalizer
from finwake.stages.core.errors import FinwakeError
from finwake.stages.species.calibration import DEFAULT_COEFFICIENTS
from finwake.stages.species.classifier import NOT_A_FISH, SpeciesClassifier, TrainingSet

MAX_SAMPLES_PER_SPECIES = 500  # more make the file larger and slower to load


def collect_samples(dive_directories: Iterable[Path], video_path: Path | None) -> pd.DataFrame:
    """Return the `recording`, `species` and `embedding` of each named or rejected track.

    Raises:
        FinwakeError: There is no such track, or a dive has neither its embeddings nor its video.
    """
    rows, normalizer = {}, SpeciesNameNormalizer()
    normalizer.normalize_name(NOT_A_FISH)
    for directory in dive_directories:
        with CorrectedDive(directory) as dive:
            if not (names := dive.get_species()) and not dive.corrections:
                continue
            crops, embeddings = update_embeddings(dive, video_path)
            # Two dives of one video are one group, so that neither is tested on the other.
            recording = dive.get_metadata().source.fingerprint or str(directory)
        for key, name in crops.get_labels(names).items():
            if key in embeddings:
                rows[key] = recording, normalizer.normalize_name(name), embeddings[key]
    if not rows:
        raise FinwakeError("no track is named: name some with finwake review, then train")
    samples = pd.DataFrame(rows.values(), columns=["recording", "species", "embedding"])
    if (species_count := samples.species.nunique()) > MAX_SPECIES_COUNT:
        raise FinwakeError(f"the limit is {MAX_SPECIES_COUNT} species, got {species_count}")
    samples = samples.sample(frac=1, random_state=0)
    ranks = samples.groupby("species").cumcount()
    return samples.loc[ranks[ranks < MAX_SAMPLES_PER_SPECIES].nsmallest(MAX_SAMPLE_COUNT).index]


def train_classifier(samples: pd.DataFrame) -> tuple[TrainingSet, pd.DataFrame]:
    """Return the classifier's contents, and its accuracy by species on held-out recordings.

    The table has `tracks`, `dives` and `accuracy`, which is NaN for a species of one recording.
    """
    samples = samples.sort_values("recording", kind="stable", ignore_index=True)
    embeddings, names = np.stack(samples.embedding.tolist()), samples.species.tolist()
    classifier = SpeciesClassifier(TrainingSet(embeddings, names, DEFAULT_COEFFICIENTS))
    groups, is_correct = list(samples.groupby("recording").indices.values()), False
    if len(groups) > 1:
        is_correct = samples.species == [name for name, _ in classifier.cross_validate(groups)]
    table = (
        samples.assign(is_correct=is_correct)
        .groupby("species")
        .agg(
            tracks=("species", "size"),
            dives=("recording", "nunique"),
            accuracy=("is_correct", "mean"),
        )
    )
    table["accuracy"] = table.accuracy.where(table.dives > 1)
    return TrainingSet(embeddings, names, classifier.calibration), table
