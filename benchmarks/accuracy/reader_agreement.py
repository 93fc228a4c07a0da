"""Checks the sample logs against pymavlink's own reader, and an export against `movement`.

python -m benchmarks.accuracy.reader_agreement LOG_DIRECTORY --movement PYTHON

`movement` installs a second OpenCV, so PYTHON must belong to a separate environment.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import click
import numpy as np
from pymavlink import mavutil

from benchmarks.common.harness import FINWAKE_EXECUTABLE
from finwake.pipeline import load_dive
from finwake.pipeline.telemetry.reader import TelemetryLog
from finwake.pipeline.telemetry.types import LogParseOptions
from finwake.simulators.scene.scenarios import create_reef_scene
from finwake.stages.video.writer import write_video

UNITS = {"2022-08-15 09-46-44 vehicle1.csv": "ft,F", "2022_10_06_T1.csv": "m,F"}
MOVEMENT_SCRIPT = """
import json, sys
from movement.io.load_bboxes import from_via_tracks_file
boxes = from_via_tracks_file(sys.argv[1], use_frame_numbers_from_file=True)
table = boxes[["position", "shape"]].to_dataframe().unstack("space").dropna()
print(json.dumps([[int(t), int(fish[3:]), *row] for (t, fish), *row in table.itertuples()]))
"""


def check_log(path: Path) -> None:
    log = TelemetryLog(path, LogParseOptions(units=UNITS.get(path.name)))
    print(f"{path.name}: {log.clock} clock, {log.end_time_s - log.start_time_s:.0f} s")
    for name, series in log.series.items():
        print(f"  {name}: {series.values.min():.3f} to {series.values.max():.3f}")
    if path.suffix == ".tlog" and "depth_m" in log.series:
        reader, actual = mavutil.mavlogfile(str(path)), log.series["depth_m"]
        messages = iter(lambda: reader.recv_match(type="GLOBAL_POSITION_INT"), None)
        expected = {
            (round(message._timestamp, 6), -message.relative_alt / 1000) for message in messages
        }
        matches = expected & {
            (round(t, 6), d) for t, d in np.c_[actual.times_s, actual.values].tolist()
        }
        print(
            f"  depths: {len(actual.values)} read, {len(expected)} expected, {len(matches)} equal"
        )


def check_export(python: Path, directory: Path) -> None:
    scene, video, dive = create_reef_scene(duration_s=1), directory / "a.mp4", directory / "dive"
    write_video(video, scene, scene.fps)
    boxes = [
        f"--box={','.join(map(str, scene.get_ground_truth(index)[index].box))}@{index}"
        for index in (1, 3)
    ]
    for command in (["track", video, *boxes, "--out", dive], ["export", dive, "--format", "via"]):
        subprocess.run([FINWAKE_EXECUTABLE, *command], check=True, capture_output=True)
    output = subprocess.check_output([python, "-c", MOVEMENT_SCRIPT, dive / "export/via.csv"])
    expected = np.array(sorted(json.loads(output.splitlines()[-1])))
    rows = load_dive(dive).tracks.query("status == 'seen'")
    actual = np.c_[
        rows.frame, rows.track_id, rows.x + rows.w / 2, rows.y + rows.h / 2, rows.w, rows.h
    ]
    difference = np.abs(actual - expected).max()
    print(f"movement read {len(expected)} boxes; largest difference {difference:g}")


@click.command()
@click.argument("logs", type=Path)
@click.option("--movement", type=Path)
def main(logs: Path, movement: Path | None) -> None:
    for path in sorted(logs.iterdir()):
        check_log(path)
    if movement:
        with tempfile.TemporaryDirectory() as directory:
            check_export(movement, Path(directory))


if __name__ == "__main__":
    main()
