"""The files in deploy/, given to the programs that will read them."""

import json
import math
import re
import resource
import shutil
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from cli_runner import FINWAKE_EXECUTABLE
from live_harness import (
    send_request,
    start_camera,
    start_first_track,
    start_live_run,
    start_process,
    wait_until,
)

from benchmarks.common.harness import HOST, find_free_port, is_port_open

DEPLOY = Path(__file__).parents[2] / "deploy"
PROMETHEUS = DEPLOY / "prometheus"
GUIDE = DEPLOY.parent / "docs" / "operations.md"


def check(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@contextmanager
def mail_server():
    """Yield an SMTP server's port, and the lines that it receives."""
    received_lines, responses = [], {"DATA": b"354 on", "QUIT": b"221 bye"}

    class Session(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 here\r\n")
            is_in_message = False
            for line in (item.decode().rstrip("\r\n") for item in self.rfile):
                received_lines.append(line)
                if not is_in_message or line == ".":
                    is_in_message = line == "DATA"
                    self.wfile.write(responses.get(line, b"250 ok") + b"\r\n")

    with socketserver.ThreadingTCPServer((HOST, 0), Session) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_address[1], received_lines
        finally:
            server.shutdown()


@contextmanager
def start_monitoring(directory, replacements):
    """Prometheus and Alertmanager as the guide starts them, with the address `replacements`."""

    def apply_replacements(text):
        return re.sub(
            "|".join(map(re.escape, replacements)), lambda matches: replacements[matches[0]], text
        )

    for path in shutil.copytree(PROMETHEUS, directory / "deploy" / "prometheus").iterdir():
        path.write_text(apply_replacements(path.read_text()))
    guide = apply_replacements(GUIDE.read_text()).replace("\\\n", "")
    first, second = re.findall(r"^(prometheus.*)", guide, re.MULTILINE)
    options = {"cwd": directory, "stderr": subprocess.DEVNULL}
    with start_process(*first.split(), **options), start_process(*second.split(), **options):
        yield


def test_promtool_accepts_configuration_and_every_alert_has_test():
    check("promtool", "check", "config", PROMETHEUS / "prometheus.yml")
    check("amtool", "check-config", PROMETHEUS / "alertmanager.yml")
    check("promtool", "test", "rules", PROMETHEUS / "alerts.test.yml")
    rules, cases = ((PROMETHEUS / name).read_text() for name in ("alerts.yml", "alerts.test.yml"))
    alerts = re.findall(r"alert: (\w+)", rules)
    assert set(alerts) == set(re.findall(r"alertname: (\w+)", cases))
    assert rules.count("action: ") == len(alerts)


def test_systemd_accepts_unit(tmp_path):
    unit = (
        (DEPLOY / "finwake.service")
        .read_text()
        .replace("/opt/finwake/bin/finwake", FINWAKE_EXECUTABLE)
    )
    (path := tmp_path / "finwake.service").write_text(unit)
    assert "finwake.service" not in check("systemd-analyze", "verify", path)


def test_blueos_labels_are_valid_json():
    dockerfile = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    labels = {key: json.loads(text) for key, text in re.findall(r"LABEL (\w+)='(.*)'", dockerfile)}
    assert labels.keys() == {"tags", "authors", "company", "links", "permissions"}
    assert labels["permissions"]["HostConfig"].keys() >= {"Binds", "NanoCpus", "Memory"}


def test_prometheus_serves_dashboard_and_alerts_on_full_disk_and_dead_camera(tmp_path):
    port = find_free_port()

    def run_query(query):
        response = send_request(f"http://{HOST}:{port}/api/v1/query?{urlencode({'query': query})}")[
            1
        ]
        return [
            item for item in response["data"]["result"] if not math.isnan(float(item["value"][1]))
        ]

    def is_firing(alert):
        return run_query(f'ALERTS{{alertname="{alert}", alertstate="firing"}}')

    panels = json.loads((DEPLOY / "grafana" / "finwake.json").read_text())["panels"]
    rules = (PROMETHEUS / "alerts.yml").read_text()
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    with start_live_run(tmp_path) as run, mail_server() as (mail_port, mail):
        replacements = {
            f"{HOST}:8090": run.url[7:-1],
            f"{HOST}:9090": f"{HOST}:{port}",
            f"{HOST}:9093": f"{HOST}:{find_free_port()}",
            "smtp.example.org:587": f"{HOST}:{mail_port}\n        require_tls: false",
        }
        with start_monitoring(tmp_path, replacements):
            with start_camera(run):
                start_first_track(run)
                check("promtool", "check", "metrics", input=run.get_metrics_text())
                wait_until(lambda: is_port_open(port), "Prometheus")
                ready = f"http://{HOST}:{port}/-/ready"
                wait_until(lambda: send_request(ready, read=lambda _: None)[0] == 200, "Prometheus")
                for query in queries + re.findall(r"finwake_\w+", rules):
                    wait_until(lambda: run_query(query), query)  # noqa: B023
                wait_until(lambda: not is_firing("FinwakeNoFrames"), "no alert")
                assert not is_firing("FinwakeNotRecording")
                resource.prlimit(run.get_pid("capture"), resource.RLIMIT_FSIZE, (1, -1))
                wait_until(lambda: run.get_metric("recording_failed"), "a full disk")
            wait_until(
                lambda: is_firing("FinwakeNoFrames") and is_firing("FinwakeNotRecording"),
                "the alerts",
            )
            subject = re.compile(r"^Subject: .FIRING.*FinwakeNotRecording")
            wait_until(lambda: any(map(subject.match, mail)), "an e-mail")
