"""`finwake demo`."""

import time
from pathlib import Path
from typing import Any

import click

from finwake.pipeline.cli.live_options import (
    LiveOptions,
    duration_option,
    http_option,
    record_live_dive,
)
from finwake.pipeline.cli.options import method_options, output_options

SCENE_FILE = "scene.mp4"
DEMO_DIRECTORY = Path("demo")  # not in dives/, where a report would count it as real data


@click.command()
@click.option("--live", is_flag=True, help="Run a simulated camera and vehicle, with the console.")
@http_option
@duration_option
@method_options
@output_options("The dive directory.  [default: demo; with --live, a new one in demo/live/]")
def demo(live: bool, **arguments: Any) -> None:
    """Generate a synthetic dive, track its fish, and render the tracks.

    --http and --duration apply only with --live.
    """
    options = LiveOptions(**arguments)
    if live:
        _run_live_demo(options)
    else:
        _run_replay_demo(
            options.method, options.seed, options.out or DEMO_DIRECTORY, options.overwrite
        )


def _run_live_demo(options: LiveOptions) -> None:
    from finwake.pipeline.gateway.endpoints import Endpoints
    from finwake.pipeline.live.demo_sources import start_simulators
    from finwake.pipeline.web.endpoint import HttpEndpoint

    console = HttpEndpoint.open(options.http)
    with start_simulators(options.seed) as (camera, vehicle):
        record_live_dive(camera, Endpoints(console, vehicle), options, DEMO_DIRECTORY / "live")


def _run_replay_demo(method: str, seed: int, out: Path, overwrite: bool) -> None:
    from finwake.pipeline.batch.replay import replay_video
    from finwake.pipeline.cli.summary import print_summary
    from finwake.pipeline.rendering.annotated import ANNOTATED_FILE, render_dive
    from finwake.pipeline.storage.tracks_csv import TRACKS_FILE
    from finwake.pipeline.utils.files import check_overwrite, write_atomically
    from finwake.pipeline.utils.paths import DATABASE_FILE
    from finwake.pipeline.utils.progress import create_progress_bar
    from finwake.simulators.scene.scenarios import create_reef_scene
    from finwake.stages.core.config import TrackerConfig
    from finwake.stages.core.types import StartTrackCommand
    from finwake.stages.video.writer import write_video
    from finwake.stages.workers.commands import ScheduledCommand

    for name in (SCENE_FILE, DATABASE_FILE, TRACKS_FILE, ANNOTATED_FILE):
        check_overwrite(out / name, overwrite)
    scene = create_reef_scene(seed)
    with write_atomically(out / SCENE_FILE) as temporary_path:
        write_video(temporary_path, create_progress_bar("Generating", scene), scene.fps)
    commands = [
        ScheduledCommand(StartTrackCommand(truth.box)) for truth in scene.get_ground_truth(0)
    ]
    start_s = time.monotonic()
    replay_video(
        out / SCENE_FILE, commands, TrackerConfig(method=method, seed=seed), out, overwrite
    )
    print_summary(out, time.monotonic() - start_s)
    render_dive(out, out / ANNOTATED_FILE, overwrite)
    click.echo(f"Video: {click.format_filename(out / ANNOTATED_FILE)}")
