import numpy as np
import pytest
from yolo_models import write_yolo_model

from finwake.stages.core.errors import FinwakeError
from finwake.stages.detection.yolo import YoloModel, validate_model

IMAGE = np.zeros((320, 640, 3), np.uint8)  # scaled by 0.1, to 64×32


@pytest.mark.parametrize("layout", ["v5", "v8", "end-to-end"])
@pytest.mark.parametrize(("size", "padding_px"), [((64, 64), 16), (("height", "width"), 0)])
def test_boxes_are_in_frame_pixels_with_one_label_each(tmp_path, layout, size, padding_px):
    y = 10 + padding_px
    objects = [
        (20, y, 10, 4, 0.5, 1),
        (20, y, 10, 4, 0.9, 0),
        (50, y, 8, 6, 0.4, 1),
        (5, y, 4, 4, 0.02, 0),
    ]
    model = YoloModel(write_yolo_model(tmp_path / "model.onnx", layout, objects, size), [])
    boxes, scores, labels = model.detect_objects(IMAGE)
    assert boxes.ravel() == pytest.approx([150, 80, 100, 40, 460, 70, 80, 60])
    assert scores == pytest.approx([0.9, 0.4])
    assert labels == ["shark", "barracuda"]


@pytest.mark.parametrize(
    ("layout", "task", "shape"), [("classifier", "classify", "1, 2"), ("v8", "pose", "1, 6, 20")]
)
def test_unsupported_model_is_refused_with_its_shapes(tmp_path, layout, task, shape):
    path = write_yolo_model(tmp_path / "model.onnx", layout, [(0,) * 6], task=task)
    with pytest.raises(FinwakeError, match=rf"images \[1, 3, 64, 64\], output0 \[{shape}\]"):
        validate_model(str(path))


def test_missing_or_corrupt_file_is_refused(tmp_path):
    (tmp_path / "best.pt").write_bytes(b"PK\x03\x04")
    for name in ("best.pt", "absent.onnx"):
        with pytest.raises(FinwakeError, match=name):
            validate_model(str(tmp_path / name))
