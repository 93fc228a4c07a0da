import os
import signal

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from finwake.simulators.scene.scenarios import create_reef_scene
from finwake.stages.video.writer import write_video

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# A shell's background job ignores SIGINT, and the tests' subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _isolate_config_directory(tmp_path_factory):
    """Keep the console's token out of the developer's home directory."""
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("configuration"))


@pytest.fixture(scope="session")
def reef():
    """Two seconds of the demo's scene."""
    return create_reef_scene(duration_s=2)


@pytest.fixture(scope="session")
def reef_video(reef, tmp_path_factory):
    path = tmp_path_factory.mktemp("reef") / "reef.mp4"
    write_video(path, reef, reef.fps)
    return path
