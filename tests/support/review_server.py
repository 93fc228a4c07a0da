"""Runs `finwake review` and calls its HTTP API."""

import json
import signal
import subprocess
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urljoin
from urllib.request import urlopen

from cli_runner import FINWAKE_EXECUTABLE


class ReviewServer(NamedTuple):
    process: subprocess.Popen
    url: str

    def call_api(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        with urlopen(urljoin(self.url, f"api/{path}"), data, timeout=60) as response:
            return json.load(response)


@contextmanager
def start_review(dive_directory, expected_status=0, arguments=(), **options):
    command = [FINWAKE_EXECUTABLE, "review", dive_directory, "--http", "0", "--no-open", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield ReviewServer(process, process.stdout.readline().split()[1])
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == expected_status
