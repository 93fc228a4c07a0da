from itertools import islice

import pytest

from finwake.simulators.vehicle import generate_telemetry, replay_tlog
from finwake.stages.core.errors import FinwakeError

START_US = 1_683_220_541_000_000


def test_replay_tlog_skips_corruption_clock_step_and_truncation(tmp_path):
    expected = [
        (time_s, [packet]) for time_s, burst in islice(generate_telemetry(), 10) for packet in burst
    ]
    records = [
        (START_US + round(1e6 * time_s) + 10**12 * (time_s > 1.5)).to_bytes(8) + packet
        for time_s, (packet,) in expected
    ]
    records[3] = records[3][:-1] + b"??"
    (tlog := tmp_path / "dive.tlog").write_bytes(b"".join(records)[:-5])
    del expected[-1], expected[3]
    times, packets = zip(*replay_tlog(tlog), strict=True)
    assert list(packets) == [burst for _, burst in expected]
    assert times == pytest.approx([time_s - 0.2 * (time_s > 1.5) for time_s, _ in expected])


@pytest.mark.parametrize("content", [b"", b"time,depth\n" * 50])
def test_replay_tlog_rejects_file_without_mavlink(tmp_path, content):
    (tlog := tmp_path / "dive.tlog").write_bytes(content)
    with pytest.raises(FinwakeError, match="not a tlog"):
        list(replay_tlog(tlog))
