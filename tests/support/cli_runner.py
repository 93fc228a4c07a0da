"""Runs the installed `finwake` command in a subprocess."""

import csv
import subprocess
import sys
from pathlib import Path

FINWAKE_EXECUTABLE = str(Path(sys.executable).with_name("finwake"))


def _run_process(arguments, options):
    command = [FINWAKE_EXECUTABLE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def run_cli(*arguments, expected_status=0, **options):
    result = _run_process(arguments, options)
    assert result.returncode == expected_status, result.stderr
    return result


def run_cli_expecting_error(*arguments, **options):
    """Return the single line of stderr with which the command rejects its input."""
    result = _run_process(arguments, options)
    assert result.returncode in (1, 2), result.stderr
    (line,) = result.stderr.splitlines()
    return line


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def format_box_option(box, frame=None):
    return ["--box", ",".join(map(str, box)) + (f"@{frame}" if frame is not None else "")]
