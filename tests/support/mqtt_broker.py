"""A real mosquitto, a test client, and a proxy that imitates an MQTT 3 broker."""

import getpass
import json
import select
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from socket import create_connection

from paho.mqtt.client import CallbackAPIVersion, Client

from benchmarks.common.harness import HOST, start_mosquitto, wait_until

PASSWORD = "hunter2"


class MqttTestClient:
    """Publishes commands to the broker, and records the messages of a live run."""

    def __init__(self, port):
        self.port, self.received, self.retained = port, [], []
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.username_pw_set("rov", PASSWORD)
        self.client.on_message = self._record_message
        self.client.connect(HOST, port)
        self.client.subscribe("reef/#", 1)
        self.client.loop_start()

    def _record_message(self, _client, _data, message):
        name = message.topic.removeprefix("reef/")
        if name in ("state", "tracks", "events", "replies"):
            self.received.append((name, json.loads(message.payload)))
            self.retained += [self.received[-1]] * message.retain

    def publish_message(self, name, body, retain=False):
        payload = body if isinstance(body, bytes) else json.dumps(body)
        self.client.publish(f"reef/{name}", payload, 1, retain).wait_for_publish()

    def wait_for_messages(self, name, predicate=lambda body: True):
        return wait_until(
            lambda: [body for topic, body in self.received if topic == name and predicate(body)],
            name,
        )

    def send_request(self, name, body):
        self.received.clear()
        self.publish_message(name, body)
        return self.wait_for_messages("replies")[0]


@contextmanager
def start_broker(directory, port):
    subprocess.run(
        ["mosquitto_passwd", "-b", "-c", directory / "users", "rov", PASSWORD], check=True
    )
    config = f"listener {port} {HOST}\npassword_file {directory}/users\nuser {getpass.getuser()}\n"
    (directory / "mosquitto.conf").write_text(config)
    with start_mosquitto(port, directory / "mosquitto.conf"):
        client = MqttTestClient(port)
        try:
            yield client
        finally:
            client.client.disconnect()
            client.client.loop_stop()


@contextmanager
def start_legacy_broker_proxy(port, connack=b"\x20\x02\x00\x01", reject_subscriptions=False):
    """Yield the port of a proxy that rejects MQTT 5 with `connack`, and relays MQTT 3.1.1."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            client, connect = self.request, self.request.recv(4096)
            if b"MQTT\x04" not in connect:
                client.sendall(connack)
                return
            with create_connection((HOST, port)) as server, suppress(ConnectionError):
                server.sendall(connect)
                while data := (side := select.select([client, server], [], [])[0][0]).recv(65536):
                    if reject_subscriptions and data[0] == 0x90:  # SUBACK
                        data = data[:4] + b"\x80" * len(data[4:])
                    (server if side is client else client).sendall(data)

    with socketserver.ThreadingTCPServer((HOST, 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()
