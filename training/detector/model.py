"""The anchor-free fish detector."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDES = (8, 16, 32)
BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
NECK_CHANNELS = (48, 96, 128)
INPUT_CHANNELS = 8
IMAGENET_MEAN, IMAGENET_STD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
DIFFERENCE_SCALE = 12  # in 8-bit levels; larger differences saturate, so that faint ones count


def create_conv(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class InputEncoder(nn.Module):
    """Maps the BGR planes to normalized RGB, four difference channels and the history flag."""

    def __init__(self) -> None:
        super().__init__()
        mix = torch.zeros(7, 9)
        mix[:3, :3] = torch.eye(3).flip(1) / torch.tensor(IMAGENET_STD)[:, None]
        mix[3, :3], mix[3, 3:6] = 1 / 3, -1 / 3
        mix[4:, :3], mix[4:, 6:] = torch.eye(3), -torch.eye(3)
        mix[3:] /= DIFFERENCE_SCALE
        bias = functional.pad(-torch.tensor(IMAGENET_MEAN) / torch.tensor(IMAGENET_STD), (0, 4))
        self.register_buffer("mix", mix[..., None, None], persistent=False)
        self.register_buffer("bias", bias, persistent=False)

    def forward(self, planes: Tensor, has_history: Tensor) -> Tensor:
        with torch.autocast(planes.device.type, enabled=False):
            mixed = functional.conv2d(planes.float(), self.mix, self.bias)
        flag = has_history.view(-1, 1, 1, 1)
        differences = functional.softsign(mixed[:, 3:]) * (3 * flag)
        return torch.cat([mixed[:, :3], differences, flag.expand_as(mixed[:, :1])], 1)


class MobilePyramid(nn.Module):
    """MobileNet on the colors, joined at stride 8 by a small branch that also sees the motion."""

    channels = (64, 96, 960)

    def __init__(self, is_pretrained: bool) -> None:
        super().__init__()
        net = timm.create_model(BACKBONE, is_pretrained, features_only=True)
        self.stem = nn.Sequential(net.conv_stem, net.bn1, net.act1, *net.blocks[:2])
        self.medium, self.coarse = net.blocks[2], nn.Sequential(*net.blocks[3:])
        self.motion = nn.Sequential(
            nn.AvgPool2d(2),
            create_conv(INPUT_CHANNELS, 24, 3, 2),
            create_conv(24, 48, 3, 2),
            create_conv(48, 48),
            nn.Conv2d(48, 64, 1, bias=False),
            nn.BatchNorm2d(64),
        )
        nn.init.constant_(self.motion[-1].weight, 0.1)

    def forward(self, inputs: Tensor) -> list[Tensor]:
        colors = inputs[:, :3].contiguous(memory_format=torch.channels_last)
        fine = self.stem(colors) + self.motion(inputs)
        return [fine, medium := self.medium(fine), self.coarse(medium)]


class Detector(nn.Module):
    """Maps planes to a logit and a box, as center and size in pixels, for each anchor."""

    def __init__(self, is_pretrained: bool = False) -> None:
        super().__init__()
        self.encoder = InputEncoder()
        self.backbone, in_channels = MobilePyramid(is_pretrained), MobilePyramid.channels
        fine, medium, coarse = channels = NECK_CHANNELS
        self.laterals = nn.ModuleList(
            create_conv(*pair, 1) for pair in zip(in_channels, channels, strict=True)
        )
        self.context = nn.Sequential(create_conv(coarse, coarse), create_conv(coarse, coarse))
        self.reduce_coarse = create_conv(coarse, medium, 1)
        self.reduce_medium = create_conv(medium, fine, 1)
        self.fuse_medium, self.fuse_fine = create_conv(medium, medium), create_conv(fine, fine)
        self.downsample = create_conv(medium, coarse, 3, 2)
        self.heads = nn.ModuleList(
            nn.Sequential(create_conv(count, count), nn.Conv2d(count, 5, 1)) for count in channels
        )
        for head in self.heads:
            nn.init.normal_(head[1].weight, std=0.01)
            head[1].bias.data = torch.tensor([-5.0, 0, 0, 0, 0])

    def forward(self, planes: Tensor, has_history: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.encoder(planes, has_history).contiguous(memory_format=torch.channels_last)
        fine, medium, coarse = (
            lateral(features)
            for lateral, features in zip(self.laterals, self.backbone(inputs), strict=True)
        )
        coarse = coarse + self.context(coarse)
        medium = self.fuse_medium(medium + upsample_features(self.reduce_coarse(coarse)))
        fine = self.fuse_fine(fine + upsample_features(self.reduce_medium(medium)))
        levels = zip(
            self.heads, (fine, medium, coarse + self.downsample(medium)), STRIDES, strict=True
        )
        decoded = torch.cat(
            [decode_level(head(x).float(), stride) for head, x, stride in levels], 1
        )
        return decoded[..., 0], decoded[..., 1:]


def upsample_features(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


def get_anchor_centers(row_count: int, column_count: int, stride: int, device) -> Tensor:
    rows, columns = (
        torch.arange(row_count, device=device),
        torch.arange(column_count, device=device),
    )
    grid = torch.meshgrid(rows, columns, indexing="ij")[::-1]
    return (torch.stack(grid, -1).reshape(-1, 2) + 0.5) * stride


def decode_level(output: Tensor, stride: int) -> Tensor:
    """Convert a head's (batch, 5, rows, columns) to (batch, anchors, [logit, cx, cy, w, h])."""
    centers = get_anchor_centers(output.shape[2], output.shape[3], stride, output.device)
    values = output.flatten(2).transpose(1, 2)
    sizes = (0.5 * values[..., 3:]).clamp(max=3).exp() * (4 * stride)
    return torch.cat([values[..., :1], centers + values[..., 1:3] * stride, sizes], -1)
