"""`finwake render`."""

from pathlib import Path

import click

from finwake.pipeline.cli.options import PATH_TYPE, output_options


@click.command()
@click.argument("dive", type=PATH_TYPE)
@click.option("--video", type=PATH_TYPE, help="The dive's video, if it has moved.")
@output_options("The video to write.  [default: DIVE/annotated.mp4]")
def render(dive: Path, video: Path | None, out: Path | None, overwrite: bool) -> None:
    """Save a dive's video, annotated with its tracks."""
    from finwake.pipeline.rendering.annotated import ANNOTATED_FILE, render_dive

    out = out or dive / ANNOTATED_FILE
    render_dive(dive, out, overwrite, video)
    click.echo(f"Video: {click.format_filename(out)}")
