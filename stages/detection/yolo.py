"""Runs a user's own detector: an Ultralytics YOLO model that was exported to ONNX."""

import ast
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.parameters import DETECTION
from finwake.stages.core.types import Array, Image
from finwake.stages.models.inference import onnxruntime

MAX_MODEL_BYTES = 1 << 30
MAX_DETECTION_COUNT = 300
DEFAULT_SIZE = "[640, 640]"  # for a dynamic input whose metadata states no size
PADDING_LEVEL = 114  # the gray with which Ultralytics pads images in training
ACCELERATORS = ("CUDA", "ROCM", "MIGraphX", "Dml", "CoreML", "OpenVINO")
INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
# Maps one image's output to boxes (left, top, width, height), scores and class indices.
type Decoder = Callable[[Array], tuple[Array, Array, Array]]


def get_accelerators() -> list[str]:
    """Return the installed ONNX Runtime's execution providers for accelerators, best first."""
    providers = (f"{name}ExecutionProvider" for name in ACCELERATORS)
    return [name for name in providers if name in onnxruntime.get_available_providers()]


class YoloModel:
    """A YOLOv5, YOLOv8, YOLO11 or end-to-end detector, with a fixed or a dynamic input size.

    Raises:
        FinwakeError: If `path` is not an ONNX model, or its shapes are not those of a detector.
    """

    def __init__(self, path: Path, accelerators: list[str]) -> None:
        if not path.is_file() or path.stat().st_size > MAX_MODEL_BYTES:
            raise FinwakeError(f"model must be an ONNX file of at most 1 GiB, got {path}")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            providers = [*accelerators, "CPUExecutionProvider"]
            self._session = onnxruntime.InferenceSession(path, options, providers=providers)
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise FinwakeError(f"model {path} is not a readable ONNX file") from error
        try:
            self._read_layout()
        except Exception as error:
            tensors = (*self._session.get_inputs(), *self._session.get_outputs())
            shapes = ", ".join(f"{tensor.name} {tensor.shape}" for tensor in tensors)
            raise FinwakeError(
                f"model {path} is not a YOLOv5, YOLOv8, YOLO11 or end-to-end detector"
                f" as Ultralytics exports them: its tensors are {shapes}"
            ) from error

    def _read_layout(self) -> None:
        metadata = self._session.get_modelmeta().custom_metadata_map
        (self._input,) = self._session.get_inputs()
        self._dtype, self._stride = INPUT_TYPES[self._input.type], int(metadata.get("stride", 32))
        sides = self._input.shape[2:]
        self._is_dynamic = not all(isinstance(side, int) for side in sides)
        if self._is_dynamic:
            sides = ast.literal_eval(metadata.get("imgsz", DEFAULT_SIZE))
        self._height, self._width = sides
        names = ast.literal_eval(metadata["names"])
        self._names = [str(names[index]) for index in range(len(names))]
        output = self._run_network(np.zeros((self._height, self._width, 3), np.uint8))
        if metadata.get("task", "detect") != "detect":
            raise ValueError(f"task is {metadata['task']}")
        self._decode = _select_decoder(output.shape, len(names), "task" in metadata)

    def detect_objects(self, image: Image) -> tuple[Array, Array, list[str]]:
        """Return boxes in the pixels of `image`, scores in descending order, and class names."""
        height, width = image.shape[:2]
        scale = min(self._width / width, self._height / height)
        size = np.maximum(np.round([width * scale, height * scale]), 1).astype(int)
        canvas_size = (
            -(-size // self._stride) * self._stride
            if self._is_dynamic
            else (self._width, self._height)
        )
        left, top = (canvas_size - size) // 2
        canvas = np.full((canvas_size[1], canvas_size[0], 3), PADDING_LEVEL, np.uint8)
        canvas[top : top + size[1], left : left + size[0]] = cv2.resize(image, size.tolist())
        boxes, scores, classes = self._decode(self._run_network(canvas))
        # Across classes, because a fish with two labels is still one fish.
        limits = DETECTION.min_score, DETECTION.nms_iou
        order = np.array(cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), *limits), int)
        low = ((boxes[:, :2] - (left, top)) / scale).clip(0, (width, height))
        high = ((boxes[:, :2] + boxes[:, 2:] - (left, top)) / scale).clip(0, (width, height))
        order = order[(high - low >= 1).all(axis=1)[order]][:MAX_DETECTION_COUNT]
        names = [self._names[index] for index in classes[order]]
        return np.hstack([low, high - low])[order], scores[order], names

    def _run_network(self, image: Image) -> Array:
        blob: Array = np.asarray(cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True), self._dtype)
        (output,) = self._session.run(None, {self._input.name: blob})[0]
        return output.astype(np.float32, copy=False)


def validate_model(path: str | None) -> None:
    """Raise `FinwakeError` if `path` is set and unusable. A process can still fork afterwards."""
    if path:
        YoloModel(Path(path), accelerators=[])


def _select_decoder(shape: tuple[int, ...], class_count: int, has_task: bool) -> Decoder:
    """A one-class YOLOv5 has the columns of an end-to-end model, but no `task` in its metadata."""
    row_count, column_count = shape
    if row_count == 4 + class_count and column_count > row_count:
        return lambda output: _decode_anchors(output[:4].T, output[4:].T)
    if column_count == 6 and has_task:
        return _decode_end_to_end
    if column_count == 5 + class_count:
        return lambda output: _decode_anchors(output[:, :4], output[:, 4:5] * output[:, 5:])
    raise ValueError(f"output shape {shape} does not fit {class_count} classes")


def _decode_anchors(boxes: Array, class_scores: Array) -> tuple[Array, Array, Array]:
    scores = class_scores.max(axis=1)
    is_retained = scores >= DETECTION.min_score
    centers, sizes = np.hsplit(boxes[is_retained], 2)
    classes = class_scores[is_retained].argmax(axis=1)
    return np.hstack([centers - sizes / 2, sizes]), scores[is_retained], classes


def _decode_end_to_end(output: Array) -> tuple[Array, Array, Array]:
    boxes = np.hstack([output[:, :2], output[:, 2:4] - output[:, :2]])
    return boxes, output[:, 4], output[:, 5].astype(int)
