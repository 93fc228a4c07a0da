"""Loads and runs the ONNX networks."""

import os
from functools import cache
from pathlib import Path

from finwake.stages.core.types import Array

# ONNX Runtime sends usage telemetry unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

SIAMESE_MODEL_PATH = Path(__file__).with_name("siamese.onnx")
DETECTOR_MODEL_PATH = Path(__file__).with_name("detector.onnx")


@cache
def load_session(model_path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])


def run_siamese_network(inputs: Array, templates: Array) -> tuple[Array, Array]:
    """Return the outputs for each crop's target and the embeddings, as crops × cells × values."""
    feed = {"planes": inputs, "template": templates}
    outputs, embeddings = load_session(SIAMESE_MODEL_PATH).run(None, feed)
    shape = (len(inputs), outputs.shape[1] * outputs.shape[2], -1)
    return outputs.reshape(shape), embeddings.reshape(shape)
