"""Trains the detector for a fixed wall-clock time, on a GPU if there is one."""

import time
from collections import defaultdict
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from training.detector.batches import ReplayBuffer
from training.detector.dataset import read_packs
from training.detector.evaluation import evaluate_model
from training.detector.losses import compute_loss
from training.detector.model import Detector
from training.detector.samples import SampleGenerator

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH_SIZE = 64 if DEVICE == "cuda" else 12
BUFFER_CAPACITY = 8192 if DEVICE == "cuda" else 1024
SAMPLE_SIZE = (512, 384) if DEVICE == "cuda" else (384, 256)
RATE_SCALE = 1 if DEVICE == "cuda" else 0.6  # a CPU has smaller batches
WARMUP_STEPS = 150
TILE_PX, TILE_STEP_INTERVAL = 128, 8  # a click runs the detector on small crops
AVERAGING_STEP_INTERVAL = 5
CHECKPOINT_INTERVAL_S = 120


def load_model(path: Path) -> Detector:
    """Load the checkpoint at `path`, or start from the pretrained backbone if there is none."""
    model = Detector(is_pretrained=not path.exists())
    if path.exists():
        model.load_state_dict(load_file(path))
    return model.to(DEVICE, memory_format=torch.channels_last)


def save_model(model: Detector, path: Path) -> None:
    weights = {
        key: (value.half() if value.ndim > 1 else value).contiguous()
        for key, value in model.state_dict().items()
    }
    save_file(weights, path.with_suffix(".tmp"))
    path.with_suffix(".tmp").replace(path)


def create_optimizer(model: Detector) -> torch.optim.Optimizer:
    groups = defaultdict(list)
    for key, parameter in model.named_parameters():
        rate = 3e-3 if ".motion." in key else 6e-4 if key.startswith("backbone") else 1.5e-3
        groups[rate, 0.05 * (parameter.ndim in (2, 4))].append(parameter)
    options = [
        {"params": parameters, "base_lr": rate * RATE_SCALE, "weight_decay": decay}
        for (rate, decay), parameters in groups.items()
    ]
    return torch.optim.AdamW(options, fused=True)


def split_into_tiles(planes: Tensor, has_history: Tensor, boxes: Tensor) -> tuple[Tensor, ...]:
    """Cut each sample into square tiles, and drop the boxes that are mostly outside a tile."""
    tiles = planes.unfold(2, TILE_PX, TILE_PX).unfold(3, TILE_PX, TILE_PX)
    rows, columns = (torch.arange(count, device=DEVICE) for count in tiles.shape[2:4])
    origins = torch.cartesian_prod(rows, columns).flip(1).repeat(1, 2) * TILE_PX
    clipped = (boxes[:, None] - origins[:, None]).clamp(0, TILE_PX)
    area, visible_area = ((b[..., 2:] - b[..., :2]).prod(-1) for b in (boxes[:, None], clipped))
    clipped *= (visible_area > 0.2 * area)[..., None]
    tiles = tiles.permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
    return tiles, has_history.repeat_interleave(len(origins)), clipped.flatten(0, 1)


def train_model(
    pack_directory: Path, checkpoint_directory: Path, duration_s: float, seed: int
) -> None:
    """Train for `duration_s`, continuing from the weights in `checkpoint_directory`."""
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = True
    examples = read_packs(pack_directory.glob("train-*.zip"))
    validation_examples = read_packs(pack_directory.glob("valid-*.zip"))
    model = load_model(checkpoint_path := checkpoint_directory / "detector.safetensors")
    generator = SampleGenerator(examples, read_packs([pack_directory / "sprites.zip"]), SAMPLE_SIZE)
    buffer = ReplayBuffer(generator, BUFFER_CAPACITY, DEVICE)
    if DEVICE == "cpu":
        model.backbone.stem.requires_grad_(False).eval()  # nearly halves the time of a step
    optimizer = create_optimizer(model)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.97), use_buffers=True).eval()
    step, elapsed_s, checkpoint_s, start_s = 0, 0.0, 0.0, time.monotonic()
    while elapsed_s < duration_s:
        planes, has_history, truth = buffer.sample_batch(BATCH_SIZE)
        if step % TILE_STEP_INTERVAL == 0:
            planes, has_history, truth = split_into_tiles(planes, has_history, truth)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            prediction = model(planes, has_history)
        loss = compute_loss(prediction, truth, planes.shape[2:])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        progress = elapsed_s / duration_s
        for group in optimizer.param_groups:
            scale = min((step + 1) / WARMUP_STEPS, 1, 0.01 + (1 - progress) / 0.7)
            group["lr"] = group["base_lr"] * scale
        optimizer.step()
        optimizer.zero_grad()
        if step % AVERAGING_STEP_INTERVAL == 1:
            average.update_parameters(model)
        step, elapsed_s = step + 1, time.monotonic() - start_s
        if elapsed_s >= min(checkpoint_s + CHECKPOINT_INTERVAL_S, duration_s):
            checkpoint_s = elapsed_s
            save_model(average.module, checkpoint_path)
            print(f"step {step}, {buffer.sample_count} samples, loss {loss:.3f}", flush=True)
    print(evaluate_model(average.module, validation_examples), flush=True)
