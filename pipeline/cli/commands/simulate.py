"""`finwake simulate`."""

import math
import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

import click

from finwake.pipeline.cli.live_options import DURATION_TYPE, duration_option
from finwake.pipeline.cli.options import PATH_TYPE, output_options


@click.group()
def simulate() -> None:
    """Simulate a vehicle's camera or autopilot, or write a synthetic transect."""


@simulate.command()
@click.argument("video", type=PATH_TYPE, required=False)
@click.option("--to", default="rtp://127.0.0.1:5700", help="The destination address.")
@click.option("--loop/--no-loop", default=False, help="Start again at the end.")
@click.option("--loss", type=click.FloatRange(0, 1), default=0.0, help="Packet loss ratio.")
@click.option(
    "--jitter",
    type=click.FloatRange(0, 10_000),
    default=0.0,
    metavar="MS",
    help="Delay each packet by up to this, which reorders them.",
)
@click.option(
    "--blackout",
    "blackouts",
    type=(click.FloatRange(0), DURATION_TYPE),
    multiple=True,
    metavar="START LENGTH",
    help="Send nothing for LENGTH seconds from START. Repeat for more.",
)
@click.option("--seed", type=int, default=0, help="The same seed loses the same packets.")
@duration_option
def camera(
    video: Path | None,
    to: str,
    loop: bool,
    loss: float,
    jitter: float,
    blackouts: tuple[tuple[float, float], ...],
    seed: int,
    duration: float | None,
) -> None:
    """Send a recording, or the synthetic reef, as an RTP camera would."""
    from finwake.simulators.camera import (
        create_endless_reef_scene,
        encode_frames,
        packetize_frames,
        read_video_frames,
    )
    from finwake.simulators.network import NetworkEmulator

    network = NetworkEmulator(loss, jitter / 1000, blackouts, seed)
    images = read_video_frames(video, loop) if video else create_endless_reef_scene(seed)
    _send_until_duration(
        network.apply_impairments(packetize_frames(encode_frames(images))), to, duration
    )


@simulate.command()
@click.argument("tlog", type=PATH_TYPE, required=False)
@click.option("--to", default="udp://127.0.0.1:14551", help="The destination address.")
@duration_option
def vehicle(tlog: Path | None, to: str, duration: float | None) -> None:
    """Send MAVLink from a tlog, or from a synthetic dive."""
    from finwake.simulators.vehicle import generate_telemetry, replay_tlog

    _send_until_duration(replay_tlog(tlog) if tlog else generate_telemetry(), to, duration)


@simulate.command()
@click.option(
    "--duration",
    "duration_s",
    type=click.FloatRange(1, 3600),
    default=60.0,
    help="The video's length in seconds.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Selects the fish and the seabed.")
@output_options("The directory for the video, its log and its recordings sheet.", required=True)
def transect(duration_s: float, seed: int, out: Path, overwrite: bool) -> None:
    """Write a transect of known fish density."""
    from finwake.pipeline.utils.files import check_overwrite, write_atomically
    from finwake.simulators.scene.transect import TransectScene
    from finwake.stages.video.writer import write_video

    video_path, log_path, sheet_path = paths = [
        out / name for name in ("transect.mp4", "log.csv", "sheet.csv")
    ]
    for path in paths:
        check_overwrite(path, overwrite)
    scene = TransectScene(seed, duration_s)
    with write_atomically(video_path) as temporary_path:
        write_video(temporary_path, scene, scene.fps)
    with write_atomically(log_path) as temporary_path:
        scene.write_log(temporary_path)
    with write_atomically(sheet_path) as temporary_path:
        temporary_path.write_text(scene.format_sheet(video_path.name, log_path.name))
    click.echo(f"Transect: {', '.join(map(click.format_filename, paths))}")
    click.echo(
        f"It is {scene.compute_distance_m(duration_s):.1f} m long, with"
        f" {scene.density_per_m2:g} fish per square metre."
    )


def _send_until_duration(
    bursts: Iterable[tuple[float, list[bytes]]], to: str, duration_s: float | None
) -> None:
    from finwake.pipeline.utils.network import parse_address
    from finwake.simulators.network import send_bursts

    address = parse_address(re.sub(r"^(rtp|udp|udpout):(//)?", "", to))
    click.echo(f"Sending to {to}. Ctrl-C stops.")
    selected_bursts = takewhile(lambda burst: burst[0] < (duration_s or math.inf), bursts)
    packet_count = sum(len(datagrams) for _, datagrams in send_bursts(selected_bursts, *address))
    click.echo(f"Sent {packet_count} packets.")
