from contextlib import closing

import pytest
import zmq

from finwake.pipeline.runtime.message_bus import MessageBus
from finwake.pipeline.runtime.serialization import serialize
from finwake.pipeline.runtime.transport import IpcTransport, TcpTransport
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.messages import StartRun, StopRun


def test_ipc_transport_rejects_path_too_long_for_socket(tmp_path):
    with pytest.raises(FinwakeError, match="TMPDIR"):
        IpcTransport(tmp_path / ("x" * 100), ["capture"])


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_tcp_transport_accepts_only_senders_with_its_key(is_encrypted):
    with (
        closing(TcpTransport(["capture"])) as transport,
        closing(MessageBus(transport, "capture", 30, is_live=False)) as bus,
        zmq.Context() as context,
        context.socket(zmq.PUSH) as sender,
    ):
        sender.linger, monitor = 0, sender.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        if is_encrypted:
            sender.curve_publickey, sender.curve_secretkey = zmq.curve_keypair()
            sender.curve_serverkey = zmq.curve_keypair()[0]
        sender.connect(transport.get_address("capture"))
        sender.send(serialize(StopRun()))
        with monitor:
            assert monitor.poll(30_000)
        bus.send_message(StartRun())
        assert bus.receive_message() == StartRun()
        assert not bus.inbox.poll(50)
