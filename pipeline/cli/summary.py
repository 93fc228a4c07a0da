"""The summary that a run prints when it ends."""

from collections.abc import Iterable
from pathlib import Path

import click

from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.tracks_csv import TRACKS_FILE

MAX_LISTED_TRACKS = 12
_REUSE_DESCRIPTIONS = {"joined": ", and joined them again", "unchanged": ": nothing has changed"}
RESUME_HINT = "The same command will resume from here."


def print_summary(dive: Path, elapsed_s: float, action: str = "tracked") -> None:
    """Print the summary, and raise `click.Abort` if the run was interrupted."""
    with CorrectedDive(dive) as database:
        metadata, frame_count, spans = (
            database.get_metadata(),
            database.count_frames(),
            database.get_track_spans(),
        )
        saturated_count, telemetry, warnings = (
            database.count_saturated_frames(),
            database.format_telemetry_summary(),
            database.get_warnings(),
        )
    if action == "tracked" and metadata.resumed_from:
        click.echo(f"Resumed from the checkpoint at frame {metadata.resumed_from}.")
    click.echo(
        f"Tracked {len(spans)} fish through {frame_count} frames in {elapsed_s:.1f} s"
        f" ({(frame_count - metadata.resumed_from) / elapsed_s:.0f} FPS)."
        if action == "tracked"
        else f"Kept the tracks of {len(spans)} fish in {frame_count} frames"
        f"{_REUSE_DESCRIPTIONS[action]}."
    )
    for track_id, first, last, visible_count in spans[:MAX_LISTED_TRACKS]:
        click.echo(f"  fish {track_id}: seen in {visible_count} frames, from {first} to {last}")
    if len(spans) > MAX_LISTED_TRACKS:
        click.echo(f"  and {len(spans) - MAX_LISTED_TRACKS} more")
    click.echo(
        "Discovery was on."
        if metadata.config.discover
        else "Discovery was off: only the fish given were tracked, so this is not a count."
    )
    click.echo(
        f"{saturated_count} frames were saturated: detections were dropped,"
        " so counts are lower bounds."
        if saturated_count
        else "No frame was saturated."
    )
    if telemetry:
        click.echo(telemetry)
    click.echo(f"Tracks: {click.format_filename(dive / TRACKS_FILE)}")
    print_warnings(warnings)
    if metadata.outcome == "stopped":
        print_warnings([] if metadata.was_live else [RESUME_HINT])
        raise click.Abort


def format_short_summary(dive: Path) -> str:
    """Return the summary of one dive in a batch."""
    with CorrectedDive(dive) as database:
        metadata, saturated_count = database.get_metadata(), database.count_saturated_frames()
        files = f" in {len(metadata.sources)} chapters" if metadata.chapters else ""
        parts = [
            f"Tracks: {len(database.get_track_spans())},"
            f" in {database.count_frames()} frames{files};"
            f" discovery {'on' if metadata.config.discover else 'off'},"
            f" {saturated_count} saturated.",
            database.format_telemetry_summary() or "No telemetry.",
            *database.get_warnings(),
        ]
    return "\n  ".join(filter(None, parts))


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(warning, err=True)
