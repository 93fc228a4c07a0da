"""The Siamese network, which locates the target of a template in a search region."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from finwake.stages.models.preprocessing import (
    CROP_SIZE_PX,
    EMBEDDING_SIZE,
    GRID_SIZE,
    LEVELS_PER_DEVIATION,
    TEMPLATE_GRID_SIZE,
    ZERO_POINT,
)

BACKBONE_CHANNELS = 64
TEMPLATE_POINT_COUNT = 2 * TEMPLATE_GRID_SIZE**2  # the first template, then a recent one


def _create_conv_block(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


def _create_output_layer(channels: int) -> nn.Conv2d:
    """Each cell outputs a score logit, the offset to a box's center, and its log size."""
    layer = nn.Conv2d(channels, 5, 1)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias.data = torch.tensor([-3.0, 0, 0, 0, 0])
    return layer


class ResidualBlock(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.branch(x)).relu()


def _create_context_block(channels: int, hidden: int) -> ResidualBlock:
    """Add features from half the resolution, where the receptive field covers a whole fish."""
    return ResidualBlock(
        _create_conv_block(channels, hidden, stride=2),
        ResidualBlock(_create_conv_block(hidden, hidden), _create_conv_block(hidden, hidden)[:2]),
        _create_conv_block(hidden, channels, 1)[:2],
        nn.Upsample(scale_factor=2),
    )


class SiameseNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(
            _create_conv_block(6, 16, 4, 2),
            _create_conv_block(16, 32, stride=2),
            _create_conv_block(32, 32),
            _create_conv_block(32, BACKBONE_CHANNELS, stride=2),
            _create_conv_block(BACKBONE_CHANNELS, BACKBONE_CHANNELS),
            _create_context_block(BACKBONE_CHANNELS, 96),
        )
        self.embedding_layer = nn.Conv2d(BACKBONE_CHANNELS, EMBEDDING_SIZE, 1)
        self.tracking_head = nn.Sequential(
            _create_conv_block(BACKBONE_CHANNELS + TEMPLATE_POINT_COUNT, 48, 1),
            _create_context_block(48, 64),
            _create_conv_block(48, 48),
            _create_output_layer(48),
        )
        # An auxiliary task, which is not exported: detecting every fish improves the backbone.
        self.detection_head = nn.Sequential(
            _create_conv_block(BACKBONE_CHANNELS, 32), _create_output_layer(32)
        )

    def extract_features(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return each cell's features and unit-length embedding, for channels-last `inputs`."""
        features = self.backbone(inputs.permute(0, 3, 1, 2))
        embeddings = self.embedding_layer(features)
        return features, embeddings / embeddings.norm(2, 1, keepdim=True).clamp_min(1e-3)

    def locate_target(self, features: Tensor, embeddings: Tensor, templates: Tensor) -> Tensor:
        """Return each cell's outputs for `templates`, which are batch × points × channels."""
        correlations = templates @ embeddings.reshape(-1, EMBEDDING_SIZE, GRID_SIZE**2)
        correlations = correlations.reshape(-1, TEMPLATE_POINT_COUNT, GRID_SIZE, GRID_SIZE)
        return self.tracking_head(torch.cat([features, 3 * correlations], 1))


def dequantize_inputs(inputs: Tensor) -> Tensor:
    return (inputs.float() - ZERO_POINT) / LEVELS_PER_DEVIATION


def sample_template(embeddings: Tensor, boxes: Tensor) -> Tensor:
    """Return the embeddings at a grid of points over each crop's box."""
    steps = (torch.arange(TEMPLATE_GRID_SIZE) + 0.5) / TEMPLATE_GRID_SIZE
    grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
    points = 2 * (boxes[:, None, None, :2] + grid * boxes[:, None, None, 2:]) / CROP_SIZE_PX - 1
    samples = functional.grid_sample(
        embeddings.float(), points, padding_mode="border", align_corners=False
    )
    return samples.flatten(2).transpose(1, 2)
