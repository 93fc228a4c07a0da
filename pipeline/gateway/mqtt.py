"""The MQTT client: publishes tracks, events and state, and receives telemetry and commands."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any

import aiomqtt
from msgspec import to_builtins
from msgspec.json import encode

from finwake.pipeline.gateway.commands import COMMAND_NAMES, execute_command, parse_json_body
from finwake.pipeline.gateway.endpoints import MqttConfig
from finwake.pipeline.gateway.health import HealthMonitor
from finwake.pipeline.gateway.mqtt_connection import connect_broker, format_broker_error
from finwake.pipeline.gateway.publisher import serialize_tracks
from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.monitoring.status import RunEvent
from finwake.pipeline.runtime.messages import LogEvent
from finwake.pipeline.telemetry.types import TELEMETRY_FIELDS
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.messages import FrameResult

RECONNECT_DELAY_S = 1.0
STATE_INTERVAL_S = 1.0
MAX_QUEUED_FRAMES = 30  # for a slow broker; the oldest are dropped
MAX_QUEUED_EVENTS = 1000  # during an outage
MAX_READING_MAGNITUDE = 1e9
_SUBSCRIBED_TOPICS = ("telemetry", *COMMAND_NAMES)


class MqttClient:
    def __init__(self, config: MqttConfig, state: LiveState, monitor: HealthMonitor) -> None:
        self._config, self._state, self._monitor = config, state, monitor
        self._results: asyncio.Queue[FrameResult] = asyncio.Queue(MAX_QUEUED_FRAMES)
        self._events: deque[RunEvent] = deque(maxlen=MAX_QUEUED_EVENTS)
        self._event_queued = asyncio.Event()
        state.frame_listeners.append(self._enqueue_result)
        state.event_listeners.append(self._enqueue_event)
        state.link_errors["broker"] = f"No MQTT broker at {config.name} yet"

    async def run(self) -> None:
        """Serve the broker until cancelled, and reconnect after each error."""
        link_errors = self._state.link_errors
        while True:
            try:
                async with connect_broker(self._config) as client, asyncio.TaskGroup() as tasks:
                    await self._subscribe_topics(client)
                    link_errors["broker"] = ""
                    tasks.create_task(self._publish_tracks(client))
                    tasks.create_task(self._publish_events_and_state(client))
                    await self._receive_messages(client, tasks)
            except* aiomqtt.MqttError as errors:
                link_errors["broker"] = format_broker_error(self._config, errors.exceptions[0])
            await asyncio.sleep(RECONNECT_DELAY_S)

    async def _subscribe_topics(self, client: aiomqtt.Client) -> None:
        """A denied subscription is only a warning, because a publish-only account is usable."""
        topics = [self._get_topic(name) for name in _SUBSCRIBED_TOPICS]
        codes: Any = await client.subscribe([(topic, 1) for topic in topics])
        denied = [topic for topic, code in zip(topics, codes, strict=False) if code.is_failure]
        if denied:
            text = f"The MQTT broker does not let this account subscribe to {', '.join(denied)}."
            self._state.send_message(LogEvent(text, "refused", "broker", "warning"))

    def _get_topic(self, name: str) -> str:
        return f"{self._config.prefix}/{name}"

    def _enqueue_result(self, result: FrameResult) -> None:
        if self._results.full():
            self._results.get_nowait()
        if not self._state.link_errors["broker"]:
            self._results.put_nowait(result)

    def _enqueue_event(self, event: RunEvent) -> None:
        self._events.append(event)
        self._event_queued.set()

    async def _publish_tracks(self, client: aiomqtt.Client) -> None:
        while True:
            payload = encode(serialize_tracks(await self._results.get()))
            await client.publish(self._get_topic("tracks"), payload)

    async def _publish_events_and_state(self, client: aiomqtt.Client) -> None:
        while True:
            self._event_queued.clear()
            while self._events:  # an event stays queued until the broker acknowledges it
                await client.publish(self._get_topic("events"), encode(self._events[0]), 1)
                self._events.popleft()
            status = {"online": True} | to_builtins(self._monitor.get_status())
            del status["events"], status["marks"]
            await client.publish(self._get_topic("state"), encode(status), 1, retain=True)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._event_queued.wait(), STATE_INTERVAL_S)

    async def _receive_messages(self, client: aiomqtt.Client, tasks: asyncio.TaskGroup) -> None:
        async for message in client.messages:
            if not message.retain:  # a retained message is outdated
                name = message.topic.value.rpartition("/")[2]
                tasks.create_task(self._handle_request(client, name, bytes(message.payload)))

    async def _handle_request(self, client: aiomqtt.Client, name: str, body: bytes) -> None:
        try:
            if name == "telemetry":
                self._state.update_telemetry(_parse_telemetry(body))
                return
            response = await execute_command(self._state, name, body)
        except FinwakeError as error:
            response = {"error": str(error)}
        await client.publish(self._get_topic("replies"), encode({"to": name} | response))


def _parse_telemetry(body: bytes) -> dict[str, float]:
    fields = parse_json_body(body, dict[str, Any], "telemetry")
    if fields.keys().isdisjoint(TELEMETRY_FIELDS):
        raise FinwakeError(f"telemetry has none of {', '.join(TELEMETRY_FIELDS)}")
    readings = {name: fields[name] for name in TELEMETRY_FIELDS if fields.get(name) is not None}
    for name, value in readings.items():
        if type(value) not in (int, float) or abs(value) > MAX_READING_MAGNITUDE:
            raise FinwakeError(f"{name} must be a number within ±{MAX_READING_MAGNITUDE:g}")
    return {name: float(value) for name, value in readings.items()}
