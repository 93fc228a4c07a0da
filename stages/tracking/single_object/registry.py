"""The trackers by method name. They are imported lazily, so that `--help` starts fast."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from finwake.stages.core.errors import FinwakeError

if TYPE_CHECKING:
    from finwake.stages.core.config import TrackerConfig
    from finwake.stages.tracking.single_object.base import SingleObjectTracker

TRACKERS = {
    "ensemble": "finwake.stages.tracking.single_object.siamese.tracker:SiameseTracker",
    "hog-elm": "finwake.stages.tracking.single_object.hog_elm.tracker:HogElmTracker",
    "colour-elm": "finwake.stages.tracking.single_object.color_elm.tracker:ColorElmTracker",
}
# For these, the enhancement stage estimates each frame's illumination.
TRACKERS_WITH_ENHANCEMENT = {"colour-elm"}
TRACKERS_WITH_GALLERY = {"colour-elm"}


def create_tracker(config: TrackerConfig) -> SingleObjectTracker[Any]:
    """Return the tracker that `config.method` names, or raise `FinwakeError`."""
    name = config.method
    if name not in TRACKERS:
        raise FinwakeError(f"unknown method {name!r}: choose from {', '.join(TRACKERS)}")
    if config.gallery and name not in TRACKERS_WITH_GALLERY:
        raise FinwakeError(f"{name} takes no gallery: choose {' or '.join(TRACKERS_WITH_GALLERY)}")
    return resolve_name(TRACKERS[name])(config)
