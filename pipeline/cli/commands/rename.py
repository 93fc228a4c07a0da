"""`finwake rename`."""

from pathlib import Path

import click

from finwake.pipeline.cli.options import PATH_TYPE
from finwake.pipeline.cli.species_options import process_dives, species_list_option
from finwake.stages.core.errors import FinwakeError


@click.command()
@click.argument("directory", metavar="DIVES", type=PATH_TYPE)
@click.argument("old_name")
@click.argument("new_name")
@species_list_option
def rename(directory: Path, old_name: str, new_name: str, species_list: Path | None) -> None:
    """Rename a species in a dive, or in every dive of a directory."""
    from finwake.pipeline.species.naming import rename_species
    from finwake.pipeline.species.species_list import read_species_list
    from finwake.pipeline.storage.species import normalize_whitespace

    if not (name := normalize_whitespace(new_name)):
        raise click.UsageError("NEW_NAME must not be blank")
    if species_list:
        name = read_species_list(species_list).resolve_name(name)
    total_count = 0

    def rename_in_dive(dive: Path) -> str:
        nonlocal total_count
        name_count, prediction_count = rename_species(dive, old_name, name)
        total_count += name_count + prediction_count
        return f"names changed: {name_count}; predictions changed: {prediction_count}"

    process_dives([directory], rename_in_dive)
    if not total_count:
        raise FinwakeError(f"no track in {directory} is named {old_name!r}")
