import subprocess

from cli_runner import format_box_option, run_cli, run_cli_expecting_error
from prometheus_client.parser import text_string_to_metric_families


def test_replay_writes_its_metrics_to_a_file(tmp_path, reef, reef_video):
    arguments = (
        "track",
        reef_video,
        *format_box_option(reef.get_ground_truth(0)[0].box),
        "--metrics",
    )
    run_cli(*arguments, path := tmp_path / "node" / "finwake.prom", "--out", tmp_path / "dive")
    subprocess.run(["promtool", "check", "metrics"], input=path.read_bytes(), check=True)
    values = {
        (sample.name.removeprefix("finwake_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(path.read_text())
        for sample in family.samples
    }
    assert values["frames_tracked_total",] == len(reef)
    assert values["stage_duration_seconds_count", "prediction"] == len(reef)
    assert values["events_total", "found"] == values["fish", "seen"] == 1
    assert values["stage_cpu_seconds_total", "evaluation"] > 0
    assert "exists" in run_cli_expecting_error(*arguments, path, "--out", tmp_path / "other")
    assert ".prom" in run_cli_expecting_error(
        *arguments, reef_video, "--out", tmp_path / "other", "--overwrite"
    )
    assert not (tmp_path / "other").exists()
