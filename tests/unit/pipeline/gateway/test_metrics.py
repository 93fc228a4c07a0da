import time

from frame_results import create_live_state

from finwake.pipeline.gateway.health import HealthMonitor
from finwake.pipeline.gateway.metrics import LiveMetricsCollector
from finwake.pipeline.runtime.messages import CaptureStatus
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.stages.core.config import TrackerConfig


def test_restarted_gateway_reports_no_stall_and_no_counter_reset(tmp_path):
    worker_stats = WorkerStats(["capture", "evaluation", "learner"])
    worker_stats.start_time_s -= 3600
    worker_stats.get_row("evaluation")["last_job_s"] = time.monotonic()
    state = create_live_state(tmp_path)
    monitor = HealthMonitor(state, TrackerConfig(), tmp_path, worker_stats)
    collector = LiveMetricsCollector(state, monitor, worker_stats)

    def scrape_metrics():
        families = collector.collect()
        return {sample.name: sample.value for family in families for sample in family.samples}

    assert scrape_metrics()["finwake_frame_age_seconds"] < 600
    assert not [name for name in scrape_metrics() if "frames" in name or "packets" in name]
    state.apply_message(CaptureStatus(frame_count=9000))
    assert scrape_metrics()["finwake_frames_received_total"] == 9000
