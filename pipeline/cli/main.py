"""The entry point. Commands import their dependencies lazily, so that `--help` is fast."""

import atexit
import gc
import os
import pkgutil
import sys

import click

from finwake.pipeline.cli import commands
from finwake.stages.core.errors import FinwakeError

INTERRUPTED_EXIT_STATUS = 130
COMMANDS = [
    pkgutil.resolve_name(f"{commands.__name__}.{module.name}:{module.name}")
    for module in pkgutil.iter_modules(commands.__path__)
]


@click.group(commands=COMMANDS, context_settings={"show_default": True})
@click.version_option(package_name="finwake")
def cli() -> None:
    """Track fish in ROV video."""


def main() -> None:
    # Stages are processes, so BLAS thread pools would oversubscribe the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # the final garbage collection takes up to 0.3 s
    try:
        cli.main(prog_name="finwake", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as request:
        click.echo(request.format_message())
    except click.ClickException as error:
        _exit_with_error(error.format_message(), error.exit_code)
    except click.Abort:
        sys.exit(INTERRUPTED_EXIT_STATUS)
    except FinwakeError as error:
        _exit_with_error(str(error), 1)
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)


def _exit_with_error(reason: str, status: int) -> None:
    click.echo(f"finwake: {reason}", err=True)
    sys.exit(status)
