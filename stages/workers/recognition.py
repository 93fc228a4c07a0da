"""The recognition stage: detects fish in whole frames, and searches for users' lost fish."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import (
    DetectionRequest,
    DetectionResult,
    Message,
    RedetectionRequest,
    RedetectionResult,
)
from finwake.stages.detection.detector import Detector, resize_for_detection
from finwake.stages.detection.search_regions import SearchRegionScheduler
from finwake.stages.detection.yolo import YoloModel, get_accelerators
from finwake.stages.tracking.single_object.registry import create_tracker
from finwake.stages.workers.base import FrameBuffer


@dataclass(slots=True)
class RecognitionState:
    detector: Detector
    search_scheduler: SearchRegionScheduler


class RecognitionStage:
    def __init__(self, config: TrackerConfig, frame_buffer: FrameBuffer) -> None:
        self._tracker, self._detector = create_tracker(config), Detector()
        self._frame_buffer = frame_buffer
        self._model = YoloModel(Path(config.model), get_accelerators()) if config.model else None

    @staticmethod
    def get_state_type(config: TrackerConfig) -> type:
        return RecognitionState

    def get_state(self) -> RecognitionState:
        return RecognitionState(self._detector, self._tracker.search_scheduler)

    def set_state(self, state: RecognitionState) -> None:
        self._detector, self._tracker.search_scheduler = state.detector, state.search_scheduler

    def handle_message(self, message: Message) -> Iterator[Message]:
        match message:
            case DetectionRequest(frame):
                with self._frame_buffer.read_image(frame) as image:
                    resized = resize_for_detection(image)
                    original = image.copy() if self._model else image  # the slot may be reused
                objects = self._model.detect_objects(original) if self._model else None
                detections, camera_motion = self._detector.detect_fish(resized, frame, objects)
                yield DetectionResult(frame, camera_motion, detections)
            case RedetectionRequest(frame):
                with self._frame_buffer.read_image(frame) as image:
                    candidates = self._tracker.redetect_targets(image, message)
                yield RedetectionResult(frame.sequence_number, candidates)
