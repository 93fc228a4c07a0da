"""Processes, ports, requests and polling on loopback, for the benchmarks and the tests."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import zmq

from finwake.simulators.network import DatagramBurst, send_bursts

FINWAKE_EXECUTABLE = str(Path(sys.executable).with_name("finwake"))
HOST = "127.0.0.1"
TIMEOUT_S = 90
POLL_INTERVAL_S = 0.03


def find_free_port(socket_type: socket.SocketKind = socket.SOCK_STREAM) -> int:
    with socket.socket(type=socket_type) as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def is_port_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def wait_until[T](condition: Callable[[], T | None], description: str = "a condition") -> T:
    """Return the first true result of `condition`, or raise TimeoutError after `TIMEOUT_S`."""
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"timed out after {TIMEOUT_S} s waiting for {description}")
        time.sleep(POLL_INTERVAL_S)
    return value


def send_request(
    url: str, body: object = None, read: Callable[[Any], Any] = json.load, **headers: str
) -> tuple[int, Any]:
    """GET `url`, or POST `body` as bytes or JSON. Return the status code and the decoded body."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, data, headers), timeout=TIMEOUT_S)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, read(response)


@contextmanager
def start_process(*arguments: object, **options: Any) -> Iterator[subprocess.Popen]:
    """Run a program until the block ends. `options` are those of `subprocess.Popen`."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL} | options
    with subprocess.Popen(list(map(str, arguments)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def start_mosquitto(port: int, config_path: Path | None = None) -> Iterator[None]:
    """Run an MQTT broker. Without `config_path`, it accepts any client on loopback."""
    arguments = ("-c", config_path) if config_path else ("-p", port)
    environment = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
    with start_process("mosquitto", *arguments, stderr=subprocess.DEVNULL, env=environment):
        wait_until(lambda: is_port_open(port), "mosquitto")
        yield


@contextmanager
def start_consumer(items: Iterable[object]) -> Iterator[None]:
    """Iterate over `items` in a thread until the block ends."""
    stop_event = threading.Event()
    thread = threading.Thread(target=lambda: any(stop_event.is_set() for _ in items))
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def start_sender(bursts: Iterable[DatagramBurst], port: int) -> AbstractContextManager[None]:
    """Return a context manager that sends `bursts` to a UDP port in real time."""
    return start_consumer(send_bursts(bursts, HOST, port))


def iter_feed_messages(address: str, timeout_ms: int) -> Iterator[dict[str, Any] | None]:
    """Subscribe to a run's `--feed`. Yield each message, or None after `timeout_ms` without one."""
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.subscribe(b"")
        subscriber.connect(address)
        while True:
            yield msgspec.msgpack.decode(subscriber.recv()) if subscriber.poll(timeout_ms) else None
