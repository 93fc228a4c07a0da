"""`finwake train`."""

from pathlib import Path

import click

from finwake.pipeline.cli.options import PATH_TYPE, output_options
from finwake.pipeline.cli.species_options import video_option


@click.command()
@click.argument("directories", metavar="DIVES...", type=PATH_TYPE, nargs=-1, required=True)
@video_option
@output_options("The classifier file to write.", required=True)
def train(directories: tuple[Path, ...], video: Path | None, out: Path, overwrite: bool) -> None:
    """Build a species classifier from the tracks that were named or deleted in review."""
    from finwake.pipeline.species.classifier_file import write_classifier
    from finwake.pipeline.species.training import collect_samples, train_classifier
    from finwake.pipeline.storage.dive_reader import CorrectedDive
    from finwake.pipeline.utils.files import check_overwrite
    from finwake.pipeline.utils.paths import find_dives

    dives = [dive for directory in directories for dive in find_dives(directory).values()]
    for directory in dives if out.exists() else ():
        with CorrectedDive(directory) as dive:
            dive.check_output_path(out)
    check_overwrite(out, overwrite)
    training_set, table = train_classifier(collect_samples(dives, video))
    write_classifier(out, training_set)
    click.echo(table.reset_index().to_string(index=False, na_rep="-", float_format="{:.0%}".format))
    if len(tested := table.dropna()):
        accuracy = (tested.accuracy * tested.tracks).sum() / tested.tracks.sum()
        click.echo(
            f"With each dive held out in turn: accuracy {accuracy:.0%},"
            f" balanced accuracy {tested.accuracy.mean():.0%}."
        )
    if len(tested) < len(table):
        click.echo("A species that is named in only one dive cannot be cross-validated.")
    click.echo(f"Classifier: {click.format_filename(out)}")
