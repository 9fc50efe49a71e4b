"""More attention variants for bench_variants.py, which takes this file as `--work`."""

import math

import torch
from variants import Variant, causal, right_padding, slopes


def bucket(distance):
    """T5's: exact up to 8, and logarithmic up to 128, on each side."""
    size = distance.abs()
    far = 8 + (torch.log(size.clamp(min=1).float() / 8) / math.log(16) * 8).long()
    return (distance > 0).long() * 16 + torch.where(size < 8, size, far.clamp(max=15))


def forgetting(batch, keys):
    return {"decay": torch.nn.functional.logsigmoid(torch.randn(batch, keys) + 3).cumsum(1)}


def prefix(batch, keys):
    return {"prefix": (torch.arange(keys) < torch.linspace(keys // 8, keys // 2, batch)[:, None]).long()}


def grid_offset(i, j):
    return (i // 32 - j // 32).clamp(-31, 31) * 63 + i % 32 - j % 32 + 31 * 64


WORK = [
    Variant(
        "buckets",
        (2, 8, 8, 512, 512, 64),
        lambda s, b, h, i, j, x: s + x["table"][bucket(j - i), h],
        weights=lambda heads: {"table": torch.randn(32, heads)},
    ),
    Variant(
        "log distance",
        (1, 12, 12, 1024, 1024, 64),
        lambda s, b, h, i, j, x: s - 4 * x["slope"][h] * torch.log(1 + 0.5 * (i - j).abs()),
        causal,
        slopes,
    ),
    Variant(
        "forgetting",
        (1, 8, 8, 1536, 1536, 64),
        lambda s, b, h, i, j, x: s + x["decay"][b, i] - x["decay"][b, j],
        causal,
        inputs=forgetting,
    ),
    Variant(
        "prefix",
        (2, 8, 2, 1024, 1024, 64),
        keep=lambda b, i, j, x: (j <= i) | (x["prefix"][b, j] > 0),
        inputs=prefix,
    ),
    Variant(
        "streaming", (1, 8, 8, 2048, 2048, 64), keep=lambda b, i, j, x: (j <= i) & ((j < 4) | (i - j < 256))
    ),
    Variant("chunks", (1, 16, 4, 2048, 2048, 128), keep=lambda b, i, j, x: (j <= i) & (i // 384 == j // 384)),
    Variant(
        "dilated",
        (1, 8, 8, 2048, 2048, 64),
        keep=lambda b, i, j, x: ((i - j).abs() <= 256) & ((i - j) % 2 == 0),
    ),
    Variant(
        "global and local",
        (1, 12, 12, 2048, 2048, 64),
        keep=lambda b, i, j, x: ((i - j).abs() <= 128) | (i % 512 == 0) | (j % 512 == 0),
    ),
    Variant(
        "grid table",
        (1, 6, 6, 1024, 1024, 64),
        lambda s, b, h, i, j, x: s + x["table"][h, grid_offset(i, j)],
        weights=lambda heads: {"table": torch.randn(heads, 63 * 63)},
    ),
    Variant(
        "scaled by length",
        (1, 12, 4, 1024, 1024, 64),
        lambda s, b, h, i, j, x: s * (0.2 * torch.log(i + 2.0)),
        causal,
        additive=False,
    ),
    Variant(
        "retention",
        (1, 8, 8, 1024, 1024, 64),
        lambda s, b, h, i, j, x: torch.where(j <= i, s * torch.exp(-x["slope"][h] * (i - j).abs()), 0.0),
        weights=slopes,
        pointwise=lambda s: s,
    ),
    Variant(
        "squared relu", (2, 8, 8, 768, 768, 96), keep=causal, pointwise=lambda s: torch.relu(s) ** 2 / 768
    ),
    Variant(
        "sinks decode",
        (4, 16, 2, 1, 2048, 64),
        keep=lambda b, i, j, x: x["valid"][b, j] > 0,
        weights=lambda heads: {"sink": torch.randn(heads)},
        inputs=right_padding,
        sinks=True,
    ),
]
