"""`finwake report`."""

from pathlib import Path

import click

from finwake.pipeline.analysis.config import AnalysisConfig
from finwake.pipeline.cli.options import PATH_TYPE, interval_options, output_options
from finwake.stages.core.errors import FinwakeError


@click.command()
@click.argument("dive", type=PATH_TYPE)
@interval_options
@click.option("--scale", type=float, help="Metres per pixel at the fish's distance, to add metres.")
@click.option("--time-bin", "time_bin_s", default=AnalysisConfig.time_bin_s, help="In seconds.")
@click.option("--depth-bin", "depth_bin_m", default=AnalysisConfig.depth_bin_m, help="In metres.")
@click.option(
    "--temperature-bin",
    "temperature_bin_c",
    default=AnalysisConfig.temperature_bin_c,
    help="In °C.",
)
@click.option("--rest-below", default=AnalysisConfig.rest_below, help="In body lengths per second.")
@click.option(
    "--burst-above", default=AnalysisConfig.burst_above, help="In body lengths per second."
)
@click.option(
    "--fish-shown",
    type=click.IntRange(0),
    default=100,
    help="How many tracks get a card: those longest in view. The tables have all.",
)
@click.option("--video", type=PATH_TYPE, help="The dive's video or its directory, if it has moved.")
@output_options("The directory for the report and its tables.  [default: DIVE]")
def report(
    dive: Path,
    fish_shown: int,
    video: Path | None,
    out: Path | None,
    overwrite: bool,
    **options: float,
) -> None:
    """Measure a dive, or a directory of dives, and write a report with its tables."""
    from finwake.pipeline.cli.summary import print_warnings
    from finwake.pipeline.report.builder import REPORT_FILE, TABLE_NAMES, write_report

    out = out or dive
    failures, warnings = write_report(
        dive, out, overwrite, AnalysisConfig(**options), fish_shown, video
    )
    click.echo(f"Report: {click.format_filename(out / REPORT_FILE)}")
    click.echo(f"Tables beside it: {', '.join(f'{table}.csv' for table in TABLE_NAMES)}")
    print_warnings(warnings + failures)
    if failures:
        raise FinwakeError(f"the report lacks {len(failures)} of the dives")
