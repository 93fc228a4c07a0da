"""Fits the logistic weights that turn a track's evidence into its probability of being a fish.

    python -m training.track_classifier CLIPS

CLIPS holds directories with `video.mp4` and `boxes.txt`, in which every fish is labeled. The
printed weights go in `FISH_WEIGHTS`. The reliability table is cross-validated by clip.
"""

import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common.discovery import (
    BoxesByFrame,
    DiscoveryRun,
    Frames,
    iter_video_frames,
    match_ids,
    read_box_labels,
)
from benchmarks.common.sequences import MIN_CORRECT_IOU, print_table

FRAME_STEPS = (1, 5, 25)  # so that the weights hold at low frame rates too
RIDGE = 0.01


def collect_samples(frames: Frames, labels: BoxesByFrame) -> list[list[float]]:
    """Return a row of weight, label and features for every detection of every track."""
    run, tracks = DiscoveryRun(), defaultdict(dict)
    state, retained = run.stages["evaluation"]._manager.state, []
    for index, (time_s, image) in enumerate(frames):
        run.add_frame(time_s, image)
        retained += [track.evidence for track in state.tentative_tracks]  # keeps `id` unique
        detected = {
            id(track.evidence): track
            for track in (*state.tracks.values(), *state.tentative_tracks)
            if track.evidence.hit_count not in tracks[id(track.evidence)]
        }
        retained += [track.evidence for track in detected.values()]
        boxes = {index: {key: track.detection_box for key, track in detected.items()}}
        matches = match_ids({index: labels.get(index, {})}, boxes, MIN_CORRECT_IOU)
        for key, track in detected.items():
            is_fish = any(key == matched for _, matched in matches)
            tracks[key][track.evidence.hit_count] = is_fish, track.evidence.compute_features()
    return [
        [
            len(samples) ** -0.5,
            np.mean([is_fish for is_fish, _ in samples.values()]) >= 0.5,
            *features,
        ]
        for samples in tracks.values()
        for _, features in samples.values()
    ]


def compute_probabilities(samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-samples[:, 2:] @ weights))


def fit_weights(samples: np.ndarray) -> np.ndarray:
    """Fit a weighted logistic regression by Newton's method."""
    sample_weights, targets, features = samples[:, 0], samples[:, 1], samples[:, 2:]
    weights = np.zeros(features.shape[1])
    for _ in range(30):
        predicted = compute_probabilities(samples, weights)
        gradient = features.T @ (sample_weights * (predicted - targets)) + RIDGE * weights
        hessian = features.T * (sample_weights * predicted * (1 - predicted)) @ features
        weights -= np.linalg.solve(hessian + RIDGE * np.eye(len(weights)), gradient)
    return weights


def print_fit(clips: list[np.ndarray]) -> None:
    samples = np.vstack(clips)
    held_out = np.concatenate(
        [
            compute_probabilities(clip, fit_weights(np.vstack(clips[:index] + clips[index + 1 :])))
            for index, clip in enumerate(clips)
        ]
    )
    bins = [(low / 5, (held_out * 5).astype(int) == low) for low in range(5)]
    rows = [
        (f"{low:.1f} to {low + 0.2:.1f}", int(mask.sum()), 100 * samples[mask, 1].mean())
        for low, mask in bins
        if mask.any()
    ]
    print_table(["probability", "samples", "fish, %"], rows)
    print(fit_weights(samples).round(2).tolist())


def main() -> None:
    cv2.setNumThreads(1)
    clips = []
    for video in sorted(Path(sys.argv[1]).glob("*/video.mp4")):
        labels = [read_box_labels(video.with_name("boxes.txt"), step) for step in FRAME_STEPS]
        videos = [iter_video_frames(video, step) for step in FRAME_STEPS]
        if rows := [
            row for rows in map(collect_samples, videos, labels, strict=True) for row in rows
        ]:
            clips.append(np.array(rows))
    print_fit(clips)


if __name__ == "__main__":
    main()
