"""Each test prints its table, and exits with status 1 if a check fails.

python -m benchmarks.fault_injection kills     # about 3 minutes
python -m benchmarks.fault_injection crash     # about 15 seconds
python -m benchmarks.fault_injection outage    # about 1 minute
python -m benchmarks.fault_injection soak      # 30 minutes
"""

import tempfile
from pathlib import Path

import click

from benchmarks.fault_injection.outage import run_outage_test
from benchmarks.fault_injection.process_failures import run_crash_test, run_kill_test
from benchmarks.fault_injection.scenes import FaultTestScene
from benchmarks.fault_injection.soak import run_soak_test


@click.group(commands=[run_kill_test, run_crash_test, run_outage_test, run_soak_test])
@click.option("--height", "height_px", default=720)
@click.option("--rate", "fps", default=30)
@click.pass_context
def main(context: click.Context, height_px: int, fps: int) -> None:
    directory = context.with_resource(tempfile.TemporaryDirectory())
    context.obj = FaultTestScene((height_px * 16 // 9, height_px), fps, Path(directory))


if __name__ == "__main__":
    main()
