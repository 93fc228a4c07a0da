"""Parses network addresses and opens listening sockets."""

import errno
import ipaddress
import os
import socket
from urllib.parse import urlsplit

import psutil

from finwake.stages.core.errors import FinwakeError

TETHER_NETWORK = ipaddress.ip_network("192.168.2.0/24")  # a BlueROV's
_HINTS = {
    errno.EADDRINUSE: ", perhaps by another run of Finwake",
    errno.EADDRNOTAVAIL: "; give this computer's own address and not the vehicle's, or 0.0.0.0",
}


def parse_address(address: str) -> tuple[str, int]:
    """Return the host and port of `HOST:PORT`. A bare port is on loopback."""
    try:
        parts = urlsplit(f"//:{address}" if address.isdecimal() else f"//{address}")
        if parts.port is not None and not parts.path:
            return parts.hostname or "127.0.0.1", parts.port
    except ValueError:
        pass
    raise FinwakeError(f"{address!r} is not HOST:PORT")


def open_listener(host: str, port: int, socket_type: socket.SocketKind) -> socket.socket:
    """Return a bound socket, or raise `FinwakeError`.

    A UDP port is not shared, since two listeners would each receive half of its packets.
    """
    try:
        family, *_, socket_address = socket.getaddrinfo(host, port, type=socket_type)[0]
        if socket_type == socket.SOCK_STREAM:
            return socket.create_server(socket_address, family=family)
        with socket.socket(family, socket_type) as bound_socket:
            bound_socket.bind(socket_address)
            return bound_socket.dup()
    except UnicodeError as error:
        raise FinwakeError(f"{host!r} is not a valid host name") from error
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        hint = _HINTS.get(error.errno or 0, "")
        raise FinwakeError(f"cannot listen at {host}:{port}: {reason}{hint}") from error


def get_reachable_hosts(listener: socket.socket) -> list[str]:
    """Return the addresses at which other computers reach `listener`, the tether's first."""
    if not ipaddress.ip_address(host := listener.getsockname()[0]).is_unspecified:
        return [host]
    active_names = [name for name, status in psutil.net_if_stats().items() if status.isup]
    interfaces = psutil.net_if_addrs()
    hosts = [
        address.address
        for name in active_names
        for address in interfaces.get(name, ())
        if address.family == listener.family
    ]
    remote_hosts = [
        candidate for candidate in hosts if not is_loopback(candidate) and "%" not in candidate
    ]
    return sorted(
        remote_hosts, key=lambda candidate: ipaddress.ip_address(candidate) not in TETHER_NETWORK
    )


def get_host_for_vehicle(listener: socket.socket) -> str:
    """Return the bound or tether address, or a placeholder if neither is known."""
    bound_host = listener.getsockname()[0]
    candidates = (
        candidate
        for candidate in get_reachable_hosts(listener)
        if candidate == bound_host or ipaddress.ip_address(candidate) in TETHER_NETWORK
    )
    return next(candidates, "THIS-COMPUTER")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
