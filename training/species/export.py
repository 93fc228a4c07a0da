"""Builds the species embedding model: python -m training.species.export STILLS OUTPUT.onnx

No weight is trained. The model pools a pretrained network's last stage and a color histogram
around the center of a crop, and normalizes them with statistics of fish in the photographs.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize

from finwake.stages.species.embedding import CROP_SIZE_PX, extract_crop
from training.detector.export import halve_weights
from training.siamese.stills import read_stills

BACKBONE_NAME = "mobilenetv4_conv_small.e2400_r224_in1k"
FEATURE_SIGMA, COLOR_SIGMA = 0.15, 0.18  # of the pooling weights, relative to the crop's size
COLOR_WEIGHT = 0.4  # relative to the network's features
COLOR_BIN_COUNT = 12
# From RGB in [0, 1] to luminance and two opponent colors, of which [-1, 1] is binned.
OPPONENT_MATRIX = [[0.6, 1.2, 0.2], [3.2, -3.2, 0.0], [1.6, 1.6, -3.2]]
OPPONENT_OFFSET = [-1.0, 0.0, 0.0]
WHITENED_COMPONENT_COUNT = 128
WHITENING_KNEE_INDEX = 30  # components with more variance than this one are attenuated
STATISTICS_CROP_COUNT = 600
MIN_BOX_SIZE_PX = 12


def pool_around_center(maps: Tensor, size: int, sigma: float) -> Tensor:
    """Return the Gaussian-weighted mean over the last two axes, which have `size` cells each."""
    profile = torch.exp(-(((torch.arange(size) + 0.5) / size - 0.5) ** 2) / (2 * sigma**2))
    weights = torch.outer(profile, profile).flatten()
    return maps.flatten(-2) @ (weights / weights.sum())


class SpeciesEmbedder(nn.Module):
    """Maps 8-bit BGR crops (count, height, width, 3) to embeddings. Call `fit_statistics` first."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = timm.create_model(BACKBONE_NAME, pretrained=True).eval()

    def compute_features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        rgb = crops.permute(0, 3, 1, 2).float()[:, [2, 1, 0]] / 255
        mean, std = (
            torch.tensor(self.backbone.pretrained_cfg[key])[:, None, None]
            for key in ("mean", "std")
        )
        inputs = (rgb - mean) / std
        maps = self.backbone.forward_features(torch.cat([inputs, inputs.flip(3)]))
        features = pool_around_center(maps, CROP_SIZE_PX // 32, FEATURE_SIGMA)
        features = features.reshape(2, -1, self.backbone.num_features).mean(0)
        colors = torch.einsum("oc,nchw->nohw", torch.tensor(OPPONENT_MATRIX), avg_pool2d(rgb, 4))
        colors = colors + torch.tensor(OPPONENT_OFFSET)[:, None, None]
        offsets = colors[:, :, None] - torch.linspace(-1, 1, COLOR_BIN_COUNT)[:, None, None]
        votes = torch.exp(-(offsets * (COLOR_BIN_COUNT - 1) / 2).square().clamp(max=30))
        histograms = pool_around_center(votes, CROP_SIZE_PX // 4, COLOR_SIGMA).flatten(1)
        return features.sqrt(), (histograms / histograms.sum(1, keepdim=True)).sqrt()

    @torch.no_grad()
    def fit_statistics(self, crops: Tensor) -> None:
        batches = [self.compute_features(batch) for batch in crops.split(8)]
        features, histograms = map(torch.cat, zip(*batches, strict=True))
        self.feature_mean, self.histogram_mean = features.mean(0), histograms.mean(0)
        self.feature_std = features.std(0) + 0.1 * features.std(0).mean()
        standardized = normalize((features - self.feature_mean) / self.feature_std)
        _, singular_values, components = torch.linalg.svd(standardized, full_matrices=False)
        ratios = singular_values[:WHITENED_COMPONENT_COUNT] / singular_values[WHITENING_KNEE_INDEX]
        attenuations = 1 - (1 + ratios**2).rsqrt()
        self.components = components[:WHITENED_COMPONENT_COUNT] * attenuations.sqrt()[:, None]

    def forward(self, crops: Tensor) -> Tensor:
        features, histograms = self.compute_features(crops)
        features = (features - self.feature_mean) / self.feature_std
        features = features - features @ self.components.T @ self.components
        colors = COLOR_WEIGHT * normalize(histograms - self.histogram_mean)
        return torch.cat([normalize(features), colors], 1)


def export_species_model(stills_directory: Path, output_path: Path) -> None:
    """Write the model, with statistics from the `train-` photographs of `aquarium/`."""
    crops = [
        extract_crop(still.image, box)
        for still in read_stills(stills_directory / "aquarium", "train")
        for box in still.boxes[still.is_fish]
        if box[2:].min() >= MIN_BOX_SIZE_PX
    ]
    sample = torch.from_numpy(np.random.default_rng(0).permutation(crops)[:STATISTICS_CROP_COUNT])
    embedder = SpeciesEmbedder().eval()
    embedder.fit_statistics(sample)
    torch.onnx.export(
        embedder,
        (sample[:1],),
        output_path,
        input_names=["crops"],
        output_names=["embeddings"],
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(output_path)
    halve_weights(model.graph)
    onnx.save(model, output_path)


if __name__ == "__main__":
    export_species_model(*map(Path, sys.argv[1:]))
