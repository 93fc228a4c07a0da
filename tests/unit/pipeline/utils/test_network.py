import socket
from types import SimpleNamespace

import psutil
import pytest

from finwake.pipeline.utils.network import get_host_for_vehicle
from finwake.pipeline.web.endpoint import HttpEndpoint

INTERFACES = {"lo": "127.0.0.1", "wifi": "10.0.0.7", "tether": "192.168.2.1"}
WILDCARD_LISTENER = SimpleNamespace(family=socket.AF_INET, getsockname=lambda: ("0.0.0.0", 8090))


@pytest.mark.parametrize(
    ("down", "hosts", "for_vehicle"),
    [
        ((), ["192.168.2.1", "10.0.0.7"], "192.168.2.1"),
        (("tether",), ["10.0.0.7"], "THIS-COMPUTER"),
        (("tether", "wifi"), ["localhost"], "THIS-COMPUTER"),
    ],
)
def test_hosts_and_urls_use_reachable_addresses(monkeypatch, down, hosts, for_vehicle):
    addresses = {
        name: [SimpleNamespace(family=socket.AF_INET, address=INTERFACES[name])]
        for name in INTERFACES
    }
    states = {name: SimpleNamespace(isup=name not in down) for name in INTERFACES}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: addresses)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: states)
    assert get_host_for_vehicle(WILDCARD_LISTENER) == for_vehicle
    assert HttpEndpoint(WILDCARD_LISTENER, "t").token_urls == [
        f"http://{host}:8090/?token=t" for host in hosts
    ]
