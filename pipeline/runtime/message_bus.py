"""The ZeroMQ sockets of one process: its inbox, and a PUSH socket for each receiver."""

from contextlib import suppress
from typing import Union

import zmq

from finwake.pipeline.runtime.serialization import get_decoder, serialize
from finwake.pipeline.runtime.topology import CONFLATED_MESSAGES, LIVE_ROUTES, ROUTES
from finwake.pipeline.runtime.transport import Transport
from finwake.stages.core.messages import Message

RECONNECT_INTERVAL_MS = 10

decode_message = get_decoder(Union[tuple(LIVE_ROUTES)], False).decode  # noqa: UP007


class MessageBus:
    def __init__(self, transport: Transport, name: str, timeout_s: float, is_live: bool) -> None:
        self._transport, self._is_live = transport, is_live
        self._routes = LIVE_ROUTES if is_live else ROUTES
        self._context = zmq.Context()
        self._context.linger = 0
        self._push_sockets: dict[str, zmq.Socket[bytes]] = {}
        self.inbox = self._context.socket(zmq.PULL)
        self.inbox.rcvtimeo = round(1000 * timeout_s)
        transport.bind_inbox(self.inbox, name)

    def send_message(self, message: Message) -> None:
        """Send to every receiver. A live run never blocks: a full queue drops the message."""
        data = serialize(message)
        for receiver in self._routes[type(message)]:
            if receiver not in self._push_sockets:
                push_socket = self._push_sockets[receiver] = self._context.socket(zmq.PUSH)
                push_socket.reconnect_ivl = RECONNECT_INTERVAL_MS
                self._transport.connect_socket(push_socket, receiver)
            with suppress(zmq.Again):
                self._push_sockets[receiver].send(data, zmq.NOBLOCK if self._is_live else 0)

    def receive_message(self) -> Message | None:
        """Return the next message, or None after `timeout_s`."""
        try:
            return decode_message(self.inbox.recv())
        except zmq.Again:
            return None

    def receive_conflated(self) -> list[Message | None]:
        """Receive messages. A live run retains only the newest of each conflated type."""
        messages = [self.receive_message()]
        while self._is_live and isinstance(messages[-1], CONFLATED_MESSAGES) and self.inbox.poll(0):
            newer = self.receive_message()
            if isinstance(newer, CONFLATED_MESSAGES):
                messages = [message for message in messages if type(message) is not type(newer)]
            messages.append(newer)
        return messages

    def close(self) -> None:
        self._context.destroy()
