"""The public functions that create, load, name and show dives."""

import operator
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import PIL.Image

from finwake.pipeline.analysis.config import AnalysisConfig
from finwake.pipeline.analysis.tables import DiveTables, load_dive
from finwake.pipeline.batch.job import create_job
from finwake.pipeline.batch.replay import run_job
from finwake.pipeline.species.classifier_file import read_classifier
from finwake.pipeline.species.naming import set_track_names
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.lock import lock_dive
from finwake.pipeline.storage.species import SpeciesNameNormalizer
from finwake.pipeline.storage.video_lookup import iter_dive_images, open_dive_video
from finwake.pipeline.telemetry.catalog import LogCatalog
from finwake.pipeline.telemetry.types import LogParseOptions
from finwake.pipeline.utils.paths import create_not_a_dive_error, find_dives, is_dive
from finwake.stages.annotators import TrackAnnotator
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import StartTrackCommand
from finwake.stages.workers.commands import ScheduledCommand


def track_video(
    video: str | Path,
    out: str | Path,
    *,
    boxes: Iterable[Sequence[float]] = (),
    telemetry: Iterable[str | Path] = (),
    classifier: str | Path | None = None,
    sensitivity: float = 0.5,
    overwrite: bool = False,
) -> DiveTables:
    """Track a video into the dive `out`, in this thread, and return its tables.

    A dive that already has the same inputs is loaded without tracking it again.

    Args:
        boxes: The x, y, width and height of fish in the first frame. With none, the detector
            starts the tracks.
        telemetry: The vehicle's logs.
        classifier: A file from `finwake train`.
        sensitivity: From 0 to 1. More confirms more fish, and more false tracks.
        overwrite: Whether to replace a dive that has other inputs.

    Raises:
        FinwakeError: An input is invalid, or `out` holds another dive.
    """
    boxes = [tuple(box) for box in boxes]
    if any(len(box) != 4 for box in boxes):
        raise FinwakeError(f"each box must be x, y, width and height, got {boxes}")
    commands = [ScheduledCommand(StartTrackCommand((x, y, w, h)), 0) for x, y, w, h in boxes]
    config = TrackerConfig(discover=not commands, sensitivity=sensitivity)
    log_paths = [telemetry] if isinstance(telemetry, str | Path) else telemetry
    catalog = LogCatalog([Path(path) for path in log_paths], LogParseOptions())
    job = create_job([Path(video)], commands, config, Path(out), overwrite, catalog)
    for message in job.warnings:
        warnings.warn(message, stacklevel=2)
    if classifier:
        read_classifier(Path(classifier))  # validates it before tracking
        job = replace(job, classifier_path=Path(classifier))
    if error_message := run_job(job).error_message:
        raise FinwakeError(error_message)
    return load_dive(out)


def load_dives(directory: str | Path, **options: float | None) -> dict[str, DiveTables]:
    """Return every dive under `directory` by relative path, with one spelling for each species.

    Args:
        **options: As for `load_dive`.

    Raises:
        FinwakeError: There is no dive, or one cannot be read.
    """
    config, normalizer, dives = AnalysisConfig(**options), SpeciesNameNormalizer(), {}  # type: ignore[arg-type]
    for name, path in find_dives(Path(directory)).items():
        with CorrectedDive(path) as dive:
            dives[name] = DiveTables(dive, config, normalizer)
    return dives


def name_track(dive: str | Path, track_id: int, species: str) -> None:
    """Set a track's species as review does. An empty `species` removes its name.

    Raises:
        FinwakeError: There is no such track, or the dive is being tracked or reviewed.
    """
    if not is_dive(directory := Path(dive)):
        raise create_not_a_dive_error(directory)
    with lock_dive(directory), CorrectedDive(directory) as corrected:
        set_track_names(corrected, {operator.index(track_id): species})


def show_frame(dive: str | Path, frame: int, video: str | Path | None = None) -> PIL.Image.Image:
    """Return a frame with its boxes, ids and names, as an image that a notebook displays.

    Args:
        video: The dive's video, if it has moved.

    Raises:
        FinwakeError: The dive has no such frame, or its video is missing.
    """
    frame = operator.index(frame)  # SQLite does not bind a NumPy integer as a number
    with (
        CorrectedDive(Path(dive)) as corrected,
        open_dive_video(corrected, Path(video) if video else None) as reader,
    ):
        for _, records, image in iter_dive_images(corrected, reader, frame, frame):
            TrackAnnotator().draw_tracks(image, records, None)
            return PIL.Image.fromarray(image[..., ::-1])
    raise FinwakeError(f"{dive} has no frame {frame}")
