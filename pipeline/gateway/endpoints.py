"""Parses the URLs of a live run, and opens its listening sockets."""

import re
import secrets
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from finwake.pipeline.utils.network import get_host_for_vehicle, open_listener, parse_address
from finwake.pipeline.web.endpoint import HttpEndpoint
from finwake.stages.core.errors import FinwakeError
from finwake.stages.species.classifier import TrainingSet
from finwake.stages.video.streams.base import StreamSource
from finwake.stages.video.streams.ffmpeg import FfmpegSource, connect_rtsp, connect_usb
from finwake.stages.video.streams.rtp import RtpSource

ANY_HOST = "0.0.0.0"
MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}
MAX_STREAM_URI_BYTES = 159  # VIDEO_STREAM_INFORMATION.uri, less its terminator


@dataclass(frozen=True)
class MavlinkEndpoint:
    """A listening UDP socket or, if `listener` is None, an address to connect to."""

    name: str
    troubleshooting_hint: str  # shown until the first message arrives
    host: str
    port: int
    is_tcp: bool
    listener: socket.socket | None


@dataclass(frozen=True)
class MqttConfig:
    name: str
    host: str
    port: int
    tls: bool
    prefix: str
    username: str | None
    password: str | None = field(repr=False)
    # Constant for the run, so that a new connection closes the previous one, whose last will would
    # otherwise be published after it. Every broker must accept 23 alphanumeric characters.
    client_id: str = field(default_factory=lambda: f"finwake{secrets.token_hex(8)}")


@dataclass(frozen=True)
class Endpoints:
    """The supervisor opens these sockets, so they stay open while a stage restarts."""

    console: HttpEndpoint
    mavlink: MavlinkEndpoint | None = None
    pilot_stream: str | None = None
    mqtt: MqttConfig | None = None
    publisher_socket: socket.socket | None = None
    dives_directory: Path | None = None  # whose dives the console offers for download
    species_training_set: TrainingSet | None = None
    # Returns the readings for a Unix time.
    telemetry_lookup: Callable[[float], dict[str, float]] | None = None


def open_stream_source(url: str) -> StreamSource:
    """Raises `FinwakeError` if `url` is not an RTP, RTSP or USB camera, or its port is in use."""
    if usb := re.fullmatch(r"(?:usb://)?(?:(\d+)|(/dev/.+))", url):
        if sys.platform != "linux":
            raise FinwakeError("a USB camera can be read only on Linux: stream it as RTP instead")
        device = usb[2] or f"/dev/video{usb[1]}"
        hint = "plug the camera in, and check that BlueOS is not streaming from it"
        return FfmpegSource(device, hint, partial(connect_usb, device))
    parts = _parse_url(url, "the camera", "rtp://HOST:PORT, rtsp://HOST:PORT/PATH or /dev/videoN")
    if parts.scheme in ("rtsp", "rtsps") and parts.hostname:
        hint = "in BlueOS, under Video Streams, add an RTSP stream and copy its address"
        return FfmpegSource(_redact_url(parts), hint, partial(connect_rtsp, parts.geturl()))
    if parts.scheme in ("rtp", "udp", "udp265") and parts.port is not None:
        listener = open_listener(parts.hostname or ANY_HOST, parts.port, socket.SOCK_DGRAM)
        endpoint = f"udp://{get_host_for_vehicle(listener)}:{listener.getsockname()[1]}"
        hint = (
            f"in BlueOS, under Video Streams, add the endpoint {endpoint} to the camera's stream"
            " (udp265:// for H.265)"
        )
        return RtpSource(_redact_url(parts._replace(path="")), hint, listener)
    raise FinwakeError(
        "the camera must be rtp://HOST:PORT, rtsp://HOST:PORT/PATH or /dev/videoN;"
        " for a recording, use finwake track"
    )


