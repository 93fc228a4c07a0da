"""Stores the embeddings of a dive's tracks, and computes the missing ones from its video.

An embedding is keyed by a hash of its video and boxes, so no correction can make one stale.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from finwake.pipeline.species.array_file import read_arrays, write_arrays
from finwake.pipeline.storage.corrections import DeleteTrack
from finwake.pipeline.storage.database import TIME_TOLERANCE_S, DiveDatabase
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.video_lookup import open_dive_video
from finwake.pipeline.utils.progress import create_progress_bar
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.species.classifier import NOT_A_FISH
from finwake.stages.species.embedding import (
    EMBEDDING_SIZE,
    EMBEDDING_VERSION,
    average_embeddings,
    embed_crop,
    select_crop_indices,
)

EMBEDDINGS_FILE = "embeddings.npz"
MIN_SEEK_FRAMES = 120  # a nearer frame is reached faster by decoding than by seeking


class TrackCrops(NamedTuple):
    key: str
    boxes: dict[int, Box]  # by frame


class DiveCrops(NamedTuple):
    tracks: dict[int, TrackCrops]  # by corrected track id
    rejected: list[TrackCrops]  # of the tracks that a reviewer deleted as not a fish

    def get_labels(self, species: Mapping[int, str]) -> dict[str, str]:
        """Return the training label by embedding key, given the dive's names by track id."""
        return {track.key: NOT_A_FISH for track in self.rejected} | {
            self.tracks[track_id].key: name
            for track_id, name in species.items()
            if track_id in self.tracks
        }


def select_dive_crops(dive: CorrectedDive) -> DiveCrops:
    """Return the crops of each track that has a seen box."""
    fingerprint, rejected = dive.get_metadata().source.fingerprint, []
    anchors = [
        correction.track
        for correction in dive.corrections
        if isinstance(correction, DeleteTrack) and correction not in dive.unmatched_corrections
    ]
    if anchors:
        with DiveDatabase(dive.directory, check_integrity=False) as original:
            track_ids = {
                track_id
                for anchor in anchors
                if (track_id := original.find_track_id(anchor.frame, anchor.box)) is not None
            }
            candidates = _select_track_crops(original, fingerprint, sorted(track_ids)).values()
        # A track whose boxes remain was a duplicate, or was deleted only in part.
        rejected = [
            crops
            for crops in candidates
            if all(dive.find_track_id(*crop) is None for crop in crops.boxes.items())
        ]
    return DiveCrops(_select_track_crops(dive, fingerprint), rejected)


def _select_track_crops(
    database: DiveDatabase, fingerprint: str, track_ids: Sequence[int] | None = None
) -> dict[int, TrackCrops]:
    tracks = {}
    for track_id, rows in database.iter_seen_tracks(track_ids):
        selected = rows[select_crop_indices(rows[:, 1:5], rows[:, 5]), :5]
        digest = hashlib.sha256(f"{EMBEDDING_VERSION} {fingerprint}".encode() + selected.tobytes())
        boxes = {int(frame): (x, y, w, h) for frame, x, y, w, h in selected.tolist()}
        tracks[track_id] = TrackCrops(digest.hexdigest()[:24], boxes)
    return tracks


def read_embeddings(dive_directory: Path) -> dict[str, Array]:
    """Return the stored embeddings by key. A damaged file counts as absent: it can be rebuilt."""
    with suppress(FinwakeError, FileNotFoundError):
        keys, embeddings = read_arrays(dive_directory / EMBEDDINGS_FILE, ("keys", "embeddings"))
        if embeddings.shape == (keys.size, EMBEDDING_SIZE) and embeddings.dtype == np.float16:
            return dict(zip(keys.ravel().tolist(), embeddings, strict=True))
    return {}


def update_embeddings(
    dive: CorrectedDive, video_path: Path | None = None, on_frame: Callable[[], None] = lambda: None
) -> tuple[DiveCrops, dict[str, Array]]:
    """Compute and store the missing embeddings, and return the crops and the embeddings by key.

    A track whose frames the video lacks gets none. `on_frame` is called for each frame, and may
    raise an exception to cancel.

    Raises:
        FinwakeError: An embedding is missing, and so is the video.
    """
    crops, embeddings = select_dive_crops(dive), read_embeddings(dive.directory)
    tracks = (*crops.tracks.values(), *crops.rejected)
    missing = {track.key: track.boxes for track in tracks if track.key not in embeddings}
    if missing and (computed := _compute_embeddings(dive, video_path, missing, on_frame)):
        embeddings |= computed
        with suppress(OSError):  # a dive on a read-only disk computes them each time
            write_arrays(
                dive.directory / EMBEDDINGS_FILE,
                keys=np.array(list(embeddings)),
                embeddings=np.array(list(embeddings.values())),
            )
    return crops, embeddings


def _compute_embeddings(
    dive: DiveDatabase,
    video_path: Path | None,
    tracks: Mapping[str, Mapping[int, Box]],
    on_frame: Callable[[], None],
) -> dict[str, Array]:
    keys_by_frame: defaultdict[int, list[str]] = defaultdict(list)
    for key, boxes in tracks.items():
        for frame in boxes:
            keys_by_frame[frame].append(key)
    crop_embeddings: defaultdict[str, list[Array]] = defaultdict(list)
    images = _iter_images(dive, video_path, sorted(keys_by_frame))
    for frame, image in create_progress_bar("Embedding", images, total=len(keys_by_frame)):
        on_frame()
        for key in keys_by_frame[frame]:
            crop_embeddings[key].append(embed_crop(image, tracks[key][frame]))
    return {key: average_embeddings(values) for key, values in crop_embeddings.items()}


def _iter_images(
    dive: DiveDatabase, video_path: Path | None, frames: list[int]
) -> Iterator[tuple[int, Image]]:
    """Yield the image of each of the sorted `frames`, and convert no other frame."""
    with open_dive_video(dive, video_path) as reader:
        decoded_frames, position = enumerate(reader.iter_frames()), 0
        for frame in frames:
            if frame - position >= MIN_SEEK_FRAMES:
                from_s = next(dive.iter_frames(frame, frame)).time_s - TIME_TOLERANCE_S
                decoded_frames = enumerate(reader.iter_frames(from_s), frame)
            for position, decoded in decoded_frames:
                if position == frame:
                    yield frame, reader.convert_frame(decoded)
                    break
