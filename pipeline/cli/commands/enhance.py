"""`finwake enhance`."""

import os
from pathlib import Path

import click

from finwake.pipeline.cli.options import PATH_TYPE, output_options
from finwake.stages.core.limits import MAX_IMAGE_MEGAPIXELS


@click.command()
@click.argument("source", metavar="IN", type=PATH_TYPE)
@click.option(
    "--panels/--no-panels",
    default=False,
    help="Show four panels: the original, each filter alone, and the result.",
)
@click.option("--colour/--no-colour", default=True, help="Compensate for color attenuation.")
@output_options("The image, directory or video to write.", required=True)
def enhance(source: Path, panels: bool, colour: bool, out: Path, overwrite: bool) -> None:
    """Enhance an underwater image, a directory of images or a video."""
    # OpenCV then rejects an oversized image from its header, before allocating memory.
    os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = str(MAX_IMAGE_MEGAPIXELS * 10**6)
    from finwake.pipeline.rendering.enhanced import FileEnhancer

    click.echo(
        click.format_filename(FileEnhancer(panels, colour, overwrite).enhance_path(source, out))
    )
