"""Kills and suspends the processes of a live run."""

import csv
import os
import random
import signal
import time
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from benchmarks.common.harness import wait_until
from benchmarks.common.live_scene import LiveTestHarness
from benchmarks.common.sequences import MIN_CORRECT_IOU, print_table
from benchmarks.fault_injection.scenes import (
    FISH_COUNT,
    FaultTestScene,
    count_restarts,
    report_checks,
)
from finwake.pipeline import load_dive
from finwake.pipeline.storage.database import DiveDatabase
from finwake.stages.core.boxes import compute_iou
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.writer import KEYFRAME_INTERVAL

SETTLING_TIME_S = 1.0  # between a recovery and the next signal
MAX_RECOVERY_TIMES_S = {signal.SIGKILL: 2.0, signal.SIGSTOP: 3.0}
MIN_RETAINED_RATIO = 0.9  # of the fish that are tracked under their id after the settling time
MAX_CRASH_LOSS_S = 1.0


def _measure_recovery_s(harness: LiveTestHarness, stage: str, signal_number: int) -> float:
    def get_pid() -> int:
        status = harness.get_status()["stages"][stage]
        return status["up"] and status["pid"]

    old_pid, start_s = wait_until(get_pid, stage), time.monotonic()
    os.kill(old_pid, signal_number)
    wait_until(lambda: get_pid() not in (0, old_pid), f"the restart of {stage}")
    harness.wait_for_new_frame()
    return time.monotonic() - start_s


def _check_tracks(harness: LiveTestHarness, track_ids: list[int]) -> list[bool]:
    """Return whether each of the scene's fish is tracked under its id in `track_ids`."""
    frame = harness.latest_frame
    rows = [row for row in frame["tracks"] if row["status"] == "seen"]
    boxes = {row["track_id"]: (row["x"], row["y"], row["w"], row["h"]) for row in rows}
    return [
        track_id in boxes and compute_iou(boxes[track_id], true_box) > MIN_CORRECT_IOU
        for track_id, true_box in zip(track_ids, harness.get_true_boxes(frame), strict=True)
    ]


def _read_stored_keys(dive_directory: Path) -> set[tuple[int, int]]:
    with DiveDatabase(dive_directory, check_integrity=False) as database:
        return set(database.execute_query("SELECT frame, track_id FROM boxes"))


def _count_misaligned_frames(dive_directory: Path) -> int:
    """Count the stored frames whose time differs from that of the video frame at their index."""
    with DiveDatabase(dive_directory) as database:
        times_s: list[float] = []
        for source in database.get_metadata().sources:
            with VideoReader(Path(source.path)) as video:
                times_s += [source.start_s + frame.time_s for frame in video]
        return sum(
            index >= len(times_s) or abs(times_s[index] - time_s) > 0.002
            for index, time_s in database.execute_query("SELECT frame, time_s FROM frames")
        )


