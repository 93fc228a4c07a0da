"""`finwake status`."""

import click


@click.command()
@click.argument("link", default="http://127.0.0.1:8090/")
def status(link: str) -> None:
    """Show a live run's status. The exit status is 1 unless it is tracking and recording.

    LINK is the console URL that `finwake live` printed.
    """
    from finwake.pipeline.cli.status_table import fetch_status, format_status
    from finwake.stages.core.errors import FinwakeError

    run_status = fetch_status(link)
    click.echo("\n".join(format_status(run_status)))
    if run_status.problems:
        raise FinwakeError("; ".join(run_status.problems))
