"""Exports the detector to ONNX: python -m training.detector.export CHECKPOINT OUTPUT.onnx

The inputs are `planes` (1, 9, height, width; 8-bit; both sides multiples of 32) and `has_history`.
The outputs are `scores` (1, anchors) and `boxes` (1, anchors, 4), as centers and sizes in pixels.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from safetensors.torch import load_file
from torch import Tensor

from training.detector.model import Detector

MIN_HALVED_SIZE = 1024


class ScoringDetector(Detector):
    def forward(self, planes: Tensor, has_history: Tensor) -> tuple[Tensor, Tensor]:
        logits, boxes = super().forward(planes, has_history)
        return logits.sigmoid(), boxes


def halve_weights(graph: onnx.GraphProto) -> None:
    """Store large weights as 16-bit floats, which ONNX Runtime widens when it loads them."""
    for weights in graph.initializer:
        values, name = numpy_helper.to_array(weights), weights.name
        if values.dtype == np.float32 and values.size >= MIN_HALVED_SIZE:
            weights.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)


def export_detector(checkpoint_path: Path, output_path: Path) -> None:
    detector = ScoringDetector()
    detector.load_state_dict(load_file(checkpoint_path))
    torch.onnx.export(
        detector.eval(),
        (torch.zeros(1, 9, 352, 640, dtype=torch.uint8), torch.ones(1)),
        output_path,
        input_names=["planes", "has_history"],
        output_names=["scores", "boxes"],
        dynamic_axes={
            "planes": {2: "height", 3: "width"},
            "scores": {1: "anchors"},
            "boxes": {1: "anchors"},
        },
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(output_path)
    halve_weights(model.graph)
    onnx.save(model, output_path)


if __name__ == "__main__":
    export_detector(*map(Path, sys.argv[1:]))
