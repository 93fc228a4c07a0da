"""Exports a survey."""

from pathlib import Path
from pkgutil import resolve_name

from finwake.pipeline.exchange.registry import SurveyFormat
from finwake.pipeline.exchange.survey import load_survey
from finwake.pipeline.exchange.taxa import TaxonTable
from finwake.pipeline.species.species_list import SpeciesList, read_species_list
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.utils.files import check_overwrite, write_atomically
from finwake.pipeline.utils.paths import find_dives
from finwake.stages.core.errors import FinwakeError


def export_survey(
    source: Path,
    survey_format: SurveyFormat,
    output_path: Path,
    overwrite: bool = False,
    species_list_path: Path | None = None,
) -> tuple[list[Path], list[str]]:
    """Write the dives in `source`, and return the paths written and the warnings.

    Raises:
        FinwakeError: A dive is unreadable, a required field is missing or a file exists. No file
            is written then, since a survey that lacks samples would pass for a whole one.
    """
    dives = find_dives(source)
    species_list = read_species_list(species_list_path) if species_list_path else SpeciesList([])
    survey = load_survey(dives, TaxonTable(species_list))
    build_files = resolve_name(f"{__package__}.{survey_format.module}:build_files")
    contents: dict[Path, bytes] = build_files(survey, output_path)
    for path in filter(Path.exists, contents):
        check_overwrite(path, overwrite)
        if species_list_path and path.samefile(species_list_path):
            raise FinwakeError(f"{path} is the --species-list file: choose another --out")
        for directory in dives.values():
            with CorrectedDive(directory, check_integrity=False) as dive:
                dive.check_output_path(path)
    for path, content in contents.items():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return list(contents), survey.warnings
