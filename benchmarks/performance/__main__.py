"""python -m benchmarks.performance DATA --cache DIRECTORY"""

import tempfile
import time
import traceback
from pathlib import Path

import click

from benchmarks.performance import commands, live_run, python_api, track_scaling
from benchmarks.performance.context import BenchmarkContext

BENCHMARKS = {
    "tracker": python_api.benchmark_tracker,
    "scaling": track_scaling.benchmark_scaling,
    "large": commands.benchmark_large_inputs,
    "videos": commands.benchmark_video_commands,
    "batches": commands.benchmark_batch,
    "dives": commands.benchmark_dive_commands,
    "live": live_run.benchmark_live_run,
    "console": live_run.benchmark_console,
    "cache": BenchmarkContext.render_videos,
}


@click.command()
@click.argument("data", type=click.Path(path_type=Path, exists=True))
@click.option("--cache", type=Path, help="A directory for the videos, which are slow to render.")
@click.option("--only", "names", type=click.Choice(list(BENCHMARKS)), multiple=True)
@click.option("--duration-scale", default=1.0, help="Multiplies the duration of every input.")
def main(data: Path, cache: Path | None, names: tuple[str, ...], duration_scale: float) -> None:
    """DATA/peers holds NanoTrack's weights. `--only cache` fills the cache and times nothing."""
    failed_names = []
    for name in names or [name for name in BENCHMARKS if name != "cache"]:
        with tempfile.TemporaryDirectory() as scratch:
            cache_directory = (cache or Path(scratch)).absolute()
            cache_directory.mkdir(parents=True, exist_ok=True)
            start_s = time.monotonic()
            click.echo(f"\n### {BENCHMARKS[name].__doc__}\n")
            try:
                BENCHMARKS[name](
                    BenchmarkContext(data, cache_directory, Path(scratch), duration_scale)
                )
            except Exception:  # the other benchmarks still run
                traceback.print_exc()
                failed_names.append(name)
            click.echo(f"\n<!-- --only {name}: {time.monotonic() - start_s:.0f} s -->")
    if failed_names:
        raise click.ClickException(f"these benchmarks failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
