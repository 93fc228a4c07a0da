"""The token on a non-loopback address. The run is in a new network namespace, which has no route
to any other network. This file is also the script that runs in that namespace.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from cli_runner import FINWAKE_EXECUTABLE
from live_harness import TIMEOUT_S, send_request, start_process, wait_until

ADDRESS = "192.0.2.1"  # reserved for documentation
UNSHARE = ("unshare", "--user", "--map-root-user", "--net")
PRIVATE_PATHS = {  # and the status with the token
    "": 200,
    "api/status": 200,
    "api/mark": 200,
    "api/release": 200,
    "api/follow": 400,  # the body has no point or box
    "api/view": 400,  # the request is not a WebSocket handshake
    "api/dives": 200,
    "api/dives/earlier.zip": 200,
    "metrics": 200,
    "readyz": 503,  # there is no video
}
PUBLIC_PATHS = ("register_service", "static/console.js")


def get_status(url, **headers):
    body = {} if re.search("mark|release|follow", url.partition("?")[0]) else None
    return send_request(url, body, lambda response: response.read(), **headers)[0]


def collect_statuses():
    """Return, by path, the statuses with no token, a wrong one, and the token in both forms."""
    is_isolated = not any(interface.isup for interface in psutil.net_if_stats().values())
    assert is_isolated, "this script must run in a new network namespace"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", f"{ADDRESS}/32", "dev", "lo"], check=True)
    command, log_path = (FINWAKE_EXECUTABLE, "live", "--http", "0.0.0.0:8090"), Path("log")
    with log_path.open("w") as log, start_process(*command, stdout=log) as process:
        try:
            match = wait_until(lambda: re.search(r"(\S+)\?token=(\S+)\n", log_path.read_text()))
            url, token = match.groups()
            assert url == f"http://{ADDRESS}:8090/"
            return {
                path: [
                    get_status(url + path, Host="localhost:8090"),
                    get_status(f"{url}{path}?token={token}x"),
                    get_status(f"{url}{path}?token={token}"),
                    get_status(url + path, Authorization=f"Bearer {token}"),
                ]
                for path in (*PRIVATE_PATHS, *PUBLIC_PATHS)
            }
        finally:
            process.terminate()
            process.wait(TIMEOUT_S)


def test_token_is_required_on_a_non_loopback_address(tmp_path):
    if subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("this system does not let a user create a network namespace")
    (dive := tmp_path / "dives" / "earlier").mkdir(parents=True)
    (dive / "dive.sqlite").touch()
    variables = {"PYTHONPATH": os.pathsep.join(sys.path), "XDG_CONFIG_HOME": str(tmp_path)}
    output = subprocess.check_output(
        [*UNSHARE, sys.executable, __file__], cwd=tmp_path, env=os.environ | variables
    )
    expected = {path: [401, 401, status, status] for path, status in PRIVATE_PATHS.items()}
    assert json.loads(output) == expected | {path: [200] * 4 for path in PUBLIC_PATHS}


if __name__ == "__main__":
    print(json.dumps(collect_statuses()))
