"""`finwake import`."""

from pathlib import Path
from typing import Any

import click

from finwake.pipeline.cli.options import (
    PATH_TYPE,
    frame_rate_option,
    interval_options,
    log_options,
    output_options,
)
from finwake.stages.core.errors import FinwakeError


@click.command("import")
@click.argument("annotations", type=PATH_TYPE)
@click.option(
    "--video",
    "videos",
    type=PATH_TYPE,
    multiple=True,
    required=True,
    help="The annotated video or image sequence, or a directory of them. Repeat for more.",
)
@click.option(
    "--annotation-fps",
    metavar="FPS",
    help="The rate of the annotations' frame numbers, if they sample the video, as in DIVE.",
)
@frame_rate_option
@log_options
@interval_options
@output_options("The dive directory; for several recordings, their parent.", required=True)
def import_(
    annotations: Path, videos: tuple[Path, ...], annotation_fps: str | None, **options: Any
) -> None:
    """Create dives from another tool's annotation file, or from a directory of them.

    The formats are VIAME CSV, DIVE JSON, MOTChallenge, CVAT XML, BIIGLE video CSV, COCO,
    EventMeasure points and YOLO labels.
    """
    from finwake.pipeline.batch.importing import import_dive
    from finwake.pipeline.cli.recordings import RecordingSelection
    from finwake.pipeline.cli.summary import print_warnings
    from finwake.pipeline.formats.importers.matching import format_names, match_videos
    from finwake.pipeline.formats.importers.reader import UnknownFormatError, read_annotations
    from finwake.pipeline.utils.paths import is_dive
    from finwake.pipeline.utils.time_format import parse_frame_rate
    from finwake.stages.core.config import TrackerConfig

    if dive := next(filter(is_dive, videos), None):
        raise FinwakeError(f"--video must be a video, and {dive} is a dive")
    sample_fps = parse_frame_rate(annotation_fps) if annotation_fps else None
    sets, errors = read_annotations(annotations, sample_fps)
    print_warnings(f"Skipped: {error}" for error in errors)
    failure_count = sum(not isinstance(error, UnknownFormatError) for error in errors)
    for path, source in sets.items():
        print_warnings(
            f"Skipped in {path} ({reason}): {count}"
            for reason, count in source.skipped_counts.items()
        )
    recordings = RecordingSelection(videos, **options)
    paths = [path for files in recordings.files.values() for path in files]
    matches, unmatched_names = match_videos(sets, paths)
    if unmatched_names:
        print_warnings([f"No video matches {format_names(unmatched_names)}."])
    if unannotated := [path.name for path in paths if path not in matches]:
        print_warnings([f"No annotations match {format_names(unannotated)}."])
    for name, files in recordings.files.items():
        if not any(recording_sets := [matches.get(path) for path in files]):
            continue
        try:
            # The annotations are taken to cover every fish, so the dive is a count.
            job = recordings.create_job(name, [], TrackerConfig(discover=True))
            track_count, warnings = import_dive(job, recording_sets)
        except (FinwakeError, OSError) as error:
            if len(recordings.files) == 1:
                raise
            print_warnings([f"{name} was not imported: {error}"])
            failure_count += 1
        else:
            directory = click.format_filename(recordings.get_dive_directory(name))
            click.echo(f"Imported {track_count} tracks into {directory}")
            print_warnings(warnings)
    if failure_count:
        raise FinwakeError(f"{failure_count} files or recordings were not imported")
