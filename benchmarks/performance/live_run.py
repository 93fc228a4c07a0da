"""Measures a live run and its console."""

import asyncio
import subprocess
import sys
import time
import timeit
from statistics import median

import aiohttp
import cv2

from benchmarks.common.live_scene import LiveTestHarness
from benchmarks.common.resources import get_cpu_time_s
from benchmarks.common.sequences import print_table
from benchmarks.performance.context import BenchmarkContext
from finwake.pipeline.gateway.preview import JPEG_QUALITY
from finwake.simulators.scene.scenarios import create_school_scene

DURATION_S = 5  # of each row's measurement
VIEWER_CASES = [(1, "raw"), (10, "raw"), (1, "enhanced")]


def benchmark_live_run(context: BenchmarkContext) -> None:
    """`live` at 720p"""
    duration_s = str(max(round(DURATION_S * context.duration_scale), 1))
    command = [sys.executable, "-m", "benchmarks.performance.live_latency"]
    for arguments in (["latency", str(context.data_directory)], ["footprint"]):
        subprocess.run([*command, *arguments, "--seconds", duration_s], check=True)
        print(flush=True)


def benchmark_console(context: BenchmarkContext) -> None:
    """The console of a 720p run, with viewers that request previews continuously"""
    scene = create_school_scene(1, 3, duration_s=1)
    duration_s = max(DURATION_S * context.duration_scale, 1)
    image, parameters = scene.render_frame(0), (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY)
    encoding_s = min(timeit.repeat(lambda: cv2.imencode(".jpg", image, parameters), number=1))
    harness, rows = LiveTestHarness(scene, context.scratch_directory), []
    with harness.start_live_run() as run:
        harness.start_camera()
        gateway = [process for process in run.children() if process.name() == "fw-gateway"]
        for viewer_count, view in VIEWER_CASES:
            start_cpu_time_s, start_s = get_cpu_time_s(gateway), time.monotonic()
            preview_count = asyncio.run(_run_viewers(harness.url, viewer_count, view, duration_s))
            elapsed_s = time.monotonic() - start_s
            core_count = (get_cpu_time_s(gateway) - start_cpu_time_s) / elapsed_s
            fps = preview_count / viewer_count / elapsed_s
            status_ms = 1000 * median(timeit.repeat(harness.get_status, number=1))
            cores = f"{core_count:.2f}", f"{fps * encoding_s:.2f}"
            rows.append([f"{viewer_count}, {view}", fps, status_ms, *cores])
    header = ["viewers", "FPS per viewer", "status, ms", "gateway cores", "JPEG encoding cores"]
    print_table(header, rows)


async def _run_viewers(url: str, viewer_count: int, view: str, duration_s: float) -> int:
    """Return the total number of previews that the viewers received."""

    async def run_viewer() -> int:
        preview_count = 0
        async with session.ws_connect(f"{url}api/view") as websocket:
            while time.monotonic() < end_s:
                await websocket.send_str(view)
                preview_count += bool(await websocket.receive_bytes())
        return preview_count

    end_s = time.monotonic() + duration_s
    async with aiohttp.ClientSession() as session:
        return sum(await asyncio.gather(*(run_viewer() for _ in range(viewer_count))))
