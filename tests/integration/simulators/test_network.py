import socket
import time

import pytest

from benchmarks.common.harness import HOST
from finwake.simulators.network import NetworkEmulator, send_bursts

BURSTS = [(index / 100, [index.to_bytes(2)]) for index in range(2000)]


def list_arrivals(network):
    return [
        (time_s, int.from_bytes(datagram))
        for time_s, burst in network.apply_impairments(BURSTS)
        for datagram in burst
    ]


def test_loss_matches_ratio_and_depends_on_seed():
    assert len(list_arrivals(NetworkEmulator(loss_ratio=0.1))) == pytest.approx(1800, abs=50)
    assert (
        list_arrivals(NetworkEmulator(loss_ratio=0.1))
        == list_arrivals(NetworkEmulator(loss_ratio=0.1))
        != list_arrivals(NetworkEmulator(0.1, seed=1))
    )


def test_jitter_reorders_within_its_bound_and_loses_nothing():
    times, numbers = zip(*list_arrivals(NetworkEmulator(jitter_s=0.05)), strict=True)
    assert list(numbers) != sorted(numbers) == list(range(2000))
    assert list(times) == sorted(times)
    assert all(
        0 <= time_s - number / 100 <= 0.05 for time_s, number in zip(times, numbers, strict=True)
    )


def test_outage_drops_exactly_its_interval():
    numbers = [number for _, number in list_arrivals(NetworkEmulator(outages=((1, 2),)))]
    assert numbers == [*range(100), *range(300, 2000)]


def test_nothing_is_sent_before_its_time():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind((HOST, 0))
        start_s = time.monotonic()
        for time_s, (datagram,) in send_bursts(BURSTS[:20], *listener.getsockname()):
            assert time.monotonic() - start_s >= time_s
            assert listener.recv(9) == datagram
