"""Emulates packet loss, jitter and outages, and sends datagrams in real time."""

import heapq
import random
import socket
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count

type DatagramBurst = tuple[float, list[bytes]]  # the send time in seconds, and the datagrams


@dataclass(frozen=True)
class NetworkEmulator:
    loss_ratio: float = 0.0  # fraction of datagrams
    jitter_s: float = 0.0  # maximum random delay, which reorders datagrams
    outages: tuple[tuple[float, float], ...] = ()  # start time and duration, in seconds
    seed: int = 0

    def apply_impairments(self, bursts: Iterable[DatagramBurst]) -> Iterator[DatagramBurst]:
        rng, sequence_numbers = random.Random(self.seed), count()
        in_flight: list[tuple[float, int, bytes]] = []
        for time_s, datagrams in bursts:
            is_outage = any(
                0 <= time_s - start_s < duration_s for start_s, duration_s in self.outages
            )
            for datagram in datagrams:
                if not is_outage and rng.random() >= self.loss_ratio:
                    due_s = time_s + rng.random() * self.jitter_s
                    heapq.heappush(in_flight, (due_s, next(sequence_numbers), datagram))
            while in_flight and in_flight[0][0] <= time_s:
                due_s, _, datagram = heapq.heappop(in_flight)
                yield due_s, [datagram]
            yield time_s, []  # keeps the sender's pacing during an outage
        yield from ((due_s, [datagram]) for due_s, _, datagram in sorted(in_flight))


def send_bursts(bursts: Iterable[DatagramBurst], host: str, port: int) -> Iterator[DatagramBurst]:
    """Send each burst over UDP at its time, and then yield it."""
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as sender:
        origin_s = None
        for time_s, datagrams in bursts:
            origin_s = origin_s or time.monotonic() - time_s
            if (delay_s := origin_s + time_s - time.monotonic()) > 0:
                time.sleep(delay_s)
            for datagram in datagrams:
                sender.sendto(datagram, address)
            yield time_s, datagrams
