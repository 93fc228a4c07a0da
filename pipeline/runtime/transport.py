"""The addresses of a run's inboxes. No other user can send to either kind."""

import os
import socket
from collections.abc import Iterable
from pathlib import Path

import zmq

from finwake.pipeline.utils.platform import IS_PORTABLE_MODE
from finwake.stages.core.errors import FinwakeError

LOOPBACK_HOST = "127.0.0.1"


class IpcTransport:
    """Unix sockets in the run directory, which only its owner can open."""

    def __init__(self, run_directory: Path, names: Iterable[str]) -> None:
        self._paths = {name: run_directory / name for name in names}
        if any(len(os.fsencode(path)) > zmq.IPC_PATH_MAX_LEN for path in self._paths.values()):
            raise FinwakeError(f"{run_directory} is too long for a socket path: set TMPDIR=/tmp")

    def bind_inbox(self, inbox: zmq.Socket[bytes], name: str) -> None:
        inbox.bind(f"ipc://{self._paths[name]}")

    def connect_socket(self, push_socket: zmq.Socket[bytes], name: str) -> None:
        push_socket.connect(f"ipc://{self._paths[name]}")

    def close(self) -> None:
        """Do nothing, because the sockets are removed with the run directory."""


class TcpTransport:
    """Loopback TCP, authenticated by CurveZMQ with a key pair that only this run knows.

    A client needs the public key to complete the handshake, and that key is never transmitted.
    The supervisor holds every listener, so no one else can take a port while its stage restarts.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._public_key, self._secret_key = zmq.curve_keypair()
        self._listeners = {name: socket.create_server((LOOPBACK_HOST, 0)) for name in names}

    def get_address(self, name: str) -> str:
        return f"tcp://{LOOPBACK_HOST}:{self._listeners[name].getsockname()[1]}"

    def bind_inbox(self, inbox: zmq.Socket[bytes], name: str) -> None:
        inbox.set(zmq.CURVE_SERVER, 1)
        inbox.set(zmq.CURVE_SECRETKEY, self._secret_key)
        listener = self._listeners[name].dup()  # ZeroMQ closes its descriptor
        listener.setblocking(False)
        inbox.set(zmq.USE_FD, listener.detach())
        inbox.bind(self.get_address(name))

    def connect_socket(self, push_socket: zmq.Socket[bytes], name: str) -> None:
        push_socket.set(zmq.CURVE_SERVERKEY, self._public_key)
        push_socket.set(zmq.CURVE_PUBLICKEY, self._public_key)
        push_socket.set(zmq.CURVE_SECRETKEY, self._secret_key)
        push_socket.connect(self.get_address(name))

    def close(self) -> None:
        for listener in self._listeners.values():
            listener.close()


type Transport = IpcTransport | TcpTransport


def create_transport(run_directory: Path, names: Iterable[str]) -> Transport:
    return TcpTransport(names) if IS_PORTABLE_MODE else IpcTransport(run_directory, names)
