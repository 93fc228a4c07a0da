"""A YOLO training set of reviewed frames, in Ultralytics' layout, split by dive."""

import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import yaml

from finwake.pipeline.formats.classes import UNNAMED_CLASS, list_classes
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.species import SpeciesNameNormalizer
from finwake.pipeline.storage.video_lookup import iter_dive_images, open_dive_video
from finwake.pipeline.utils.progress import create_progress_bar
from finwake.stages.core.boxes import clip_box
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Box, Image
from finwake.stages.video.images import write_image

CONFIG_FILE = "data.yaml"
CONFIG_HEADER = "# Reviewed frames, exported by Finwake.\n"
VALIDATION_STRIDE = 5  # one video in this many is for validation

type _Labels = dict[int, list[tuple[str, Box]]]  # class names and boxes, by frame


class _DiveLabels(NamedTuple):
    directory: Path
    video_fingerprint: str
    labels: _Labels


def write_yolo_dataset(
    output_directory: Path, dives: Mapping[str, Path], overwrite: bool, video_path: Path | None
) -> tuple[dict[str, int], list[str]]:
    """Write images, labels and `data.yaml`.

    Args:
        output_directory: A new or empty directory or, with `overwrite`, an earlier export.
        dives: The dive directories by name.
        overwrite: Whether to replace an earlier export.
        video_path: The dives' video or a parent directory, if it has moved.

    Returns:
        The image count of each split, and warnings.

    Raises:
        FinwakeError: No frame is reviewed, a video is missing, or the output directory is in use.
    """
    _check_output_directory(output_directory, overwrite)
    normalizer = SpeciesNameNormalizer()
    all_dives = {name: _read_labels(path, normalizer) for name, path in dives.items()}
    reviewed = {name: dive for name, dive in all_dives.items() if dive.labels}
    if not reviewed:
        raise FinwakeError("no frame is marked as reviewed: mark frames in finwake review first")
    warnings = [f"{name} has no reviewed frames." for name in dives if name not in reviewed]
    names = list_classes(n for d in reviewed.values() for f in d.labels.values() for n, _ in f)
    if UNNAMED_CLASS in names and len(names) > 1:
        warnings.append(f"Fish with no species have the class {UNNAMED_CLASS!r}.")
    # Frames of one video are similar, so all dives of a video go to the same split.
    videos = sorted({dive.video_fingerprint for dive in reviewed.values()})
    validation_videos = videos[::VALIDATION_STRIDE] if len(videos) > 1 else []
    if not validation_videos:
        warnings.append("With one video, the validation set is the training set.")
    prefixes = [re.sub(r"[^\w.-]+", "-", name).lstrip(".") for name in reviewed]
    if len({prefix.casefold() for prefix in prefixes}) < len(prefixes):
        prefixes = [f"{number}-{prefix}" for number, prefix in enumerate(prefixes, 1)]
    image_counts = {"train": 0, "val": 0}
    output_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft-", dir=output_directory) as temporary_name:
        root = Path(temporary_name)
        for prefix, dive in zip(prefixes, reviewed.values(), strict=True):
            split = "val" if dive.video_fingerprint in validation_videos else "train"
            for kind in ("images", "labels"):
                (root / kind / split).mkdir(parents=True, exist_ok=True)
            images = _iter_images(dive, video_path)
            for frame, image in create_progress_bar("Exporting", images, len(dive.labels)):
                stem = f"{prefix}_{frame + 1}"
                write_image(root / "images" / split / f"{stem}.jpg", image)
                text = _format_labels(dive.labels[frame], names, image)
                (root / "labels" / split / f"{stem}.txt").write_text(text)
                image_counts[split] += 1
        config = {
            "train": "images/train",
            "val": "images/val" if validation_videos else "images/train",
            "names": dict(enumerate(names)),
        }
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        (root / CONFIG_FILE).write_text(CONFIG_HEADER + text, encoding="utf-8")
        for name in (CONFIG_FILE, "images", "labels"):
            if (target := output_directory / name).is_dir():
                shutil.rmtree(target)
            (root / name).replace(target)
    return image_counts, warnings


def _check_output_directory(directory: Path, overwrite: bool) -> None:
    if not directory.exists() or (directory.is_dir() and not any(directory.glob("[!.]*"))):
        return
    config_path = directory / CONFIG_FILE
    if not (config_path.is_file() and config_path.read_bytes().startswith(CONFIG_HEADER.encode())):
        raise FinwakeError(f"{directory} holds other data: pass a new directory as --out")
    if not overwrite:
        raise FinwakeError(f"{directory} exists: choose another --out, or pass --overwrite")


def _read_labels(directory: Path, normalizer: SpeciesNameNormalizer) -> _DiveLabels:
    with CorrectedDive(directory) as dive:
        frames, _ = dive.read_frame_times()
        mask = dive.get_label_mask("reviewed", frames) & ~dive.get_label_mask("skipped", frames)
        labels: _Labels = {frame: [] for frame in frames[mask].tolist()}
        uncounted_ids = dive.get_uncounted_track_ids()
        for record in dive.iter_track_records(min(labels), max(labels)) if labels else ():
            is_fish = record.status == "seen" and record.track_id not in uncounted_ids
            if is_fish and record.frame in labels:
                name = normalizer.normalize_name(record.species) or UNNAMED_CLASS
                labels[record.frame].append((name, record.box))
        source = dive.get_metadata().source
        return _DiveLabels(directory, source.fingerprint or source.path, labels)


def _iter_images(labeled: _DiveLabels, video_path: Path | None) -> Iterator[tuple[int, Image]]:
    """Seek to each run of consecutive reviewed frames."""
    with CorrectedDive(labeled.directory) as dive, open_dive_video(dive, video_path) as reader:
        frames, _ = dive.read_frame_times()
        rows = np.flatnonzero(np.isin(frames, list(labeled.labels)))
        for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
            first_frame, last_frame = frames[run[[0, -1]]].tolist()
            for record, _, image in iter_dive_images(dive, reader, first_frame, last_frame):
                yield record.frame_index, image


def _format_labels(labels: list[tuple[str, Box]], names: list[str], image: Image) -> str:
    (height, width), lines = image.shape[:2], []
    for name, box in labels:
        x, y, w, h = clip_box(box, width, height)
        if w > 0 and h > 0:
            values = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
            lines.append(f"{names.index(name)} {' '.join(f'{value:.6f}' for value in values)}\n")
    return "".join(lines)
