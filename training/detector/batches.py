"""Keeps recent samples on the training device, and draws augmented batches from them."""

import os
import threading

import torch
from torch import Tensor
from torch.nn import functional

from training.detector.samples import SAMPLES_PER_MESSAGE, SampleGenerator


class ReplayBuffer:
    """A ring of samples that worker processes refill. A GPU outruns them, so it reuses samples."""

    def __init__(self, generator: SampleGenerator, capacity: int, device: str) -> None:
        loader = torch.utils.data.DataLoader(
            generator,
            batch_size=None,
            num_workers=os.cpu_count() - 2 if device == "cuda" else 1,
            multiprocessing_context="fork",  # shares the decoded images
        )
        self._messages, self._capacity, self._device = iter(loader), capacity, device
        self._columns = [
            torch.zeros(capacity, *column.shape[1:], dtype=column.dtype, device=device)
            for column in next(self._messages)
        ]
        self.sample_count = 0
        while self.sample_count < capacity // 16:
            self._store_message()
        if device == "cuda":
            threading.Thread(target=self._refill_forever, daemon=True).start()

    def _refill_forever(self) -> None:
        while True:
            self._store_message()

    def _store_message(self) -> None:
        message = [column.to(self._device) for column in next(self._messages)]
        start = self.sample_count % self._capacity
        for column, values in zip(self._columns, message, strict=True):
            column[start : start + SAMPLES_PER_MESSAGE] = values
        self.sample_count += SAMPLES_PER_MESSAGE

    def sample_batch(self, batch_size: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return planes in [0, 255], whether each sample has history, and padded corner boxes."""
        if self._device == "cpu":  # where free-running workers would starve the training
            self._store_message()
        indices = torch.randint(
            min(self.sample_count, self._capacity), (batch_size,), device=self._device
        )
        planes, has_history, boxes = (column[indices] for column in self._columns)
        if self._device == "cpu":  # padding costs a CPU time, and counting it would stall a GPU
            boxes = boxes[:, : max(int(boxes.any(-1).sum(1).max()), 1)]
        flipped_count = batch_size // 2
        planes[:flipped_count] = planes[:flipped_count].flip(-1)
        left, top, right, bottom = boxes[:flipped_count].unbind(-1)
        width = planes.shape[-1]
        boxes[:flipped_count] = torch.stack([width - right, top, width - left, bottom], -1)
        return augment_colors(planes), has_history, boxes


def augment_colors(planes: Tensor) -> Tensor:
    """Apply random saturation, water color, haze, lighting, gamma and sensor noise."""
    count, _, height, width = planes.shape
    images = planes.view(count, 3, 3, height, width) / 255

    def sample_values(probability: float, low: float, high: float, *shape: int) -> Tensor:
        is_applied = torch.rand(count, 1, 1, 1, 1, device=planes.device) < probability
        values = torch.empty(count, 1, *(shape or (1, 1, 1)), device=planes.device)
        return is_applied * values.uniform_(low, high)

    def sample_field(low: float, high: float) -> Tensor:
        values = sample_values(1, low, high, 1, 3, 3)[:, 0]
        return functional.interpolate(values, (height, width), mode="bilinear")[:, None]

    desaturation = torch.maximum(sample_values(0.6, -0.6, 0.7), sample_values(0.06, 2, 2) - 1)
    images = images.lerp(images.mean(2, True), desaturation)
    gains = (sample_values(0.7, -0.25, 0.25, 3, 1, 1) + sample_values(0.7, -0.5, 0.35)).exp()
    gains[:, :, 2:] *= 1 - sample_values(0.25, 0, 0.8)  # water absorbs red first
    thumbnail = images[:, :1, :, ::8]
    water = thumbnail.mean((3, 4), True) * sample_values(1, 0.7, 1.4, 3, 1, 1)
    detail = thumbnail.diff(dim=4).abs().mean((2, 3, 4), True) / 0.02  # haze erases faint fish
    haze = sample_field(0.5, 1) * sample_values(0.4, 0, 0.75) * detail.clamp(0.15, 1)
    lighting = (sample_field(-1.6, 0.5) * sample_values(0.2, 0.3, 1)).exp()
    images = images.lerp(water, haze).mul_(gains * lighting).clamp_(1e-4, 1)
    images = images.pow_(sample_values(0.6, -0.35, 0.35).exp())
    images[:, :2] += sample_values(0.35, 0, 0.015) * torch.randn_like(images[:, :2, :1])
    return images.mul_(255).round_().clamp_(0, 255).flatten(1, 2)
