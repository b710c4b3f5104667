"""A MobileNet and a Llama decoder as a person writes them, for the PyTorch exports to be timed against."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

Module: Any = nn.Module
_MOBILENET_BLOCKS = [(2, 1), (4, 2), (4, 1), (8, 2), (8, 1), (16, 2), *[(16, 1)] * 5, (32, 2), (32, 1)]


def mobilenet(stem: int, classes: int) -> Any:
    """Returns MobileNet V1 with its batch normalizations folded. It pads evenly, which needs no copy."""
    layers = [nn.Conv2d(3, stem, 3, 2, 1), nn.ReLU6()]
    channels = stem
    for factor, stride in _MOBILENET_BLOCKS:
        layers += [nn.Conv2d(channels, channels, 3, stride, 1, groups=channels), nn.ReLU6()]
        layers += [nn.Conv2d(channels, factor * stem, 1), nn.ReLU6()]
        channels = factor * stem
    head = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, classes, 1), nn.Flatten(), nn.Softmax(-1)]
    return nn.Sequential(*layers, *head)


def _rotate(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


class _Layer(Module):  # type: ignore[misc]
    def __init__(self, width: int, hidden: int, groups: int, depth: int) -> None:
        super().__init__()
        self.depth = depth
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.query, self.output = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, groups * depth, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Any, cos: Any, sin: Any, positions: Any, mask: Any, keys: Any, values: Any) -> Any:
        y = self.attention_norm(x)
        q, k, v = (f(y).unflatten(-1, (-1, self.depth)).transpose(1, 2) for f in (self.query, self.key, self.value))
        keys = keys.index_copy(2, positions, _rotate(k, cos, sin))
        values = values.index_copy(2, positions, v)
        y = F.scaled_dot_product_attention(_rotate(q, cos, sin), keys, values, mask, enable_gqa=True)
        x = x + self.output(y.transpose(1, 2).flatten(2))
        y = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y)), keys, values


class Decoder(Module):  # type: ignore[misc]
    """It takes its caches and gives new ones, as a .tflite does."""

    def __init__(self, vocabulary: int, width: int, hidden: int, layers: int, groups: int, depth: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.layers = nn.ModuleList(_Layer(width, hidden, groups, depth) for _ in range(layers))
        self.norm = nn.RMSNorm(width, 1e-5)
        self.frequencies = nn.Buffer(1e5 ** (-torch.arange(0, depth, 2) / depth))
        nn.init.normal_(self.embedding.weight, std=0.02)

    def forward(self, tokens: Any, positions: Any, mask: Any, caches: list[Any]) -> Any:
        angles = (positions[:, None] * self.frequencies).repeat(1, 2)
        cos, sin = angles.cos(), angles.sin()
        x = self.embedding(tokens)
        new_caches = []
        for layer, cache in zip(self.layers, caches):
            x, *new_cache = layer(x, cos, sin, positions, mask, *cache)
            new_caches.append(new_cache)
        return new_caches, F.linear(self.norm(x), self.embedding.weight)
