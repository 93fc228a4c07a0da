"""The options and run procedure that the real-time commands share."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from finwake.pipeline.gateway.endpoints import Endpoints
    from finwake.stages.core.config import TrackerConfig
    from finwake.stages.video.streams.base import StreamSource

DEFAULT_DIVES_DIRECTORY = Path("dives")
DEFAULT_RESERVE_GB = 1.0


class _QuantityParam(click.FloatRange):
    def __init__(self, unit: str, **limits: Any) -> None:
        super().__init__(0, **limits)
        self.name = unit

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number", param, ctx)
        return number


DURATION_TYPE = _QuantityParam("seconds", min_open=True)
reserve_option = click.option(
    "--reserve",
    type=_QuantityParam("GB", max=1e6),
    default=DEFAULT_RESERVE_GB,
    help="Pause the video's recording while the disk has less free space than this.",
)
duration_option = click.option("--duration", type=DURATION_TYPE, help="Stop after this long.")
http_option = click.option(
    "--http",
    default="127.0.0.1:8090",
    metavar="HOST:PORT",
    help="Where the console is served. Beyond loopback it needs its token.",
)


@dataclass(frozen=True)
class LiveOptions:
    """The arguments of `finwake live` and `doctor`. `demo --live` takes a subset."""

    http: str
    duration: float | None
    method: str
    seed: int
    out: Path | None
    overwrite: bool
    url: str = ""
    discover: bool | None = None
    sensitivity: float = 0.5
    model: Path | None = None
    mavlink: str = "none"
    mqtt: str | None = None
    feed: str | None = None
    current: Path | None = None
    pilot_stream: str | None = None
    classifier: Path | None = None
    reserve: float = DEFAULT_RESERVE_GB
    started_s: float = field(default_factory=time.monotonic)

    @property
    def reserve_bytes(self) -> int:
        return round(1e9 * self.reserve)

    @property
    def tracker_config(self) -> TrackerConfig:
        from finwake.stages.core.config import TrackerConfig

        return TrackerConfig(
            method=self.method,
            seed=self.seed,
            discover=self.discover is not False,
            sensitivity=self.sensitivity,
            model=str(self.model.absolute()) if self.model else None,
            deterministic=False,
        )


def record_live_dive(
    camera: StreamSource,
    endpoints: Endpoints,
    options: LiveOptions,
    parent_directory: Path = DEFAULT_DIVES_DIRECTORY,
) -> None:
    """Record a live dive, printing the console URL first and a summary at the end."""
    from finwake.pipeline.cli.summary import print_summary
    from finwake.pipeline.live.directory import (
        check_dive_directory,
        create_dive_directory,
        prepare_dive_directory,
        remove_dive_if_empty,
        start_dive_recovery,
    )
    from finwake.pipeline.live.run import run_live
    from finwake.pipeline.species.classification import classify_directory
    from finwake.pipeline.storage.lock import lock_dive
    from finwake.stages.core.errors import FinwakeError
    from finwake.stages.detection.yolo import validate_model
    from finwake.stages.species.classifier import SpeciesClassifier

    config, console = options.tracker_config, endpoints.console
    validate_model(config.model)
    start_dive_recovery(parent_directory)
    dive = options.out or create_dive_directory(parent_directory)
    deadline_s = options.started_s + (options.duration or math.inf)
    check_dive_directory(dive, options.overwrite)
    with lock_dive(dive):
        prepare_dive_directory(dive, config)
        click.echo(f"Console: {console.url}")
        if console.is_loopback_only:
            click.echo(f"  or, for a widget in Cockpit: {console.token_urls[0]}")
        for url in console.token_urls[1:]:
            click.echo(f"  or, on another network: {url}")
        click.echo(f"Recording to {click.format_filename(dive)}. Ctrl-C ends the dive.")
        capture_status = run_live(
            camera, endpoints, config, dive, deadline_s, options.reserve_bytes, click.echo
        )
    if not capture_status.frame_count:
        click.echo(capture_status.stream_error)
        if not options.out and remove_dive_if_empty(dive):
            click.echo("No video came, so no dive was kept.")
        return
    print_summary(dive, capture_status.duration_s or time.monotonic() - options.started_s)
    click.echo(
        f"The video has {capture_status.frame_count} frames, of which tracking dropped"
        f" {capture_status.dropped_frame_count};"
        f" {capture_status.lost_packet_count} packets were lost."
    )
    if capture_status.recording_error:
        raise FinwakeError(f"the video's recording stopped early: {capture_status.recording_error}")
    if endpoints.species_training_set:
        click.echo("Storing each track's predicted species.")
        classify_directory(dive, SpeciesClassifier(endpoints.species_training_set))
