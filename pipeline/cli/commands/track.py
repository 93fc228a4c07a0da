"""`finwake track`."""

import dataclasses
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from finwake.pipeline.cli.options import (
    PATH_TYPE,
    TimedCoordinates,
    build_scheduled_commands,
    discovery_options,
    frame_rate_option,
    interval_options,
    log_options,
    method_options,
    metrics_option,
    output_options,
    prompt_options,
)
from finwake.pipeline.cli.species_options import classifier_option

if TYPE_CHECKING:
    from finwake.stages.core.config import TrackerConfig


@click.command()
@click.argument("inputs", metavar="VIDEO...", type=PATH_TYPE, nargs=-1, required=True)
@prompt_options
@discovery_options
@method_options
@click.option("--gallery", type=PATH_TYPE, help="Reference images of the target, for colour-elm.")
@frame_rate_option
@classifier_option
@log_options
@interval_options
@click.option(
    "--jobs", type=click.IntRange(1), help="Recordings tracked at once.  [default: one per core]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Track on this Dask cluster.")
@metrics_option
@output_options("The dive directory; for several recordings, their parent.", required=True)
def track(
    inputs: tuple[Path, ...],
    boxes: tuple[TimedCoordinates, ...],
    points: tuple[TimedCoordinates, ...],
    detections: Path | None,
    classifier: Path | None,
    jobs: int | None,
    scheduler: str | None,
    metrics: Path | None,
    **options: Any,
) -> None:
    """Track fish in a video or image sequence, a directory of them, or a saved dive."""
    start_s = time.monotonic()
    from finwake.pipeline.batch.inputs import find_next_chapter
    from finwake.pipeline.batch.job import Job
    from finwake.pipeline.batch.replay import build_dive, check_metrics_path, run_in_processes
    from finwake.pipeline.cli.batch_runner import run_batch
    from finwake.pipeline.cli.recordings import SELECTION_OPTIONS, RecordingSelection
    from finwake.pipeline.cli.summary import print_summary, print_warnings
    from finwake.pipeline.species.classifier_file import read_classifier

    out, overwrite = options["out"], options["overwrite"]
    selection = RecordingSelection(inputs, **{key: options.pop(key) for key in SELECTION_OPTIONS})
    recordings = selection.files
    is_single_recording = len(recordings) == 1
    if not is_single_recording and detections:
        raise click.UsageError("--detections holds one recording's boxes: give that one alone")
    if classifier:
        read_classifier(classifier)  # validates it before any tracking
    if metrics:
        check_metrics_path(metrics, overwrite)
    commands = build_scheduled_commands(boxes, points, detections)

    def create_recording_job(name: str) -> Job:
        config = _build_tracker_config(
            options, recordings[name][0], bool(boxes or points or detections)
        )
        job = selection.create_job(name, commands, config)
        return dataclasses.replace(job, classifier_path=classifier and classifier.absolute())

    # One recording gets every core, whether it was given as a file, as chapters or in a directory.
    if not is_single_recording or scheduler:
        run_batch(list(recordings), create_recording_job, jobs, scheduler, out, metrics)
        return
    job = create_recording_job(name := next(iter(recordings)))
    action = build_dive(
        job, partial(run_in_processes, metrics_path=metrics), in_batch=not selection.is_single_input
    )
    print_warnings(job.warnings)
    if not (last := recordings[name][-1]).is_dir() and (next_chapter := find_next_chapter(last)):
        print_warnings(
            [
                f"The recording goes on in {next_chapter.name}:"
                " to join them, give both, or their directory."
            ]
        )
    print_summary(selection.get_dive_directory(name), time.monotonic() - start_s, action)


def _build_tracker_config(
    tracker_options: dict[str, Any], source: Path, has_prompts: bool
) -> TrackerConfig:
    """Return the configuration from `tracker_options`. A saved dive supplies the defaults."""
    from msgspec.structs import replace

    from finwake.pipeline.storage.database import open_original_database
    from finwake.pipeline.utils.paths import is_dive
    from finwake.stages.core.config import TrackerConfig
    from finwake.stages.detection.yolo import validate_model

    config = TrackerConfig(discover=not has_prompts)
    if is_dive(source):
        with open_original_database(source) as database:
            config = replace(database.get_metadata().config, deterministic=True)
        get_source = click.get_current_context().get_parameter_source
        tracker_options = {
            k: v for k, v in tracker_options.items() if get_source(k) is not ParameterSource.DEFAULT
        }
    overrides = {name: value for name, value in tracker_options.items() if value is not None}
    overrides |= {k: str(v.absolute()) for k, v in overrides.items() if isinstance(v, Path)}
    if "model" in overrides:
        overrides.setdefault("discover", True)
        validate_model(overrides["model"])
    return replace(config, **overrides)
