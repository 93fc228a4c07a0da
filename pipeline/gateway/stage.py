"""The gateway stage. It publishes tracks at once, and serves slower clients from an event loop."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from aiohttp.http import HttpProcessingError

from finwake.pipeline.gateway.console import create_console_app
from finwake.pipeline.gateway.dive_routes import add_dive_routes
from finwake.pipeline.gateway.endpoints import Endpoints
from finwake.pipeline.gateway.health import HealthMonitor
from finwake.pipeline.gateway.mavlink import MavlinkConnection
from finwake.pipeline.gateway.metrics import LiveMetricsCollector
from finwake.pipeline.gateway.monitoring_routes import add_monitoring_routes
from finwake.pipeline.gateway.mqtt import MqttClient
from finwake.pipeline.gateway.publisher import TrackPublisher
from finwake.pipeline.gateway.species import predict_live_species
from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.runtime.checkpoint import CheckpointFile
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.pipeline.runtime.wakeup import WakeupPipe
from finwake.pipeline.web.server import serve_app
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import FrameResult, Message
from finwake.stages.workers.base import FrameBuffer

CURRENT_LOOKUP_INTERVAL_S = 1.0
NO_CURRENT_ERROR = "No current: the table in --current has no reading for the present UTC time"
MAX_QUEUED_MESSAGES = 8  # fewer detects a hung loop sooner, and can delay the ZeroMQ feed


class GatewayStage:
    def __init__(
        self,
        config: TrackerConfig,
        frame_buffer: FrameBuffer,
        endpoints: Endpoints,
        dive_directory: Path,
        run_directory: Path,
        worker_stats: WorkerStats,
    ) -> None:
        self.wakeup_pipe = WakeupPipe()
        self._frame_buffer, self._endpoints = frame_buffer, endpoints
        self._dive_directory = dive_directory
        self._incoming: asyncio.Queue[Message] = asyncio.Queue()
        self._queue_slots = threading.Semaphore(MAX_QUEUED_MESSAGES)
        self._outgoing: deque[Message] = deque()
        publisher_socket = endpoints.publisher_socket
        self._publisher = TrackPublisher(publisher_socket) if publisher_socket else None
        self._state = LiveState(self._send_message, CheckpointFile(run_directory, "gateway"))
        self._monitor = HealthMonitor(self._state, config, dive_directory, worker_stats)
        self._collector = LiveMetricsCollector(self._state, self._monitor, worker_stats)
        self._loop = asyncio.SelectorEventLoop()  # the Windows default lacks `add_reader`
        self.wakeup_pipe.start_thread(lambda: self._loop.run_until_complete(self._serve_clients()))

    def handle_message(self, message: Message) -> Iterator[Message]:
        if self._publisher and isinstance(message, FrameResult):
            self._publisher.publish_tracks(message)
        # Blocking here stops the stage's heartbeat, so the watchdog detects a hung loop.
        self._queue_slots.acquire()
        self._loop.call_soon_threadsafe(self._incoming.put_nowait, message)
        while self._outgoing:
            yield self._outgoing.popleft()

    def _send_message(self, message: Message) -> None:
        self._outgoing.append(message)
        self.wakeup_pipe.notify_reader()

    async def _serve_clients(self) -> None:
        endpoints, state, monitor = self._endpoints, self._state, self._monitor
        coroutines = [self._apply_messages(), monitor.run_checks()]
        if endpoints.mavlink:
            connection = MavlinkConnection(
                endpoints.mavlink, state, endpoints.pilot_stream, monitor.get_recording_status
            )
            coroutines.append(connection.run())
        if endpoints.mqtt:
            coroutines.append(MqttClient(endpoints.mqtt, state, monitor).run())
        if training_set := endpoints.species_training_set:
            coroutines.append(predict_live_species(training_set, state, self._frame_buffer))
        if endpoints.telemetry_lookup:
            coroutines.append(self._poll_water_current(endpoints.telemetry_lookup))
        app = create_console_app(endpoints.console, state, monitor, self._frame_buffer)
        add_monitoring_routes(app, monitor, self._collector)
        is_remote = not endpoints.console.is_loopback_only
        add_dive_routes(app, self._dive_directory, endpoints.dives_directory, is_remote)
        logging.getLogger("aiohttp.server").addFilter(_is_server_error)
        async with serve_app(app, endpoints.console):
            await asyncio.gather(*coroutines)

    async def _apply_messages(self) -> None:
        while True:
            self._state.apply_message(await self._incoming.get())
            self._queue_slots.release()

    async def _poll_water_current(self, get_readings: Callable[[float], dict[str, float]]) -> None:
        while True:
            self._state.update_telemetry(readings := get_readings(time.time()))
            self._state.link_errors["current"] = "" if readings else NO_CURRENT_ERROR
            await asyncio.sleep(CURRENT_LOOKUP_INTERVAL_S)


def _is_server_error(record: logging.LogRecord) -> bool:
    """A malformed request gets status 400. Its traceback would quote it, including the token."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | ConnectionError)
