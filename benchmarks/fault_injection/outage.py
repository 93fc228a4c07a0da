"""Disconnects the camera, the vehicle and the MQTT broker of a live run."""

import json
import time
from collections import defaultdict
from contextlib import ExitStack

import click

from benchmarks.common.harness import HOST, find_free_port, start_mosquitto, wait_until
from benchmarks.common.sequences import print_table
from benchmarks.fault_injection.scenes import FaultTestScene, count_restarts, report_checks
from finwake.pipeline import load_dive

CAMERA_DELAY_S = 6.0


@click.command("outage")
@click.option("--seconds", "outage_s", default=30.0, help="Length of each link's outage.")
@click.pass_obj
def run_outage_test(scene: FaultTestScene, outage_s: float) -> None:
    """Disconnect the vehicle and the broker, and the camera 6 s later."""
    harness, port, recovery_times_s = scene.create_school_harness(), find_free_port(), {}

    def wait_for_link(link: str) -> None:
        start_s = time.monotonic()
        wait_until(lambda: harness.get_status()["links"][link]["up"], link)
        recovery_times_s[link] = time.monotonic() - start_s

    with ExitStack() as broker, harness.start_live_run("--mqtt", f"{HOST}:{port}"):
        broker.enter_context(start_mosquitto(port))
        harness.start_camera()
        wait_until(lambda: harness.get_status()["found"], "a track")
        wait_until(lambda: harness.get_status()["links"]["broker"]["up"], "the broker")
        time.sleep(2)
        broker.close()
        harness.disconnected_links = {"vehicle"}
        time.sleep(CAMERA_DELAY_S)
        harness.disconnected_links = {"vehicle", "video"}
        time.sleep(outage_s - CAMERA_DELAY_S)
        harness.disconnected_links, reconnection_s = {"video"}, time.monotonic()
        wait_for_link("vehicle")
        broker.enter_context(start_mosquitto(port))
        wait_for_link("broker")
        time.sleep(max(reconnection_s + CAMERA_DELAY_S - time.monotonic(), 0))
        harness.disconnected_links = set()
        wait_for_link("video")
        time.sleep(4)
        restart_count = count_restarts(harness.get_status())
    events: dict[str, list[str]] = defaultdict(list)
    for line in map(json.loads, (harness.dive_directory / "log.jsonl").read_text().splitlines()):
        if events[line["subject"]][-1:] != [line["event"]]:  # a new reason repeats the event
            events[line["subject"]].append(line["event"])
    print_table(["link", "recovery time, s"], list(recovery_times_s.items()))
    dive = load_dive(harness.dive_directory, time_bin_s=1)
    frames, counts = dive.frames, dive.over_time
    gap_index = frames.time_s.diff().idxmax() - 1  # the last frame before the outage
    start_s, end_s = frames.time_s[gap_index], frames.time_s[gap_index + 1]
    gap_bins = counts[(counts.time_from_s > start_s) & (counts.time_to_s < end_s)]
    report_checks(
        {
            "no stage is restarted": not restart_count,
            f"the frames have a gap of {end_s - start_s:.1f} s": outage_s - 1 < end_s - start_s,
            "MaxN is blank in the gap": len(gap_bins) and gap_bins.maxn.isna().all(),
            "tracking resumes": (dive.visible_boxes.frame > frames.frame[gap_index]).any(),
            "depth is blank only during the vehicle's outage": (
                frames.depth_m.iloc[[0, gap_index, -1]].isna().tolist() == [False, True, False]
            ),
            "the log has each link's outage and recovery": all(
                events[link][-3:] == ["up", "down", "up"] for link in recovery_times_s
            ),
        }
    )
