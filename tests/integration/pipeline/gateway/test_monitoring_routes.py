import re
from pathlib import Path

from cli_runner import run_cli, run_cli_expecting_error
from live_harness import send_request, start_camera, start_first_track, start_live_run, wait_until

from benchmarks.common.harness import HOST, find_free_port

OPERATIONS_GUIDE = Path(__file__).parents[4] / "docs" / "operations.md"


def test_health_readiness_metrics_and_status_agree(tmp_path):
    with start_live_run(tmp_path) as run:
        wait_until(lambda: send_request(f"{run.url}healthz") == (200, {"problems": []}), "health")
        assert send_request(f"{run.url}readyz")[0] == 503
        idle_result = run_cli("status", run.url, expected_status=1)
        assert "no frames are being tracked" in idle_result.stderr
        assert "Video Streams" in idle_result.stdout
        assert "Fish: unknown now" in idle_result.stdout
        with start_camera(run):
            start_first_track(run)
            wait_until(lambda: send_request(f"{run.url}readyz")[0] == 200, "readiness")
            wait_until(lambda: run.get_metric("fish", state="seen") == 1, "the fish")
            output = run_cli("status", run.token_url).stdout
        assert "1 so far" in output
        assert re.search(rf"recorder +up +{run.get_pid('recorder')} +0 ", output)
        wait_until(lambda: not run.get_status()["links"]["video"]["up"], "the outage")
        tracked_count = run.get_metric("frames_tracked_total")
        dropped_count = run.get_metric("frames_dropped_total", reason="behind")
        assert (
            tracked_count + dropped_count
            == run.get_metric("frames_received_total")
            == run.get_frame_count()
        )
        assert tracked_count == run.get_metric("stage_duration_seconds_count", stage="evaluation")
        assert run.get_metric("events_total", event="found") == 1
        metric_names = set(re.findall(r"# TYPE finwake_(\w+)", run.get_metrics_text()))
    assert metric_names == set(
        re.findall(r"^\| `finwake_(\w+)`", OPERATIONS_GUIDE.read_text(), re.MULTILINE)
    )


def test_only_health_and_registration_are_public_and_not_to_browsers(tmp_path):
    with start_live_run(tmp_path) as run:
        for path in ("metrics", "readyz"):
            assert send_request(run.url + path, Host="other.example")[0] == 403
        for path in ("healthz", "register_service"):
            assert send_request(run.url + path, Host="other.example")[0] != 403
            assert send_request(run.url + path, Origin="http://other.example")[0] == 403
        assert send_request(f"{run.url}register_service")[1]["name"] == "Finwake"


def test_status_without_a_run_fails_and_omits_the_token():
    line = run_cli_expecting_error("status", f"http://{HOST}:{find_free_port()}/?token=hunter2")
    assert "no live run" in line
    assert "hunter2" not in line
