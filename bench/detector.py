"""A one-stage detector in the style of YOLO's small models, with random weights."""

import torch
from torch import Tensor, nn

WIDTHS = (16, 32, 64, 128, 256)
DEPTHS = (1, 2, 2, 1)
CLASS_COUNT, BOX_CHANNELS = 80, 64


def create_conv(inputs: int, outputs: int, window: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, window, stride, window // 2)
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, nn.SiLU())


class SplitBlock(nn.Module):  # type: ignore[misc]
    """Passes half of the channels through residual pairs, and concatenates every stage."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.first = create_conv(inputs, outputs)
        self.pairs = nn.ModuleList(
            nn.Sequential(create_conv(half, half, 3), create_conv(half, half, 3))
            for _ in range(depth)
        )
        self.last = create_conv((2 + depth) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for pair in self.pairs:
            parts.append(parts[-1] + pair(parts[-1]))
        return self.last(torch.cat(parts, 1))


class PoolingPyramid(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = create_conv(width, width // 2), create_conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


def create_head(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        create_conv(inputs, width, 3), create_conv(width, width, 3), nn.Conv2d(width, width, 1)
    )


class Detector(nn.Module):  # type: ignore[misc]
    """A backbone, a top-down and a bottom-up path, and heads at three scales."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = create_conv(3, WIDTHS[0], 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(create_conv(inputs, outputs, 3, 2), SplitBlock(outputs, outputs, depth))
            for inputs, outputs, depth in zip(WIDTHS, WIDTHS[1:], DEPTHS, strict=False)
        )
        self.pyramid = PoolingPyramid(WIDTHS[-1])
        widths = WIDTHS[2:]
        self.top_down = nn.ModuleList(SplitBlock(3 * width, width) for width in widths[:2])
        self.downsamples = nn.ModuleList(create_conv(width, width, 3, 2) for width in widths[:2])
        self.bottom_up = nn.ModuleList(SplitBlock(3 * width // 2, width) for width in widths[1:])
        self.box_heads = nn.ModuleList(create_head(width, BOX_CHANNELS) for width in widths)
        self.class_heads = nn.ModuleList(create_head(width, CLASS_COUNT) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        maps = [*maps[2:4], self.pyramid(maps[4])]
        for i in (1, 0):
            upsampled = nn.functional.interpolate(maps[i + 1], scale_factor=2)
            maps[i] = self.top_down[i](torch.cat([upsampled, maps[i]], 1))
        for i in (0, 1):
            downsampled = self.downsamples[i](maps[i])
            maps[i + 1] = self.bottom_up[i](torch.cat([downsampled, maps[i + 1]], 1))
        boxes, scores = (
            torch.cat([head(x).flatten(2) for head, x in zip(heads, maps, strict=True)], 2)
            for heads in (self.box_heads, self.class_heads)
        )
        return torch.cat([boxes, scores.sigmoid()], 1)
