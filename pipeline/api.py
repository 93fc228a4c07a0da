"""The Python interface: the same stages as `finwake track`, in the caller's thread."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from finwake.pipeline.runtime.in_process import InProcessFrameBuffer, dispatch_message
from finwake.pipeline.runtime.topology import TRACKING_STAGES
from finwake.pipeline.species.classifier_file import read_classifier
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.limits import MAX_TRACKS
from finwake.stages.core.messages import CapturedFrame, FrameResult
from finwake.stages.core.types import FrameInfo, Image, StartTrackCommand, TrackRecord
from finwake.stages.species.classifier import Prediction, SpeciesClassifier
from finwake.stages.species.online import OnlineSpeciesPredictor
from finwake.stages.workers.commands import validate_box

DEFAULT_FPS = 30  # assumed when `time_s` is omitted

_TO_BGR = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}


class Tracker:
    """Tracks fish in 8-bit BGR frames, which it neither modifies nor retains.

    `init` and `update` track one fish, as OpenCV's trackers do. `follow` tracks any number.

    Args:
        method: The single-object tracker: `ensemble`, `colour-elm` or `hog-elm`.
        seed: The random seed. The same frames and seed give the same records.
        discover: Whether the detector starts tracks.
        sensitivity: From 0 to 1. More confirms more fish, and more false tracks.
        gallery: A directory of images of the fish, for `colour-elm`.
        model: A YOLO detector in ONNX form, in place of the built-in one. It implies `discover`.
        classifier: A file from `finwake train`, which fills `predictions`.

    Raises:
        FinwakeError: An argument is invalid. Every method raises it for the same reason.
    """

    earlier: list[TrackRecord]  # backfilled records of the tracks that the last frame confirmed
    saturated: bool  # whether a fish was skipped because of the track limit
    predictions: dict[int, Prediction]  # the species and its probability, by track id
    _last_frame: FrameInfo | None
    _box: tuple[int, int, int, int] | None
    _record_count: int

    def __init__(
        self,
        method: str = "ensemble",
        seed: int = 0,
        *,
        discover: bool = False,
        sensitivity: float = 0.5,
        gallery: str | Path | None = None,
        model: str | Path | None = None,
        classifier: str | Path | None = None,
    ) -> None:
        self._classifier = (
            SpeciesClassifier(read_classifier(Path(classifier))) if classifier else None
        )
        self._config = TrackerConfig(
            method=method,
            seed=seed,
            discover=discover or bool(model),
            sensitivity=sensitivity,
            gallery=str(gallery) if gallery else None,
            model=str(model) if model else None,
        )
        self._reset_state()

    def init(self, frame: Image, box: Sequence[float], time_s: float | None = None) -> None:
        """Remove all tracks, and start one on `box`: x, y, width and height in pixels."""
        if self._last_frame:
            self._reset_state()
        self._box = _round_box(self.follow(frame, [box], time_s)[0])

    def update(
        self, frame: Image, time_s: float | None = None
    ) -> tuple[bool, tuple[int, int, int, int]]:
        """Return whether the fish is visible in `frame`, and its latest box."""
        if self._box is None:
            raise FinwakeError("call init(frame, box) before update(frame)")
        for record in self.follow(frame, time_s=time_s):
            if record.track_id == 1:
                self._box = _round_box(record)
                return record.status == "seen", self._box
        return False, self._box

    def follow(
        self, frame: Image, new: Iterable[Sequence[float]] = (), time_s: float | None = None
    ) -> list[TrackRecord]:
        """Process the next frame, and return a record for each fish that is seen or predicted.

        Args:
            frame: An 8-bit BGR, BGRA or grayscale image.
            new: Boxes of fish to start tracking. Each gets the next id, counting from 1, unless
                the fish already has one.
            time_s: The frame's time, which must not decrease. The default assumes 30 FPS.
        """
        image = _convert_to_bgr(frame)
        height, width = image.shape[:2]
        boxes = [validate_box(box, width, height) for box in new]
        if len(boxes) + self._record_count > MAX_TRACKS:
            raise FinwakeError(f"at most {MAX_TRACKS} fish can be tracked at once")
        sequence_number = self._last_frame.sequence_number + 1 if self._last_frame else 0
        self._last_frame = FrameInfo(
            sequence_number, sequence_number, self._resolve_time(time_s), width, height
        )
        self._frame_buffer.write_image(self._last_frame, image)
        outputs = dispatch_message(
            CapturedFrame(self._last_frame, [StartTrackCommand(box) for box in boxes]), self._stages
        )
        result = next(message for message in outputs if isinstance(message, FrameResult))
        self.earlier, self.saturated = result.backfilled_records, result.is_saturated
        self._record_count = len(result.records)
        if self._predictor:
            self._predictor.update_predictions(image, result.records)
        return result.records

    def _reset_state(self) -> None:
        self._frame_buffer = InProcessFrameBuffer()
        self._stages = {
            name: create_stage(self._config, self._frame_buffer)
            for name, create_stage in TRACKING_STAGES.items()
        }
        self._last_frame, self._box, self._record_count = None, None, 0
        self.earlier, self.saturated = [], False
        self._predictor = OnlineSpeciesPredictor(self._classifier) if self._classifier else None
        self.predictions = self._predictor.predictions if self._predictor else {}

    def _resolve_time(self, time_s: float | None) -> float:
        if time_s is None:
            return self._last_frame.time_s + 1 / DEFAULT_FPS if self._last_frame else 0.0
        if not math.isfinite(time_s) or (self._last_frame and time_s < self._last_frame.time_s):
            raise FinwakeError(f"time_s must be finite and non-decreasing, got {time_s}")
        return float(time_s)


def _convert_to_bgr(frame: Image) -> Image:
    if isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.size:
        channel_count = {2: 1, 3: frame.shape[-1]}.get(frame.ndim)
        if channel_count == 3:
            return np.ascontiguousarray(frame)
        if channel_count in _TO_BGR:
            return cv2.cvtColor(frame, _TO_BGR[channel_count])
    description = (
        f"{frame.dtype} {frame.shape}" if isinstance(frame, np.ndarray) else repr(type(frame))
    )
    raise FinwakeError(f"frame must be an 8-bit array of height × width × BGR, got {description}")


def _round_box(record: TrackRecord) -> tuple[int, int, int, int]:
    x, y = round(record.x), round(record.y)
    return x, y, max(round(record.x + record.w) - x, 1), max(round(record.y + record.h) - y, 1)
