"""What the commands that predict or name species share."""

from collections.abc import Callable, Iterable
from pathlib import Path

import click

from finwake.pipeline.cli.options import PATH_TYPE
from finwake.stages.core.errors import FinwakeError

classifier_option = click.option(
    "--classifier",
    type=PATH_TYPE,
    metavar="FILE",
    help="Predict species with this file from finwake train.",
)
species_list_option = click.option(
    "--species-list",
    type=PATH_TYPE,
    metavar="FILE.csv",
    help="Accept only the names in this list of species.",
)
video_option = click.option(
    "--video", type=PATH_TYPE, help="The video, or the directory of videos, if it has moved."
)


def process_dives(directories: Iterable[Path], process_dive: Callable[[Path], str]) -> None:
    """Print the result for each dive in `directories`. One that fails does not stop the others."""
    from finwake.pipeline.utils.paths import find_dives

    dives = [dive for directory in directories for dive in find_dives(directory).values()]
    failure_count = 0
    for dive in dives:
        try:
            click.echo(f"{click.format_filename(dive)}: {process_dive(dive)}")
        except (FinwakeError, OSError) as error:
            if len(dives) == 1:
                raise
            failure_count += 1
            click.echo(f"{click.format_filename(dive)}: FAILED: {error}", err=True)
    if failure_count:
        raise FinwakeError(f"{failure_count} of {len(dives)} dives failed")
