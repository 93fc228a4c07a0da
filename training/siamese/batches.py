"""Batches episodes. Compositing costs as much as training, so each episode is used three times."""

import numpy as np
import torch
from torch import Tensor

from finwake.stages.models.preprocessing import CROP_SIZE_PX
from training.siamese.assets import Assets
from training.siamese.episodes import sample_episode

EPISODES_PER_BATCH = 15
REUSE_COUNT = 3
REUSE_INTERVAL_STEPS = 40

type Batch = tuple[Tensor, ...]  # input tensors, targets and fish boxes


class BatchSampler:
    """A batch depends only on the seed and the step, so a resumed run is identical."""

    def __init__(self, assets: Assets, seed: int, first_hard_step: float) -> None:
        self._assets, self._seed, self._first_hard_step = assets, seed, first_hard_step
        self._groups: dict[int, list] = {}

    def is_hard(self, step: int) -> bool:
        return step >= self._first_hard_step

    def get_batch(self, step: int) -> Batch:
        rng = np.random.default_rng([self._seed, step, 1])
        groups = [self._get_group(step + i * REUSE_INTERVAL_STEPS) for i in range(REUSE_COUNT)]
        self._groups = {index: group for index, group in self._groups.items() if index > step}
        episodes = [_flip_randomly(rng, *episode) for group in groups for episode in group]
        return tuple(map(torch.cat, zip(*episodes, strict=True)))

    def _get_group(self, index: int) -> list:
        if index not in self._groups:
            rng = np.random.default_rng([self._seed, index, 0])
            is_hard = self.is_hard(index - REUSE_COUNT * REUSE_INTERVAL_STEPS)
            count = EPISODES_PER_BATCH // REUSE_COUNT
            self._groups[index] = [sample_episode(rng, self._assets, is_hard) for _ in range(count)]
        return self._groups[index]


def _flip_randomly(rng: np.random.Generator, *episode: np.ndarray) -> Batch:
    inputs, *labels = map(torch.tensor, episode)
    for axis, probability in ((0, 0.5), (1, 0.25)):
        if rng.random() < probability:
            inputs = inputs.flip(2 - axis)
            for boxes in labels:
                boxes[..., axis] = CROP_SIZE_PX - boxes[..., axis] - boxes[..., axis + 2]
    if rng.random() < 0.2:
        inputs = inputs.transpose(1, 2)
        for boxes in labels:
            boxes[..., :4] = boxes[..., [1, 0, 3, 2]]
    return inputs, *labels
