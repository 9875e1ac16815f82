"""The low-level encoders."""

import torch
from torch import Tensor, nn

from cdelib.models.backbones import Backbone
from cdelib.models.networks import PIXELS


class LowLevel(nn.Module):
    """A linear layer on a backbone's features or, where the backbone is `pixels`, the paper's own small network."""

    def __init__(self, backbone: Backbone, kind: str, outputs: int) -> None:
        super().__init__()
        self.from_pixels = backbone.spec.family == PIXELS
        self.stages = _stages(kind if self.from_pixels else "linear")
        blank = torch.zeros(1, 3, *backbone.spec.size)
        self.last = nn.Linear(self.stages(blank).numel() if self.from_pixels else backbone.width, outputs)

    def forward(self, frames: Tensor, backbone: Backbone) -> Tensor:
        if not self.from_pixels:
            return self.last(backbone(frames))
        with backbone.mixed_precision():
            # Channels stay last in memory, where a CPU's convolutions and pooling are several times faster.
            maps = self.stages(frames.permute(0, 3, 1, 2) / 255)
            return self.last(maps.permute(0, 2, 3, 1).flatten(1)).float()


def _stages(kind: str) -> nn.Module:
    layers: list[nn.Module] = []
    if kind == "pooled":
        for inputs, outputs in ((3, 32), (32, 64)):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
    elif kind == "strided":
        for inputs, outputs in ((3, 16), (16, 32), (32, 64), (64, 64)):
            layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.ReLU()]
    for layer in layers:
        if isinstance(layer, nn.Conv2d) and layer.bias is not None:
            # PyTorch's default shrinks the signal at each layer, which slows a short run.
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)
