"""Exports the network to ONNX with 8-bit convolutions, which run about three times as fast."""

import copy
import tempfile
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from torch import Tensor, nn

from finwake.stages.models.preprocessing import INPUT_CHANNELS, LEVELS_PER_DEVIATION, ZERO_POINT
from training.siamese.batches import Batch
from training.siamese.losses import sample_episode_templates
from training.siamese.model import SiameseNetwork, dequantize_inputs

OUTPUT_NAMES = ["outputs", "embeddings"]
FLOAT_NODE_SUFFIX = "tracking_head.3/Conv"  # quantizing the output layer would coarsen the boxes


class ExportedNetwork(nn.Module):
    """The network with channels last, and with the eight input channels that 8-bit kernels need."""

    def __init__(self, network: SiameseNetwork) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        stem = self.network.backbone[0][0]
        stem.weight.data = _pad_channels(stem.weight.data, axis=1)

    def forward(self, inputs: Tensor, templates: Tensor) -> tuple[Tensor, Tensor]:
        features, embeddings = self.network.extract_features(inputs)
        outputs = self.network.locate_target(features, embeddings, templates)
        return outputs.permute(0, 2, 3, 1), embeddings.permute(0, 2, 3, 1)


class FeedReader(CalibrationDataReader):
    def __init__(self, feeds: list[dict[str, Tensor]]) -> None:
        self._feeds = ({name: value.numpy() for name, value in feed.items()} for feed in feeds)

    def get_next(self) -> dict | None:
        return next(self._feeds, None)


@torch.no_grad()
def export_network(network: SiameseNetwork, calibration: list[Batch], output_path: Path) -> None:
    """Write `network`, with activation ranges measured on the `calibration` batches."""
    torch.manual_seed(0)
    feeds = []
    for quantized, targets, _ in calibration:
        inputs = dequantize_inputs(quantized)
        templates = sample_episode_templates(network.extract_features(inputs)[1], targets)
        feeds.append({"planes": _pad_channels(inputs, axis=3), "template": templates})
    with tempfile.TemporaryDirectory() as directory:
        float_path = Path(directory, "float.onnx")
        torch.onnx.export(
            ExportedNetwork(network).eval(),
            tuple(feeds[0].values()),
            float_path,
            input_names=list(feeds[0]),
            output_names=OUTPUT_NAMES,
            dynamic_axes={name: {0: "crops"} for name in (*feeds[0], *OUTPUT_NAMES)},
            dynamo=False,
        )
        names = [node.name for node in onnx.load(float_path).graph.node]
        (float_node,) = (name for name in names if name.endswith(FLOAT_NODE_SUFFIX))
        quantize_static(
            float_path,
            output_path,
            FeedReader(feeds),
            per_channel=True,
            reduce_range=True,  # full-range weights overflow on x86 processors without VNNI
            activation_type=QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Add", "Relu", "Resize", "Concat"],
            nodes_to_exclude=[float_node],
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.3},
        )
    _remove_input_quantization(output_path)


def _pad_channels(values: Tensor, axis: int) -> Tensor:
    """Insert zeros for the alpha channels of two BGRA pixels."""
    shape = [*values.shape[:axis], 8, *values.shape[axis + 1 :]]
    return torch.zeros(shape).index_copy(axis, torch.tensor(INPUT_CHANNELS), values)


def _remove_input_quantization(path: Path) -> None:
    """Make the model take the 8-bit input tensor directly, instead of floats."""
    model = onnx.load(path)
    graph = model.graph
    transpose = next(node for node in graph.node if "planes" in node.input)
    quantization = next(node for node in graph.node if transpose.output[0] in node.input)
    transpose.output[0] = quantization.output[0]
    graph.node.remove(quantization)
    values = {quantization.input[1]: 1 / LEVELS_PER_DEVIATION, quantization.input[2]: ZERO_POINT}
    for tensor in graph.initializer:
        if tensor.name in values:
            tensor.CopyFrom(
                onnx.helper.make_tensor(tensor.name, tensor.data_type, [], [values[tensor.name]])
            )
    graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    del graph.value_info[:]
    onnx.save(model, path)
