"""Builds ONNX models with Ultralytics' output layouts, which always report the same objects."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CLASS_NAMES = ("shark", "barracuda")
ANCHOR_COUNT = 20


def write_yolo_model(path, layout, objects, size=(64, 64), task="detect"):
    """`objects` are rows of center x, center y, width, height, score and class, in input pixels."""
    rows = np.zeros((ANCHOR_COUNT, 6), np.float32)
    rows[: len(objects)] = objects
    class_scores = np.eye(len(CLASS_NAMES))[rows[:, 5].astype(int)]
    centers, radii = rows[:, :2], rows[:, 2:4] / 2
    output = {
        "v5": np.hstack([rows[:, :5], class_scores]),
        "v8": np.hstack([rows[:, :4], class_scores * rows[:, 4:5]]).T,
        "end-to-end": np.hstack([centers - radii, centers + radii, rows[:, 4:]]),
        "classifier": class_scores[0],
    }[layout][None].astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("Constant", [], ["output0"], value=numpy_helper.from_array(output))],
        layout,
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, (1, 3, *size))],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, output.shape)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    metadata = {"names": str(dict(enumerate(CLASS_NAMES))), "stride": "32", "imgsz": "[64, 64]"}
    helper.set_model_props(model, metadata | ({} if layout == "v5" else {"task": task}))
    onnx.save(model, path)
    return path