@click.command("kills")
@click.option("--kills", "kill_count", default=100)
@click.option("--seed", default=0)
@click.pass_obj
def run_kill_test(scene: FaultTestScene, kill_count: int, seed: int) -> None:
    """Suspend each stage, and then kill random ones. A track starts just before each signal."""
    harness, stored_keys, retained_flags = scene.create_school_harness(), set(), []
    recovery_times_s: dict[tuple[str, signal.Signals], list[float]] = defaultdict(list)
    drop_counts: dict[str, int] = defaultdict(int)
    with harness.start_live_run():
        harness.start_camera()
        track_ids = [harness.start_track(index) for index in range(FISH_COUNT)]
        stages = list(harness.get_status()["stages"])
        id_owners = set(enumerate(track_ids))  # pairs of a target's index and a track id
        faults = [(stage, signal.SIGSTOP) for stage in stages]
        faults += [(s, signal.SIGKILL) for s in random.Random(seed).choices(stages, k=kill_count)]
        for stage, signal_number in faults:
            stored_keys |= _read_stored_keys(harness.dive_directory)
            # Selecting the same box again can return its id, so the box is one target.
            id_owners.add((FISH_COUNT, extra_id := harness.start_track((4, 4, 24, 16))))
            previous_drop_count = harness.get_status()["video"]["dropped"]
            recovery_s = _measure_recovery_s(harness, stage, signal_number)
            recovery_times_s[stage, signal_number].append(recovery_s)
            time.sleep(SETTLING_TIME_S)
            if signal_number == signal.SIGKILL:
                drop_counts[stage] += harness.get_status()["video"]["dropped"] - previous_drop_count
            retained_flags += (flags := _check_tracks(harness, track_ids))
            harness.stop_track(extra_id)
            for index, is_retained in enumerate(flags):
                if not is_retained:  # select the fish again, so that one loss counts once
                    harness.stop_track(track_ids[index])
                    track_ids[index] = harness.start_track(index)
                    id_owners.add((index, track_ids[index]))
        unexpected_restart_count = count_restarts(harness.get_status()) - len(faults)
    rows = []
    for stage in stages:
        times_s = recovery_times_s[stage, signal.SIGKILL]
        (suspension_s,) = recovery_times_s[stage, signal.SIGSTOP]
        cells = [f"{np.percentile(times_s, q):.2f}" if times_s else "-" for q in (50, 100)]
        rows.append((stage, len(times_s), *cells, drop_counts[stage], f"{suspension_s:.2f}"))
    print_table(["stage", "kills", "median, s", "maximum, s", "frames dropped", "SIGSTOP, s"], rows)
    with (harness.dive_directory / "tracks.csv").open() as file:
        csv_keys = [(int(row["frame"]), int(row["track_id"])) for row in csv.DictReader(file)]
    keyframe_interval_s = KEYFRAME_INTERVAL / scene.fps
    report_checks(
        {
            "tracks resume 2 s after SIGKILL and 3 s after SIGSTOP (capture: plus a keyframe)": all(
                max(times_s, default=0)
                <= MAX_RECOVERY_TIMES_S[signal_number] + keyframe_interval_s * (stage == "capture")
                for (stage, signal_number), times_s in recovery_times_s.items()
            ),
            "killing the learner or recognition drops no frame": not (
                drop_counts["learner"] or drop_counts["recognition"]
            ),
            f"fish keep their ids: {sum(retained_flags)} of {len(retained_flags)}": (
                np.mean(retained_flags) >= MIN_RETAINED_RATIO
            ),
            f"none of {len(stored_keys)} stored rows is lost": (
                stored_keys and stored_keys <= set(csv_keys)
            ),
            "no row is duplicated": len(csv_keys) == len(set(csv_keys)),
            "no id is assigned to two targets": (
                len(id_owners) == len({track_id for _, track_id in id_owners})
            ),
            f"no unexpected restart: {unexpected_restart_count}": not unexpected_restart_count,
            "every stored frame has its index in the video": not _count_misaligned_frames(
                harness.dive_directory
            ),
        }
    )


@click.command("crash")
@click.pass_obj
def run_crash_test(scene: FaultTestScene) -> None:
    """Kill every process at once."""
    harness = scene.create_school_harness()
    with harness.start_live_run() as run:
        harness.start_camera()
        time.sleep(5)
        processes, crash_time_s = [run, *run.children()], harness.latest_frame["time_s"]
        for process in processes:
            process.suspend()  # so that none reacts to the exit of another
        for process in processes:
            process.kill()
    with VideoReader(harness.dive_directory / "video.mkv") as video:
        end_times_s = {"video": max(frame.time_s for frame in video)}
    end_times_s["dive"] = load_dive(harness.dive_directory).frames.time_s.max()
    losses_s = {name: max(crash_time_s - end_s, 0) for name, end_s in end_times_s.items()}
    report_checks(
        {
            f"the {name} lost {loss_s:.2f} s (limit {MAX_CRASH_LOSS_S:g} s)": (
                loss_s <= MAX_CRASH_LOSS_S
            )
            for name, loss_s in losses_s.items()
        }
    )
