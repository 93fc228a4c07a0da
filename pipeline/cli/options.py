"""The options and parameter types that commands share."""

import difflib
import math
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from finwake.pipeline.utils.time_format import parse_clock_time, parse_signed_clock_time
from finwake.stages.core.filesystem import read_limited_bytes
from finwake.stages.tracking.single_object.registry import TRACKERS

if TYPE_CHECKING:
    from finwake.stages.workers.commands import ScheduledCommand


MAX_CONFIG_BYTES = 1_000_000
type CommandFunction = Callable[..., Any]
PATH_TYPE = click.Path(path_type=Path, readable=False)
metrics_option = click.option(
    "--metrics", type=PATH_TYPE, metavar="FILE.prom", help="Keep Prometheus metrics in this file."
)


def output_options(
    help_text: str, **option_settings: Any
) -> Callable[[CommandFunction], CommandFunction]:
    """Add `--out`, `--overwrite` and `--config`."""

    def decorate(command: CommandFunction) -> CommandFunction:
        command = click.option(
            "--config",
            type=click.Path(path_type=Path, exists=True, dir_okay=False),
            is_eager=True,
            expose_value=False,
            callback=_read_config,
            help="A TOML file of these options. Flags override it.",
        )(command)
        command = click.option(
            "--overwrite/--no-overwrite", default=False, help="Replace what is at --out."
        )(command)
        return click.option("--out", type=PATH_TYPE, help=help_text, **option_settings)(command)

    return decorate


def method_options(command: CommandFunction) -> CommandFunction:
    """Add `--method` and `--seed`."""
    command = click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        default=0,
        help="The same input and seed give the same tracks.",
    )(command)
    return click.option(
        "--method",
        type=click.Choice(list(TRACKERS), case_sensitive=False),
        default="ensemble",
        help="The single-object tracker.",
    )(command)


def _get_config_options(command: click.Command) -> dict[str, click.Option]:
    """Return a command's options by config key, which is the flag's name."""
    options = [option for option in command.params if isinstance(option, click.Option)]
    return {option.opts[0].removeprefix("--"): option for option in options if option.expose_value}


def _read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    content = read_limited_bytes(path, MAX_CONFIG_BYTES)
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"{path} is not TOML in UTF-8: {error}") from error
    command_options = _get_config_options(context.command)
    # One file can serve several commands, so another command's key is not an unknown one.
    commands = getattr(context.find_root().command, "commands", {}).values()
    known_keys = {key for command in commands for key in _get_config_options(command)} | set(
        command_options
    )
    context.default_map = {}
    for raw_key, value in table.items():
        key = raw_key.lower().replace("_", "-")
        if key not in known_keys:
            hints = [
                f"; did you mean {match}?"
                for match in difflib.get_close_matches(key, known_keys, 1)
            ]
            raise click.UsageError(f"{path} has an unknown key, {raw_key}{''.join(hints)}")
        if option := command_options.get(key):
            values = value if isinstance(value, list) else [value]
            if isinstance(value, dict) or (len(values) != 1 and not option.multiple):
                raise click.UsageError(f"{raw_key} in {path} takes a single value")
            # As text, a value gets the same validation as its flag.
            texts = [str(item) for item in values]
            context.default_map[str(option.name)] = texts if option.multiple else texts[0]


# Coordinates, frame index, and time in seconds.
type TimedCoordinates = tuple[tuple[float, ...], int, float | None]


class TimedCoordinatesParam(click.ParamType):
    """Parses comma-separated coordinates, optionally followed by `@FRAME` or `@MM:SS.s`."""

    def __init__(self, layout: str) -> None:
        self.name, self._layout = f"{layout}[@FRAME]", layout

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> TimedCoordinates:
        coordinate_text, separator, time_text = (part.strip() for part in value.partition("@"))
        try:
            numbers = tuple(float(part) for part in coordinate_text.strip("()[]").split(","))
        except ValueError:
            numbers = ()
        if len(numbers) != self._layout.count(",") + 1 or not all(map(math.isfinite, numbers)):
            self.fail(f"{value!r} is not {self._layout} in pixels", param, ctx)
        if not separator or (time_text.isdecimal() and len(time_text) < 16):
            return numbers, int(time_text or 0), None
        if (time_s := parse_clock_time(time_text)) is None:
            self.fail(f"after @ comes a frame number or MM:SS.s, not {time_text!r}", param, ctx)
        return numbers, 0, time_s


