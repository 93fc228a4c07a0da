"""The ONNX networks, with their preprocessing and postprocessing."""