def open_mavlink_endpoint(url: str) -> MavlinkEndpoint | None:
    """Accepts a URL, pymavlink's `udpin:HOST:PORT` syntax, or "none", which gives None."""
    if url.lower() == "none":
        return None
    syntax = "udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or none"
    parts = _parse_url(re.sub(r"^(\w+):(?!//)", r"\1://", url), "--mavlink", syntax)
    is_server = parts.scheme in ("udp", "udpin")
    is_client = parts.scheme in ("udpout", "tcp", "tcpout") and parts.hostname
    if parts.port is None or not (is_server or is_client):
        raise FinwakeError(f"--mavlink must be {syntax}")
    host = parts.hostname or ANY_HOST
    listener = open_listener(host, parts.port, socket.SOCK_DGRAM) if is_server else None
    is_tcp = parts.scheme.startswith("tcp")
    if listener:
        endpoint = (
            f"UDP Client for {get_host_for_vehicle(listener)}, port {listener.getsockname()[1]}"
        )
    else:
        endpoint = f"{'TCP' if is_tcp else 'UDP'} Server on port {parts.port}"
    hint = f"in BlueOS, under MAVLink Endpoints, add a {endpoint}"
    return MavlinkEndpoint(_redact_url(parts), hint, host, parts.port, is_tcp, listener)


def parse_mqtt_url(url: str) -> MqttConfig:
    syntax = "mqtt://[USER:PASSWORD@]HOST[:PORT][/PREFIX]"
    parts = _parse_url(url if "://" in url else f"mqtt://{url}", "--mqtt", syntax)
    prefix = unquote(parts.path).strip("/") or "finwake"
    if parts.scheme not in MQTT_PORTS or not parts.hostname or set(prefix) & set("+#\0"):
        raise FinwakeError(f"--mqtt must be {syntax}")
    username, password = (text and unquote(text) for text in (parts.username, parts.password))
    port, tls = parts.port or MQTT_PORTS[parts.scheme], parts.scheme == "mqtts"
    return MqttConfig(_redact_url(parts), parts.hostname, port, tls, prefix, username, password)


def open_publisher_socket(address: str) -> socket.socket:
    return open_listener(*parse_address(address.removeprefix("tcp://")), socket.SOCK_STREAM)


def resolve_pilot_stream(option: str | None, camera: StreamSource) -> str | None:
    """Return the UDP port or RTSP URL to advertise to QGroundControl.

    QGroundControl replaces its saved video source with it, so there is no default.

    Raises:
        FinwakeError: If `option` cannot be advertised unchanged, or is the port of `camera`.
    """
    if option is None:
        return None
    syntax = "a UDP port, or an rtsp:// address"
    url = f"udp://:{option}" if option.isdecimal() else option
    parts = _parse_url(url, "--pilot-stream", syntax)
    if parts.scheme == "rtsp" and parts.hostname:
        if (url := _redact_url(parts)) != parts.geturl():
            raise FinwakeError(
                "--pilot-stream is broadcast over MAVLink, so it must have no login or parameters:"
                " omit it, and set the address in QGroundControl"
            )
        if len(url.encode()) > MAX_STREAM_URI_BYTES:
            raise FinwakeError(f"--pilot-stream must be at most {MAX_STREAM_URI_BYTES} bytes")
        return url
    if parts.scheme not in ("udp", "rtp") or not parts.port:
        raise FinwakeError(f"--pilot-stream must be {syntax}")
    if isinstance(camera, RtpSource) and parts.port == camera.port:
        raise FinwakeError(f"--pilot-stream must not be port {camera.port}, Finwake's input")
    return str(parts.port)


def _parse_url(url: str, parameter_name: str, syntax: str) -> SplitResult:
    """No error message quotes `url`, because it may hold a password."""
    try:
        parts = urlsplit(url)
        # After an unescaped / ? or #, the rest of a password would be parsed as a path.
        if "@" in parts.path + parts.query + parts.fragment:
            raise FinwakeError(
                f"in {parameter_name}, write / ? # @ in a password as %2F %3F %23 %40"
            )
        parts.port, (parts.hostname or "").encode("idna")
    except FinwakeError:
        raise
    except ValueError:
        raise FinwakeError(f"{parameter_name} must be {syntax}") from None
    return parts


def _redact_url(parts: SplitResult) -> str:
    """Omit the credentials, and any query or `password=` path, which some cameras use for them."""
    path = parts.path if "=" not in parts.path else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
