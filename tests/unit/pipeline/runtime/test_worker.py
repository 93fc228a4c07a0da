from itertools import count, takewhile

from live_harness import wait_until

from finwake.pipeline.runtime.message_bus import MessageBus
from finwake.pipeline.runtime.messages import TelemetryUpdate
from finwake.pipeline.runtime.transport import IpcTransport
from finwake.pipeline.runtime.wakeup import WakeupEvent, WakeupPipe
from finwake.pipeline.runtime.worker import _iter_messages


def test_worker_drains_inbox_during_continuous_wakeups(tmp_path):
    bus = MessageBus(IpcTransport(tmp_path, ["capture"]), "capture", 1, is_live=True)
    wakeup_pipe, numbers = WakeupPipe(), count()
    messages, sent, received = _iter_messages(bus, wakeup_pipe), [], []

    def has_caught_up():
        """Send five updates per wakeup. The last five may still be in transit."""
        for _ in range(5):
            sent.append(TelemetryUpdate({}, next(numbers)))
            bus.send_message(sent[-1])
        wakeup_pipe.notify_reader()
        received.extend(takewhile(lambda message: message != WakeupEvent(), messages))
        return len(received) >= max(len(sent) - 5, 10)

    wait_until(has_caught_up, "the inbox to be emptied")
    bus.close()
