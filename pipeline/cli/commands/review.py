"""`finwake review`."""

from pathlib import Path

import click

from finwake.pipeline.cli.options import PATH_TYPE
from finwake.pipeline.cli.species_options import classifier_option, species_list_option


@click.command()
@click.argument("dive", type=PATH_TYPE)
@click.option("--video", type=PATH_TYPE, help="The dive's video or directory, if it has moved.")
@classifier_option
@species_list_option
@click.option("--http", default="127.0.0.1:8091", help="Where to serve the page, as HOST:PORT.")
@click.option("--open/--no-open", "should_open", default=True, help="Open the page in a browser.")
def review(
    dive: Path,
    video: Path | None,
    classifier: Path | None,
    species_list: Path | None,
    http: str,
    should_open: bool,
) -> None:
    """Check and correct a dive, or a directory of dives, in a browser."""
    import asyncio
    import sys
    from contextlib import closing

    from finwake.pipeline.review.server import ReviewServer
    from finwake.pipeline.species.classifier_file import read_classifier
    from finwake.pipeline.species.species_list import read_species_list
    from finwake.pipeline.web.endpoint import HttpEndpoint

    def announce_url() -> None:
        click.echo(f"Review: {endpoint.url}\nEach change is saved as it is made. Ctrl-C ends.")
        if should_open and sys.stdout.isatty():
            click.launch(endpoint.url)

    training_set = read_classifier(classifier) if classifier else None
    taxa = read_species_list(species_list) if species_list else None
    with closing(ReviewServer(dive, video, training_set, taxa)) as server:
        endpoint = HttpEndpoint.open(http)
        asyncio.run(server.serve(endpoint, announce_url))
