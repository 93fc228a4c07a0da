"""The training loop: Muon for the convolution kernels, AdamW for the rest, and checkpoints."""

import math
from pathlib import Path

import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from training.siamese.assets import load_assets
from training.siamese.batches import Batch, BatchSampler
from training.siamese.export import export_network
from training.siamese.losses import compute_loss
from training.siamese.model import SiameseNetwork

STEP_COUNT = 28_000
FIRST_HARD_STEP = 8_000  # the network learns to locate a target before it learns to reject others
WARMUP_STEPS = 150
DECAY_FRACTION = 0.5  # of the steps, over which the learning rate falls to zero
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.04
CHECKPOINT_INTERVAL_STEPS = 250
VALIDATION_BATCH_COUNT, CALIBRATION_BATCH_COUNT = 20, 6


def train_siamese_model(
    stills_directory: Path,
    work_directory: Path,
    output_path: Path,
    seed: int = 0,
    length: float = 1.0,
) -> None:
    """Train the network, or resume its training, and write it to `output_path` as ONNX.

    Args:
        stills_directory: Contains `aquarium/` and `kelp/`, with YOLO labels.
        work_directory: Receives the segmented sprites and the checkpoint.
        length: Scales the number of steps, and below 1 the number of evaluation batches.
    """
    for directory in (work_directory, output_path.parent):
        directory.mkdir(parents=True, exist_ok=True)
    assets = load_assets(stills_directory, "train", work_directory, seed)
    sampler = BatchSampler(assets, seed, FIRST_HARD_STEP * length)
    validation_assets = load_assets(stills_directory, "valid", work_directory, seed + 1)
    validation_sampler = BatchSampler(validation_assets, seed + 1, math.inf)

    def sample_batches(source: BatchSampler, count: int) -> list[Batch]:
        return [*map(source.get_batch, range(math.ceil(count * min(length, 1))))]

    validation = sample_batches(validation_sampler, VALIDATION_BATCH_COUNT)
    step_count = math.ceil(STEP_COUNT * length)
    network = _fit_network(sampler, validation, step_count, seed, work_directory / "siamese.pt")
    export_network(network, sample_batches(sampler, CALIBRATION_BATCH_COUNT), output_path)


def _fit_network(
    sampler: BatchSampler,
    validation: list[Batch],
    step_count: int,
    seed: int,
    checkpoint_path: Path,
) -> SiameseNetwork:
    """Return the exponential moving average of the weights after `step_count` steps."""
    torch.manual_seed(seed)
    network = SiameseNetwork().to(memory_format=torch.channels_last)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.995), use_buffers=True)
    average.eval()
    kernels = [weight for weight in network.parameters() if _is_kernel(weight)]
    others = [weight for weight in network.parameters() if not _is_kernel(weight)]
    matrices = [_view_as_matrix(kernel.data) for kernel in kernels]  # Muon takes only matrices
    muon = torch.optim.Muon(matrices, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
    adam = torch.optim.AdamW(others, weight_decay=0, fused=True)
    components = {"network": network, "average": average, "muon": muon, "adam": adam}
    checkpoint = torch.load(checkpoint_path) if checkpoint_path.exists() else {"step": 0}
    for name in components.keys() & checkpoint.keys():
        components[name].load_state_dict(checkpoint[name])

    for step in range(checkpoint["step"], step_count):
        torch.manual_seed(seed * step_count + step)
        factor = min((step + 1) / WARMUP_STEPS, 1, (1 - step / step_count) / DECAY_FRACTION)
        network.zero_grad()
        compute_loss(network, sampler.get_batch(step), sampler.is_hard(step))[0].backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 3)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = _view_as_matrix(kernel.grad)
        for optimizer in (muon, adam):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * factor
            optimizer.step()
        average.update_parameters(network)
        if (step + 1) % CHECKPOINT_INTERVAL_STEPS == 0 or step + 1 == step_count:
            checkpoint = {name: component.state_dict() for name, component in components.items()}
            temporary_path = checkpoint_path.with_suffix(".part")
            torch.save({**checkpoint, "step": step + 1}, temporary_path)
            temporary_path.replace(checkpoint_path)
            with torch.no_grad():
                results = [compute_loss(average.module, batch) for batch in validation]
            loss, iou = torch.tensor(results).mean(0)
            print(f"siamese step {step + 1}: validation loss {loss:.3f}, IoU {iou:.3f}", flush=True)
    return average.module


def _is_kernel(weight: Tensor) -> bool:
    return weight.ndim == 4 and len(weight) > 16


def _view_as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
