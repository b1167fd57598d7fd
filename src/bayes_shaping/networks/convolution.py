"""The default network for images: that of Mnih and others (2015). Importing this imports torch."""

import math
from typing import Any

import torch
from torch import nn

from bayes_shaping.tasks.spaces import has_channels_last


class Convolutional(nn.Module):
    """Takes images as flat rows of numbers from 0 to 255."""

    def __init__(self, shape: Any, outputs: int, last_gain: float = 1.0) -> None:
        super().__init__()
        self.shape = tuple(map(int, shape))
        blank = self.planes(torch.zeros(1, math.prod(self.shape)))
        self.layers = nn.Sequential(nn.Conv2d(blank.shape[1], 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU())
        self.layers.extend([nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten()])
        self.layers.extend([nn.Linear(self.layers(blank).shape[1], 512), nn.ReLU(), nn.Linear(512, outputs)])
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.orthogonal_(layer.weight, last_gain if layer is self.layers[-1] else math.sqrt(2))
                nn.init.zeros_(layer.bias)

    def planes(self, rows: torch.Tensor) -> torch.Tensor:
        images = rows.reshape(-1, *self.shape)
        if has_channels_last(self.shape):
            images = images.movedim(-1, -3)
        return images.reshape(len(rows), -1, *images.shape[-2:]) / 255

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.layers(self.planes(rows))
