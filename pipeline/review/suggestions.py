"""Computes species suggestions and a similarity order for a dive, in a thread of their own."""

import sqlite3
import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from finwake.pipeline.species.embeddings import (
    EMBEDDINGS_FILE,
    read_embeddings,
    select_dive_crops,
    update_embeddings,
)
from finwake.pipeline.species.session import SpeciesSession
from finwake.pipeline.storage.corrections import (
    CORRECTIONS_FILE,
    AddBoxes,
    Correction,
    DeleteTrack,
    MergeTracks,
    SplitTrack,
)
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array
from finwake.stages.species.calibration import DEFAULT_COEFFICIENTS
from finwake.stages.species.classifier import Prediction, TrainingSet

MAX_SAMPLES_FROM_OTHER_DIVES = 3000  # more delay the first suggestion
PROJECTION_SIZE = 128  # of the embeddings that are ordered; more is exact, and slower
_BOX_EDITS = DeleteTrack | SplitTrack | MergeTracks | AddBoxes


class Suggestions(NamedTuple):
    predictions: dict[int, Prediction]  # by track id
    similarity_ranks: dict[int, int]
    error_message: str = ""


class Suggester:
    """Learns from the dive's names, from `training_set`, and from the names in `other_dives`."""

    def __init__(
        self,
        directory: Path,
        video_path: Path | None,
        training_set: TrainingSet | None,
        other_dives: list[Path],
    ) -> None:
        self._directory, self._video_path = directory, video_path
        self._training_set, self._other_dives = training_set, other_dives
        self._executor, self._closed = ThreadPoolExecutor(1), threading.Event()
        self._session: SpeciesSession | None = None
        self._box_edits: list[Correction] | None = None
        self._ranks: dict[int, int] = {}
        self._revision = -1
        self._future: Future[Suggestions] = Future()

    def request_suggestions(
        self, revision: int, corrections: list[Correction]
    ) -> Future[Suggestions]:
        """Return the suggestions for `corrections`, which are computed once per `revision`."""
        if revision != self._revision:
            self._future.cancel()
            self._revision = revision
            self._future = self._executor.submit(self._compute_suggestions, corrections)
        return self._future

    def close(self) -> None:
        self._closed.set()
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _check_closed(self) -> None:
        if self._closed.is_set():
            raise CancelledError

    def _compute_suggestions(self, corrections: list[Correction]) -> Suggestions:
        box_edits: list[Correction] = [item for item in corrections if isinstance(item, _BOX_EDITS)]
        try:
            self._session = self._session or SpeciesSession(self._build_training_set())
            with CorrectedDive(self._directory, corrections=corrections) as dive:
                if has_new_boxes := box_edits != self._box_edits:
                    crops, stored = update_embeddings(dive, self._video_path, self._check_closed)
                    embeddings = {
                        track_id: stored[track.key]
                        for track_id, track in crops.tracks.items()
                        if track.key in stored
                    }
                    if embeddings.keys() - self._ranks.keys():  # a deletion keeps the order
                        self._ranks = rank_by_similarity(embeddings)
                self._session.sync_dive(dive, has_new_boxes)
        except (FinwakeError, OSError) as error:
            return Suggestions({}, {}, f"There are no suggestions, because {error}.")
        self._box_edits = box_edits
        return Suggestions(self._session.get_suggestions(), self._ranks)

    def _build_training_set(self) -> TrainingSet | None:
        samples: list[tuple[str, Array]] = []
        for directory in self._other_dives:
            self._check_closed()
            if len(samples) >= MAX_SAMPLES_FROM_OTHER_DIVES:
                break
            with suppress(FinwakeError, OSError, sqlite3.Error):  # unreviewed or unreadable
                paths = (directory / name for name in (CORRECTIONS_FILE, EMBEDDINGS_FILE))
                samples += _read_samples(
                    directory, tuple(path.stat().st_mtime_ns for path in paths)
                )
        if not (samples := samples[:MAX_SAMPLES_FROM_OTHER_DIVES]):
            return self._training_set
        calibration = DEFAULT_COEFFICIENTS
        if pretrained := self._training_set:
            samples += zip(pretrained.names, pretrained.embeddings, strict=True)
            calibration = pretrained.calibration
        names, embeddings = zip(*samples, strict=True)
        return TrainingSet(np.array(embeddings, np.float32), list(names), calibration)


@lru_cache(256)
def _read_samples(directory: Path, _versions: tuple[int, ...]) -> list[tuple[str, Array]]:
    """Return the label and stored embedding of each named or rejected track."""
    with CorrectedDive(directory) as dive:
        labels = select_dive_crops(dive).get_labels(dive.get_species())
    stored = read_embeddings(directory)
    return [(label, stored[key]) for key, label in labels.items() if key in stored]


def rank_by_similarity(embeddings: dict[int, Array]) -> dict[int, int]:
    """Order tracks so that each is the most similar of the remaining ones to its predecessor."""
    track_ids, vectors = list(embeddings), np.array(list(embeddings.values()), np.float32)
    shape = vectors.shape[1], PROJECTION_SIZE
    vectors = vectors @ np.random.default_rng(0).standard_normal(shape, np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    penalties, index, ranks = np.zeros(len(vectors), np.float32), 0, {}
    for rank in range(len(vectors)):
        ranks[track_ids[index]], penalties[index] = rank, np.inf
        index = int((vectors @ vectors[index] - penalties).argmax())
    return ranks
