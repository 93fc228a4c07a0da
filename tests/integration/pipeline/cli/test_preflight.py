import socket
import subprocess
from types import SimpleNamespace

import pytest
from cli_runner import FINWAKE_EXECUTABLE
from live_harness import (
    TIMEOUT_S,
    start_camera,
    start_process,
    start_sender,
    wait_until,
)

from benchmarks.common.harness import HOST, find_free_port, is_port_open
from finwake.pipeline.cli.preflight import PreflightChecks
from finwake.simulators.vehicle import generate_telemetry
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError


def run_doctor(directory, camera_port, mavlink_port, *arguments):
    links = f"rtp://{HOST}:{camera_port}", "--mavlink", f"udpin:{HOST}:{mavlink_port}"
    command = map(str, [FINWAKE_EXECUTABLE, "doctor", *links, "--no-discover", *arguments])
    result = subprocess.run(
        list(command), capture_output=True, text=True, cwd=directory, timeout=240
    )
    assert "Traceback" not in result.stderr
    lines = [line.split(maxsplit=2) for line in result.stdout.splitlines()]
    assert result.returncode == any(status == "FAIL" for status, *_ in lines)
    return {name: f"{status} {message}" for status, name, message in lines}


def test_working_links_pass_and_nothing_is_recorded(tmp_path):
    video, mavlink, broker = (
        find_free_port(socket.SOCK_DGRAM),
        find_free_port(socket.SOCK_DGRAM),
        find_free_port(),
    )
    with (
        start_process("mosquitto", "-p", broker, stderr=subprocess.DEVNULL),
        start_camera(SimpleNamespace(camera_port=video)),
        start_sender(generate_telemetry(), mavlink),
    ):
        wait_until(lambda: is_port_open(broker), "mosquitto")
        options = "--http", f"{HOST}:0", "--mqtt", f"{HOST}:{broker}", "--duration", TIMEOUT_S
        results = run_doctor(tmp_path, video, mavlink, *options)
    assert results["camera"].startswith("ok 320×180, 15 FPS")
    assert all(results[name].startswith("ok") for name in ("ports", "vehicle", "broker", "disk"))
    assert "3 fish" in results["speed"]
    assert not list(tmp_path.iterdir())


def test_each_failure_includes_a_hint(tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server((HOST, 0)) as listener:
        http, broker = (
            f"{HOST}:{listener.getsockname()[1]}",
            f"rov:hunter2@{HOST}:{find_free_port()}",
        )
        options = "--http", http, "--mqtt", broker, "--out", "file/dive", "--current", "absent.csv"
        results = run_doctor(tmp_path, 0, 0, *options, "--duration", 0.2)
    hints = {
        "ports": "choose another with --http",
        "camera": "under Video Streams",
        "vehicle": "under MAVLink Endpoints",
        "broker": "start it",
        "current": "give a table",
        "disk": "choose another directory",
    }
    for name, hint in hints.items():
        assert results[name].startswith("FAIL")
        assert hint in results[name]
    assert "hunter2" not in str(results)


def test_excessive_camera_rate_fails_disk_and_speed_checks(tmp_path):
    preflight = PreflightChecks(1)
    preflight._size, preflight._rate_hz, preflight._bytes_per_s = (320, 180), 1e6, 1e15
    with pytest.raises(FinwakeError, match="move earlier dives"):
        preflight.check_disk(tmp_path, False, tmp_path)
    with pytest.raises(FinwakeError, match="close other programs"):
        preflight.check_speed(TrackerConfig())
