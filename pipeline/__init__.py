"""What runs the stages and faces people."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from finwake.pipeline.analysis.tables import load_dive as load_dive
    from finwake.pipeline.api import Tracker as Tracker
    from finwake.pipeline.notebook import load_dives as load_dives
    from finwake.pipeline.notebook import name_track as name_track
    from finwake.pipeline.notebook import show_frame as show_frame
    from finwake.pipeline.notebook import track_video as track_video
    from finwake.stages.core.errors import FinwakeError as FinwakeError

# Imported on first use, so that `finwake --help` does not wait for OpenCV.
_PUBLIC = {
    "Tracker": "finwake.pipeline.api",
    "load_dive": "finwake.pipeline.analysis.tables",
    "load_dives": "finwake.pipeline.notebook",
    "name_track": "finwake.pipeline.notebook",
    "show_frame": "finwake.pipeline.notebook",
    "track_video": "finwake.pipeline.notebook",
    "FinwakeError": "finwake.stages.core.errors",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(name)
    return getattr(import_module(_PUBLIC[name]), name)
