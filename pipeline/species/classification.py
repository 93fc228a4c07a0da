"""Applies a classifier to the tracks of a dive."""

from pathlib import Path

import numpy as np

from finwake.pipeline.species.embeddings import update_embeddings
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.lock import lock_dive
from finwake.pipeline.storage.predictions import StoredPrediction, write_predictions
from finwake.pipeline.storage.tracks_csv import TRACKS_FILE, write_tracks_csv
from finwake.stages.species.classifier import SpeciesClassifier
from finwake.stages.species.embedding import EMBEDDING_SIZE


def classify_directory(
    dive_directory: Path, classifier: SpeciesClassifier, video_path: Path | None = None
) -> list[StoredPrediction]:
    """Lock and open a dive, and call `classify_dive`."""
    with lock_dive(dive_directory), CorrectedDive(dive_directory) as dive:
        return classify_dive(dive, classifier, video_path)


def classify_dive(
    dive: CorrectedDive, classifier: SpeciesClassifier, video_path: Path | None = None
) -> list[StoredPrediction]:
    """Replace the dive's predictions and its `tracks.csv`. The caller holds the dive's lock."""
    crops, embeddings = update_embeddings(dive, video_path)
    keys = {
        anchor: track.key
        for track_id, track in crops.tracks.items()
        if track.key in embeddings and (anchor := dive.find_track_anchor(track_id))
    }
    matrix = np.array([embeddings[key] for key in keys.values()]).reshape(-1, EMBEDDING_SIZE)
    predictions = [
        StoredPrediction(*anchor, species, probability or None)
        for anchor, (species, probability) in zip(
            keys, classifier.predict_embeddings(matrix), strict=True
        )
    ]
    (tracks_path := dive.directory / TRACKS_FILE).unlink(missing_ok=True)
    write_predictions(dive.directory, predictions)
    write_tracks_csv(tracks_path, dive)
    return predictions
