"""The MAVLink connection. It accepts readings and commands only from the vehicle's host."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from pymavlink.dialects.v20 import ardupilotmega as dialect

from finwake.pipeline.gateway.endpoints import MavlinkEndpoint
from finwake.pipeline.gateway.mavlink_camera import MavlinkCamera
from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.monitoring.status import RecordingStatus
from finwake.pipeline.telemetry.mavlink import MavlinkDecoder

POLL_INTERVAL_S = 0.1
RECONNECT_DELAY_S = 1.0
LINK_TIMEOUT_S = 3.0
PEER_TIMEOUT_S = 10.0  # since a peer's last valid message
MAX_PEERS = 16
_NOT_RECORDING = RecordingStatus(False, "", None, None)


class _Peer(NamedTuple):
    parser: Any
    last_message_time_s: float


class MavlinkConnection(asyncio.DatagramProtocol):
    """Updates the telemetry and `link_errors["vehicle"]` of `state`, and serves a camera."""

    def __init__(
        self,
        endpoint: MavlinkEndpoint,
        state: LiveState,
        pilot_stream: str | None,
        get_recording_status: Callable[[], RecordingStatus] = lambda: _NOT_RECORDING,
    ) -> None:
        self._endpoint, self._state = endpoint, state
        self._decoder = MavlinkDecoder()
        is_client = not endpoint.listener
        self._camera = MavlinkCamera(
            state, get_recording_status, self._send_packet, pilot_stream, is_client
        )
        self._peers: dict[Any, _Peer] = {}  # by socket address, least recent first
        self._udp_transport: asyncio.DatagramTransport | None = None
        self._tcp_writer: asyncio.StreamWriter | None = None
        self._last_vehicle_time_s = -math.inf
        self._has_boat_host = False
        self._other_submarine_host: str | None = None

    async def run(self) -> None:
        """Serve the link until cancelled."""
        await asyncio.gather(self._poll_link(), self._connect_link())

    def datagram_received(self, data: bytes, address: Any) -> None:
        """Handle bytes from the socket address `address`, which is None for TCP."""
        if not self._is_vehicle_address(address, data):
            return
        peer = self._peers.pop(address, None) or _Peer(_create_parser(), -math.inf)
        messages = _parse_messages(peer.parser, data)
        self._peers[address] = _Peer(peer.parser, time.monotonic()) if messages else peer
        if len(self._peers) > MAX_PEERS:
            del self._peers[next(iter(self._peers))]
        for message in messages:
            self._handle_message(message)

    def _is_vehicle_address(self, address: Any, data: bytes) -> bool:
        if not self._endpoint.listener:  # a connected socket has only the peer that the user named
            return True
        host, persistent = address[0], self._state.persistent
        if host != persistent.vehicle_host or not persistent.is_vehicle_submarine:
            for message in _parse_messages(_create_parser(), data):
                if message.get_type() == "HEARTBEAT":
                    self._identify_host(host, message)
        return host == persistent.vehicle_host

    def _identify_host(self, host: str, heartbeat: Any) -> None:
        """The first submarine is the vehicle for the whole run. Until then, an autopilot is."""
        persistent, probe = self._state.persistent, MavlinkDecoder()
        sender = heartbeat.get_srcSystem(), heartbeat.get_srcComponent()
        probe.read_message("HEARTBEAT", heartbeat.to_dict(), *sender, 0)
        is_submarine = probe.vehicle_address is not None
        self._has_boat_host |= bool(probe.surface_systems)
        if persistent.is_vehicle_submarine:
            self._other_submarine_host = host if is_submarine else self._other_submarine_host
        elif is_submarine or (not persistent.vehicle_host and probe.select_autopilot(math.inf)):
            if host != persistent.vehicle_host:
                self._decoder, self._peers = MavlinkDecoder(), {}
            persistent.vehicle_host, persistent.is_vehicle_submarine = host, is_submarine
            self._state.save_checkpoint()

    def _handle_message(self, message: Any) -> None:
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if kind in MavlinkDecoder.MESSAGE_TYPES:
            now_s = time.monotonic()
            readings = self._decoder.read_message(kind, message.to_dict(), *sender, now_s)
            self._state.update_telemetry(readings)
            if readings or sender == self._decoder.vehicle_address:
                self._last_vehicle_time_s = now_s
        self._camera.handle_message(message, self._decoder.vehicle_address)

    def _send_packet(self, packet: bytes) -> None:
        if self._tcp_writer and not self._tcp_writer.transport.get_write_buffer_size():
            self._tcp_writer.write(packet)
        elif self._udp_transport and not self._endpoint.listener:
            self._udp_transport.sendto(packet)
        elif self._udp_transport:
            for address, peer in self._peers.items():
                if time.monotonic() - peer.last_message_time_s < PEER_TIMEOUT_S:
                    self._udp_transport.sendto(packet, address)

    async def _connect_link(self) -> None:
        endpoint, loop = self._endpoint, asyncio.get_running_loop()
        address = endpoint.host, endpoint.port
        options: dict[str, Any] = (
            {"sock": endpoint.listener} if endpoint.listener else {"remote_addr": address}
        )
        while not self._udp_transport:
            with suppress(OSError):
                if endpoint.is_tcp:
                    await self._read_stream(*await asyncio.open_connection(*address))
                else:
                    transport, _ = await loop.create_datagram_endpoint(lambda: self, **options)
                    self._udp_transport = transport
            await asyncio.sleep(RECONNECT_DELAY_S)

    async def _read_stream(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._tcp_writer = writer
        try:
            while data := await asyncio.wait_for(reader.read(4096), PEER_TIMEOUT_S):
                self.datagram_received(data, None)
        finally:
            self._tcp_writer = None
            self._peers.clear()
            writer.close()

    async def _poll_link(self) -> None:
        while True:
            self._state.link_errors["vehicle"] = self.get_link_error()
            self._camera.send_periodic_messages()
            await asyncio.sleep(POLL_INTERVAL_S)

    def get_link_error(self) -> str:
        """Return why no readings arrive and what to do, or "" while they do."""
        if time.monotonic() - self._last_vehicle_time_s <= LINK_TIMEOUT_S:
            return ""
        name = self._endpoint.name
        if self._other_submarine_host:
            return (
                f"No MAVLink from the vehicle at {self._state.persistent.vehicle_host}. The"
                f" submarine at {self._other_submarine_host} is ignored: if it is yours, start"
                " finwake live again"
            )
        if math.isfinite(self._last_vehicle_time_s):
            return f"No MAVLink from {name}: it has stopped, so check the tether and the power"
        if self._has_boat_host or self._decoder.surface_systems:
            return f"Only a boat sends MAVLink on {name}: check the submarine's link"
        return f"No MAVLink from {name}: {self._endpoint.troubleshooting_hint}"


def _create_parser() -> Any:
    parser = dialect.MAVLink(None)
    parser.robust_parsing = True  # a bad checksum gives a message with a negative id
    return parser


def _parse_messages(parser: Any, data: bytes) -> list[Any]:
    return [message for message in parser.parse_buffer(data) or [] if message.get_msgId() >= 0]
