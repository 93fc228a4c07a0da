"""`finwake export`."""

from pathlib import Path
from pkgutil import resolve_name

import click

from finwake.pipeline.cli.options import PATH_TYPE, output_options
from finwake.pipeline.exchange.registry import SURVEY_FORMATS, SurveyFormat
from finwake.pipeline.formats.exporters.registry import EXPORT_FORMATS, YOLO_FORMAT, ExportFormat
from finwake.stages.core.errors import FinwakeError

_FORMATS: dict[str, ExportFormat | SurveyFormat] = {**EXPORT_FORMATS, **SURVEY_FORMATS}


@click.command()
@click.argument("dive", type=PATH_TYPE)
@click.option(
    "--format",
    "format_name",
    type=click.Choice([*_FORMATS, YOLO_FORMAT], case_sensitive=False),
    default="csv",
    help="".join(f"{name}: {entry.description}; " for name, entry in _FORMATS.items())
    + f"{YOLO_FORMAT}: a training set of the reviewed frames.",
)
@click.option("--video", type=PATH_TYPE, help="For yolo: the video or its directory, if moved.")
@click.option(
    "--species-list",
    "species_list_path",
    type=PATH_TYPE,
    help="For the survey formats: the scientific names, families and AphiaIDs.",
)
@output_options(
    "The file to write; for yolo or several dives' tracks, a directory.  [default: in DIVE/export]"
)
def export(
    dive: Path,
    format_name: str,
    video: Path | None,
    species_list_path: Path | None,
    out: Path | None,
    overwrite: bool,
) -> None:
    """Export the corrected tracks of a dive, or of each dive in a directory."""
    from finwake.pipeline.cli.summary import print_warnings
    from finwake.pipeline.utils.paths import find_dives, is_dive

    if format_name in SURVEY_FORMATS:
        _export_survey(dive, SURVEY_FORMATS[format_name], species_list_path, out, overwrite)
        return
    if species_list_path:
        raise click.UsageError(
            f"--species-list applies only to --format {', '.join(SURVEY_FORMATS)}"
        )
    if format_name == YOLO_FORMAT:
        _export_training_set(dive, video, out, overwrite)
        return
    export_format = EXPORT_FORMATS[format_name]
    if is_dive(dive):
        _export_dive(dive, export_format, out, overwrite)
        return
    failures, dives = [], find_dives(dive)
    for name, directory in dives.items():
        try:
            _export_dive(
                directory, export_format, out and out / name / export_format.file_name, overwrite
            )
        except (FinwakeError, OSError) as error:
            failures.append(f"{name} was left out: {error}")
    print_warnings(failures)
    if failures:
        raise FinwakeError(f"{len(failures)} of {len(dives)} dives were not exported")


def _export_survey(
    source: Path,
    survey_format: SurveyFormat,
    species_list_path: Path | None,
    output_path: Path | None,
    overwrite: bool,
) -> None:
    from finwake.pipeline.cli.summary import print_warnings
    from finwake.pipeline.exchange.exporter import export_survey

    if output_path is None:
        output_path = source / "export" / survey_format.file_name
        _check_inside_dive(output_path, source)
    paths, warnings = export_survey(
        source, survey_format, output_path, overwrite, species_list_path
    )
    click.echo(f"Survey: {', '.join(map(click.format_filename, paths))}")
    print_warnings(warnings)


def _check_inside_dive(path: Path, dive: Path) -> None:
    if not path.resolve().is_relative_to(dive.resolve()):
        raise FinwakeError(
            f"{path} leads outside the dive by a symbolic link: delete the link, or pass --out"
        )


def _export_dive(
    dive: Path, export_format: ExportFormat, out: Path | None, overwrite: bool
) -> None:
    from finwake.pipeline.cli.summary import print_warnings
    from finwake.pipeline.storage.chapters import ChapterDatabase, split_into_chapters
    from finwake.pipeline.storage.database import DiveDatabase
    from finwake.pipeline.storage.dive_reader import CorrectedDive
    from finwake.pipeline.storage.tracks_recovery import recover_tracks_csv
    from finwake.pipeline.utils.files import check_overwrite

    def write_export(database: DiveDatabase, path: Path) -> None:
        resolve_name(f"finwake.pipeline.{export_format.writer_name}")(path, database)
        click.echo(f"Tracks: {click.format_filename(path)} ({database.compute_fps():.6g} FPS)")

    output_path = out or dive / "export" / export_format.file_name
    with CorrectedDive(dive) as database:
        chapters = split_into_chapters(database) if database.get_metadata().chapters else {}
        chapter_paths = {name: output_path.parent / name / output_path.name for name in chapters}
        dive_paths = [output_path] if export_format.can_span_files or not chapters else []
        for path in (*dive_paths, *chapter_paths.values()):
            if not out:
                _check_inside_dive(path.parent, dive)
            database.check_output_path(path)
            check_overwrite(path, overwrite)
            if export_format.get_companion_path:
                check_overwrite(export_format.get_companion_path(path), overwrite)
        for path in dive_paths:
            write_export(database, path)
        for name, path in chapter_paths.items():
            with ChapterDatabase(database, *chapters[name]) as chapter:
                write_export(chapter, path)
        print_warnings([*recover_tracks_csv(database), *database.get_warnings()])


def _export_training_set(
    source: Path, video: Path | None, out: Path | None, overwrite: bool
) -> None:
    from finwake.pipeline.cli.summary import print_warnings
    from finwake.pipeline.formats.exporters.yolo import CONFIG_FILE, write_yolo_dataset
    from finwake.pipeline.utils.paths import find_dives

    dives, directory = find_dives(source), out or source / "export" / YOLO_FORMAT
    if not out:
        _check_inside_dive(directory, source)
    counts, warnings = write_yolo_dataset(directory, dives, overwrite, video)
    click.echo(
        f"Training set: {click.format_filename(directory / CONFIG_FILE)}"
        f" ({counts['train']} training and {counts['val']} validation images)"
    )
    print_warnings(warnings)
