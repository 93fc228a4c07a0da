"""A simulated camera and vehicle, for a live run without hardware."""

import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from finwake.pipeline.gateway.endpoints import MavlinkEndpoint
from finwake.pipeline.runtime.processes import start_process
from finwake.pipeline.runtime.transport import LOOPBACK_HOST
from finwake.pipeline.utils.network import open_listener
from finwake.pipeline.utils.platform import is_parent_alive
from finwake.simulators.camera import create_endless_reef_scene, encode_frames, packetize_frames
from finwake.simulators.network import DatagramBurst, send_bursts
from finwake.simulators.vehicle import generate_telemetry
from finwake.stages.video.streams.rtp import RtpSource

STARTUP_HINT = "it takes a moment to start"

type BurstGenerator = Callable[[], Iterable[DatagramBurst]]


@contextmanager
def start_simulators(seed: int) -> Iterator[tuple[RtpSource, MavlinkEndpoint]]:
    """Each simulator is a process, because the supervisor must have no threads when it forks."""
    with ExitStack() as cleanup:

        def start_simulator(name: str, generate_bursts: BurstGenerator) -> socket.socket:
            listener = open_listener(LOOPBACK_HOST, 0, socket.SOCK_DGRAM)
            port = listener.getsockname()[1]
            process = start_process(name, partial(_send_datagrams, generate_bursts, port))
            cleanup.callback(process.join)
            cleanup.callback(process.kill)
            return listener

        video = start_simulator("camera", partial(_generate_video, seed))
        telemetry = start_simulator("vehicle", generate_telemetry)
        host, port = telemetry.getsockname()
        yield (
            RtpSource("the simulated camera", STARTUP_HINT, video),
            MavlinkEndpoint("the simulated vehicle", STARTUP_HINT, host, port, False, telemetry),
        )


def _generate_video(seed: int) -> Iterable[DatagramBurst]:
    return packetize_frames(encode_frames(create_endless_reef_scene(seed)))


def _send_datagrams(generate_bursts: BurstGenerator, port: int) -> None:
    for _ in send_bursts(generate_bursts(), LOOPBACK_HOST, port):
        if not is_parent_alive():
            return
