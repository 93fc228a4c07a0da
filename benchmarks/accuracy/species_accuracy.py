"""Measures species suggestions: python -m benchmarks.accuracy.species_accuracy CLIPS CACHE.npz

CLIPS has a directory for each clip, with `video.mp4` and `species.txt` (frame, x, y, w, h, track,
species). The embeddings are cached in CACHE.npz; delete it when the model changes.
"""

import argparse
import csv
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from finwake.stages.core.types import Array
from finwake.stages.species.classifier import UNKNOWN, SpeciesClassifier
from finwake.stages.species.embedding import (
    EMBEDDING_SIZE,
    average_embeddings,
    embed_crop,
    select_crop_indices,
)
from finwake.stages.video.multi_file import MultiFileVideoReader, concatenate_chapters

SPECIES_COUNT = 8
MIN_BOX_COUNT = 10


def embed_clip(directory: Path) -> list[tuple[str, str, int, Array]]:
    """Return each track's clip, species, box count and embedding."""
    tracks, boxes_by_frame, embeddings = defaultdict(list), defaultdict(list), defaultdict(list)
    with (directory / "species.txt").open() as file:
        for *numbers, track_id, species in (row for row in csv.reader(file) if len(row) == 7):
            tracks[track_id, species].append(list(map(float, numbers)))
    for key, values in tracks.items():
        rows = np.array(sorted(values))
        for frame, *box in rows[select_crop_indices(rows[:, 1:], np.ones(len(rows)))]:
            boxes_by_frame[frame].append((key, box))
    with MultiFileVideoReader(concatenate_chapters([directory / "video.mp4"]), 0) as reader:
        for decoded in reader.iter_frames():
            for key, box in boxes_by_frame[decoded.index]:
                embeddings[key].append(embed_crop(reader.convert_frame(decoded), box))
    return [
        (directory.name, key[1], len(tracks[key]), average_embeddings(values))
        for key, values in embeddings.items()
    ]


def create_classifier(embeddings: Array, allows_unknown: bool = True) -> SpeciesClassifier:
    classifier = SpeciesClassifier(allows_unknown=allows_unknown)
    classifier.add_samples(embeddings)
    return classifier


def predict_other_clips(
    tracks: pd.DataFrame, classifier: SpeciesClassifier, example_count: int, seed: int
) -> pd.DataFrame:
    """Predict each clip from at most `example_count` tracks per species of the other clips."""
    indices, results = np.arange(len(tracks)), []
    for clip, test in tracks.groupby("clip"):
        others = tracks[tracks["clip"] != clip].sample(frac=1, random_state=seed)
        names = others.groupby("species").head(example_count).species
        classifier.set_names(indices, names.reindex(indices, fill_value="").tolist())
        predicted, probabilities = zip(*classifier.predict_samples(test.index), strict=True)
        is_learned = test.species.isin(names)
        results.append(test.assign(predicted=predicted, probability=probabilities)[is_learned])
    return pd.concat(results)


def measure_unknown_rate(tracks: pd.DataFrame, embeddings: Array, example_count: int) -> float:
    """Return the fraction of tracks that are unknown when their species has no example."""
    classifier, indices, predictions = create_classifier(embeddings), np.arange(len(tracks)), []
    examples = tracks.sample(frac=1, random_state=0).groupby("species").head(example_count)
    for species, test in tracks.groupby("species"):
        for clip, clip_tracks in test.groupby("clip"):
            names = examples.species[(examples.species != species) & (examples["clip"] != clip)]
            classifier.set_names(indices, names.reindex(indices, fill_value="").tolist())
            predictions += classifier.predict_samples(clip_tracks.index)
    return np.mean([name == UNKNOWN for name, _ in predictions])


def compute_calibration_error(results: pd.DataFrame) -> float:
    """Return the mean gap between probability and accuracy, over five bins of probability."""
    known = results[results.predicted != UNKNOWN]
    errors = known.probability - (known.predicted == known.species)
    return errors.groupby((5 * known.probability).astype(int)).sum().abs().sum() / len(known)


def print_accuracy(tracks: pd.DataFrame, embeddings: Array, example_count: int) -> None:
    seeds = range(5 if example_count <= 5 else 1)
    for allows_unknown in (False, True):
        classifier = create_classifier(embeddings, allows_unknown)
        results = pd.concat(
            [predict_other_clips(tracks, classifier, example_count, seed) for seed in seeds],
            ignore_index=True,
        )
        is_correct = results.predicted == results.species
        print(
            f"{len(results) // len(seeds)} tracks, {example_count} examples, {allows_unknown=}:"
            f" accuracy {is_correct.mean():.1%},"
            f" balanced {is_correct.groupby(results.species).mean().mean():.1%},"
            f" commonest species {results.species.value_counts(normalize=True).max():.1%},"
            f" unknown {(results.predicted == UNKNOWN).mean():.1%},"
            f" calibration error {compute_calibration_error(results):.1%}"
        )
    print(f"New species are unknown: {measure_unknown_rate(tracks, embeddings, example_count):.1%}")


def simulate_review(tracks: pd.DataFrame, embeddings: Array) -> None:
    """Name the least probable wrong suggestion until none is wrong; accept the rest by species."""
    classifier, naming_count, acceptance_count = create_classifier(embeddings), 0, 0
    for _, clip in tracks.groupby("clip"):
        unnamed = clip.species.to_dict()
        while wrong := [
            (probability, index)
            for index, (species, probability) in zip(
                unnamed, classifier.predict_samples(np.array(list(unnamed), int)), strict=True
            )
            if species != unnamed[index]
        ]:
            index = min(wrong)[1]
            classifier.set_names(np.array([index]), [unnamed.pop(index)])
            naming_count += 1
        classifier.set_names(np.array(list(unnamed), int), list(unnamed.values()))
        acceptance_count += len(set(unnamed.values()))
    action_count = naming_count + acceptance_count
    print(
        f"Review: {naming_count} names and {acceptance_count} acceptances for {len(tracks)} tracks"
        f" ({action_count / len(tracks):.1%})"
    )


def measure_update_time(track_count: int = 5000, named_count: int = 1000) -> None:
    embeddings = np.random.default_rng(0).normal(size=(track_count, EMBEDDING_SIZE))
    classifier = create_classifier(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True))
    classifier.set_names(np.arange(named_count), [str(i % 50) for i in range(named_count)])
    started_s = time.process_time()
    for index in range(named_count, named_count + 5):
        classifier.set_names(np.array([index]), ["0"])
        classifier.predict_samples(np.arange(index + 1, track_count))
    print(f"Update of {track_count} tracks: {(time.process_time() - started_s) / 5:.3f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("cache", type=Path)
    arguments = parser.parse_args()
    if not arguments.cache.exists():
        paths = sorted(arguments.clips.glob("*/species.txt"))
        rows = [row for path in paths for row in embed_clip(path.parent)]
        np.savez(arguments.cache, *zip(*rows, strict=True))
    clips, species, box_counts, embeddings = np.load(arguments.cache).values()
    tracks = pd.DataFrame({"clip": clips, "species": species})
    is_common = np.isin(species, [name for name, _ in Counter(species).most_common(SPECIES_COUNT)])
    for min_box_count in (MIN_BOX_COUNT, 1):
        mask = is_common & (box_counts >= min_box_count)
        for example_count in (5, 25):
            print_accuracy(tracks[mask].reset_index(drop=True), embeddings[mask], example_count)
    simulate_review(tracks, embeddings)
    measure_update_time()


if __name__ == "__main__":
    main()