def discovery_options(command: CommandFunction) -> CommandFunction:
    """Add `--discover`, which is None unless chosen, `--sensitivity` and `--model`."""
    command = click.option(
        "--model",
        type=PATH_TYPE,
        metavar="FILE.onnx",
        help="Your own YOLO detector, in place of the built-in one.",
    )(command)
    command = click.option(
        "--sensitivity",
        type=click.FloatRange(0, 1),
        default=0.5,
        help="Higher detects more fish, with more false positives.",
    )(command)
    return click.option(
        "--discover/--no-discover",
        default=None,
        help="Detect fish automatically.  [default: on, unless fish are given]",
    )(command)


def prompt_options(command: CommandFunction) -> CommandFunction:
    """Add `--box`, `--point` and `--detections`, for `build_scheduled_commands`."""
    command = click.option(
        "--detections", type=PATH_TYPE, help="Boxes in any format that finwake import reads."
    )(command)
    command = click.option(
        "--point",
        "points",
        type=TimedCoordinatesParam("X,Y"),
        multiple=True,
        help="As --box, from any point on the fish.",
    )(command)
    return click.option(
        "--box",
        "boxes",
        type=TimedCoordinatesParam("X,Y,W,H"),
        multiple=True,
        help="A fish to track, from frame 0 or from @FRAME or @MM:SS.s. Repeat for more fish.",
    )(command)


def build_scheduled_commands(
    boxes: Sequence[TimedCoordinates], points: Sequence[TimedCoordinates], detections: Path | None
) -> list[ScheduledCommand]:
    from finwake.pipeline.formats.importers.detections import read_detections
    from finwake.stages.core.types import PointPromptCommand, StartTrackCommand
    from finwake.stages.workers.commands import ScheduledCommand

    commands = [
        ScheduledCommand(StartTrackCommand((x, y, w, h)), frame, time_s)
        for (x, y, w, h), frame, time_s in boxes
    ]
    commands += [
        ScheduledCommand(PointPromptCommand(x, y), frame, time_s)
        for (x, y), frame, time_s in points
    ]
    return commands + (read_detections(detections) if detections else [])


class SecondsParam(click.ParamType):
    name = "SECONDS"

    def __init__(self, minimum: float = 0) -> None:
        self._minimum = minimum

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip()
        try:
            seconds = float(text) if (clock := parse_signed_clock_time(text)) is None else clock
        except ValueError:
            seconds = math.nan
        if not self._minimum <= seconds < 1e10:
            self.fail(f"{value!r} is not a time in seconds or MM:SS.s", param, ctx)
        return seconds


def interval_options(command: CommandFunction) -> CommandFunction:
    """Add `--from` and `--to`."""
    for flag, excluded_part in (("to", "the ascent"), ("from", "the deck and the descent")):
        command = click.option(
            f"--{flag}",
            f"{flag}_s",
            type=SecondsParam(),
            help=f"Count {flag} this time of the video (or MM:SS), to leave out {excluded_part}.",
        )(command)
    return command


frame_rate_option = click.option(
    "--frame-rate",
    metavar="FPS",
    help="The true frame rate, for images or for a video whose own times are wrong.",
)


def log_options(command: CommandFunction) -> CommandFunction:
    options = [
        click.option(
            "--telemetry",
            type=PATH_TYPE,
            multiple=True,
            help="A log or a directory of logs. Repeat for more.  [default: beside the video]",
        ),
        click.option("--start-time", metavar="ISO", help="When the video's first frame was taken."),
        click.option(
            "--offset",
            type=SecondsParam(minimum=-1e10),
            help="Log time = video time + this offset.",
        ),
        click.option("--timezone", help="Of times that name none: Europe/Oslo, -07:00 or UTC."),
        click.option("--log-timezone", help="Of the logs' times only.  [default: --timezone]"),
        click.option("--units", help="Of columns that name none: metric, imperial, or as in m,F."),
        click.option(
            "--date-order",
            type=click.Choice(["dmy", "mdy"], case_sensitive=False),
            help="Of dates such as 10/6/2022.",
        ),
        click.option("--site", help="Where the recording was made, for the tables."),
        click.option(
            "--recordings",
            "sheet",
            type=PATH_TYPE,
            help="A CSV with one row per recording: recording,offset,site,from,to.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command
