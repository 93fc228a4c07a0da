"""Connects to an MQTT broker with MQTT 5, or with 3.1.1 if the broker rejects that."""

import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import aiomqtt
from msgspec.json import encode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from finwake.pipeline.gateway.endpoints import MqttConfig

KEEPALIVE_S = 5  # the broker publishes the last will after 1.5 of these with no packet
RESPONSE_TIMEOUT_S = 5.0  # longer suits a slow link, and detects an unresponsive broker later
MAX_QUEUED_MESSAGES = 1000
MAX_PACKET_BYTES = 64 * 1024  # an MQTT 5 broker drops longer packets, which paho would buffer
_LOGIN_ERRORS = ("Bad user name or password", "Not authorized")
_TIMEOUT_ERROR = "Operation timed out"  # aiomqtt's text; an unreachable host gives another
# The library's log would duplicate `format_broker_error` in the terminal.
_SILENT_LOGGER = logging.Logger("mqtt", logging.CRITICAL)


@asynccontextmanager
async def connect_broker(config: MqttConfig) -> AsyncIterator[aiomqtt.Client]:
    """Yield a connected client.

    Raises:
        aiomqtt.MqttError: If neither protocol version connects.
    """
    properties = Properties(PacketTypes.CONNECT)
    properties.MaximumPacketSize = MAX_PACKET_BYTES
    async with AsyncExitStack() as stack:
        try:
            client = await stack.enter_async_context(_create_client(config, properties))
        except aiomqtt.MqttError as error:
            # An older broker must reject the version (3.1.1, section 3.1.2.2), but some disconnect.
            if _get_error_reason(error) not in ("Unsupported protocol version", _TIMEOUT_ERROR):
                raise
            client = await stack.enter_async_context(_create_client(config, None))
        yield client


def format_broker_error(config: MqttConfig, error: BaseException) -> str:
    """Return a message that gives the cause of a connection error and its remedy."""
    reason = _get_error_reason(error)
    if reason in _LOGIN_ERRORS:
        return f"The MQTT broker at {config.name} refuses the login: correct it in --mqtt"
    if reason == _TIMEOUT_ERROR:
        return (
            f"Nothing at {config.name} responds to MQTT 5 or 3.1.1: check the port in --mqtt,"
            " and use mqtts:// for TLS"
        )
    return f"No MQTT broker at {config.name} ({reason}): start it, or correct --mqtt"


def _get_error_reason(error: BaseException) -> str:
    """Return the error's text without aiomqtt's prefix, such as "[code:134] "."""
    return str(error).split("] ", 1)[-1]


def _create_client(config: MqttConfig, properties: Properties | None) -> aiomqtt.Client:
    """The client uses MQTT 5 if there are `properties`, and otherwise 3.1.1."""
    return aiomqtt.Client(
        config.host,
        config.port,
        username=config.username,
        password=config.password,
        identifier=config.client_id,
        will=aiomqtt.Will(f"{config.prefix}/state", encode({"online": False}), 1, retain=True),
        protocol=aiomqtt.ProtocolVersion.V5 if properties else aiomqtt.ProtocolVersion.V311,
        properties=properties,
        keepalive=KEEPALIVE_S,
        timeout=RESPONSE_TIMEOUT_S,
        max_queued_incoming_messages=MAX_QUEUED_MESSAGES,
        tls_context=ssl.create_default_context() if config.tls else None,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        logger=_SILENT_LOGGER,
    )
