"""Detects two RTP streams that are sent to one port."""

from dataclasses import dataclass

MIN_OVERLAP_S = 1.0  # less could be the late packets of a sender that has restarted
SENDER_EXPIRY_S = 2.0
MAX_SENDERS = 16


@dataclass(slots=True)
class _Sender:
    address: str
    first_time_s: float
    last_time_s: float


class SenderMonitor:
    def __init__(self) -> None:
        self._senders: dict[int, _Sender] = {}  # by SSRC

    def add_packet(self, ssrc: int, address: str, time_s: float) -> None:
        if sender := self._senders.get(ssrc):
            sender.last_time_s = time_s
        elif len(self._senders) < MAX_SENDERS:
            self._senders[ssrc] = _Sender(address, time_s, time_s)

    def get_warning(self, recorded_ssrc: int | None, now_s: float) -> str:
        """Return a message if another stream overlaps the recorded one, else an empty string."""
        self._senders = {
            ssrc: sender
            for ssrc, sender in self._senders.items()
            if now_s - sender.last_time_s < SENDER_EXPIRY_S
        }
        if recorded_ssrc is None or not (recorded := self._senders.get(recorded_ssrc)):
            return ""
        for other in self._senders.values():
            overlap_s = min(recorded.last_time_s, other.last_time_s) - max(
                recorded.first_time_s, other.first_time_s
            )
            if other is not recorded and overlap_s > MIN_OVERLAP_S:
                return (
                    f"Two cameras send to Finwake's port: {recorded.address} is recorded and"
                    f" {other.address} is not. Remove the endpoint from one of them"
                )
        return ""
