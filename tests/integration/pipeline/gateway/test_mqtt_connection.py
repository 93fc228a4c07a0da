import asyncio
import socket

import aiomqtt
from live_harness import wait_until
from mqtt_broker import PASSWORD, start_broker, start_legacy_broker_proxy

from benchmarks.common.harness import HOST, find_free_port
from finwake.pipeline.gateway import mqtt_connection
from finwake.pipeline.gateway.endpoints import parse_mqtt_url


def get_connection_error(port, password=PASSWORD):
    config = parse_mqtt_url(f"rov:{password}@{HOST}:{port}")

    async def connect_once():
        try:
            async with mqtt_connection.connect_broker(config):
                return ""
        except aiomqtt.MqttError as error:
            return mqtt_connection.format_broker_error(config, error)

    return asyncio.run(connect_once())


def test_wrong_login_is_reported_in_both_protocol_versions(tmp_path):
    with (
        start_broker(tmp_path, port := find_free_port()),
        start_legacy_broker_proxy(port) as legacy_port,
    ):
        for broker_port in (port, legacy_port):
            assert not get_connection_error(broker_port)
            assert "refuses the login" in get_connection_error(broker_port, "wrong")


def test_client_falls_back_to_3_1_1_if_the_broker_disconnects(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt_connection, "RESPONSE_TIMEOUT_S", 0.3)
    with (
        start_broker(tmp_path, port := find_free_port()),
        start_legacy_broker_proxy(port, b"") as legacy_port,
    ):
        wait_until(lambda: not get_connection_error(legacy_port), "a connection")


def test_closed_port_and_non_mqtt_port_give_different_errors(monkeypatch):
    monkeypatch.setattr(mqtt_connection, "RESPONSE_TIMEOUT_S", 0.1)
    assert "(Connection refused): start it" in get_connection_error(find_free_port())
    with socket.create_server((HOST, 0)) as silent_server:
        assert "mqtts://" in get_connection_error(silent_server.getsockname()[1])
