"""`finwake doctor`."""

from typing import Any

import click

from finwake.pipeline.cli.commands.live import live
from finwake.pipeline.cli.live_options import DEFAULT_DIVES_DIRECTORY, LiveOptions

DEFAULT_TIMEOUT_S = 12.0  # a camera may send its parameter sets only every 10 s


@click.command(params=list(live.params))
def doctor(**arguments: Any) -> None:
    """Check everything that `finwake live` with the same arguments will need.

    It waits up to --duration, or 12 s, for each link, and records nothing.
    """
    from finwake.pipeline.cli.preflight import PreflightChecks
    from finwake.stages.core.errors import FinwakeError

    options = LiveOptions(**arguments)
    preflight = PreflightChecks(timeout_s := options.duration or DEFAULT_TIMEOUT_S)
    click.echo(f"Waiting up to {timeout_s:g} s for each link.", err=True)
    checks = {
        "ports": lambda: preflight.check_ports(options.http, options.feed),
        "camera": lambda: preflight.check_camera(options.url, options.pilot_stream),
        "vehicle": lambda: preflight.check_vehicle(options.mavlink),
        "broker": lambda: preflight.check_broker(options.mqtt),
        "current": lambda: preflight.check_water_current(options.current),
        "disk": lambda: preflight.check_disk(
            options.out, options.overwrite, DEFAULT_DIVES_DIRECTORY, options.reserve_bytes
        ),
        "model": lambda: preflight.check_model(options.model),
        "speed": lambda: preflight.check_speed(options.tracker_config),
    }
    failed = []
    for name, check in checks.items():
        try:
            status, message = "ok", check()
        except FinwakeError as error:
            status, message = "FAIL", str(error)
            failed.append(name)
        if message:
            click.echo(f"{status:<5}{name:<8}{message}")
    if failed:
        raise FinwakeError(f"preflight checks failed: {', '.join(failed)}")
