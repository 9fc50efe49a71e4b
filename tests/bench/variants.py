"""Attention variants from the literature, each stated once, for bench_variants.py.

`score` and `keep` take positions as integer tensors, so they serve both a plain export and PyTorch's FlexAttention.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Extras = dict[str, Tensor]


class Variant(NamedTuple):
    name: str
    sizes: tuple[int, int, int, int, int, int]  # B, H, Hkv, S, T, D
    score: Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, Extras], Tensor] | None = (
        None  # (s, b, h, i, j, extras)
    )
    keep: Callable[[Tensor, Tensor, Tensor, Extras], Tensor] | None = None  # (b, i, j, extras)
    weights: Callable[[int], Extras] = lambda heads: {}  # stored in the model
    inputs: Callable[[int, int], Extras] = lambda batch, keys: {}  # fed at run time, each [B, T]
    additive: bool = True  # score(s) is s + score(0), so a peer may be handed it as a ready tensor
    sinks: bool = False  # the softmax has one more logit for each head, extras["sink"], with no value
    pointwise: Callable[[Tensor], Tensor] | None = None  # takes the place of the softmax


def causal(b: Tensor, i: Tensor, j: Tensor, x: Extras) -> Tensor:
    return j <= i


def slopes(heads: int) -> Extras:
    return {"slope": 2 ** (-8 * torch.arange(1, heads + 1) / heads)}


def right_padding(batch: int, keys: int) -> Extras:
    return {"valid": (torch.arange(keys) < torch.linspace(keys, keys // 2, batch)[:, None]).long()}


def documents(batch: int, keys: int) -> Extras:
    return {"document": (torch.rand(batch, keys) < 6 / keys).cumsum(1)}


def near_on_grid(b: Tensor, i: Tensor, j: Tensor, x: Extras) -> Tensor:
    return ((i // 48 - j // 48).abs() <= 3) & ((i % 48 - j % 48).abs() <= 3)


WORK = [
    Variant(
        "alibi",
        (1, 12, 12, 1024, 1024, 64),
        lambda s, b, h, i, j, x: s + x["slope"][h] * (j - i),
        causal,
        slopes,
    ),
    Variant(
        "alibi decode",
        (1, 16, 4, 1, 4096, 64),
        lambda s, b, h, i, j, x: s + x["slope"][h] * (j - i),
        causal,
        slopes,
    ),
    Variant(
        "cap and padding",
        (2, 8, 4, 768, 768, 128),
        lambda s, b, h, i, j, x: 30 * torch.tanh(s / 30),
        lambda b, i, j, x: (j <= i) & (x["valid"][b, j] > 0),
        inputs=right_padding,
        additive=False,
    ),
    Variant(
        "sinks and window",
        (1, 16, 2, 1024, 1024, 64),
        keep=lambda b, i, j, x: (j <= i) & (i - j < 128),
        weights=lambda heads: {"sink": torch.randn(heads)},
        sinks=True,
    ),
    Variant(
        "documents",
        (1, 8, 8, 2048, 2048, 64),
        keep=lambda b, i, j, x: (j <= i) & (x["document"][b, i] == x["document"][b, j]),
        inputs=documents,
    ),
    Variant(
        "relative table",
        (2, 8, 8, 512, 512, 64),
        lambda s, b, h, i, j, x: s + x["table"][h, (j - i).clamp(-64, 64) + 64],
        weights=lambda heads: {"table": torch.randn(heads, 129)},
    ),
    Variant("neighbourhood", (1, 4, 4, 2304, 2304, 32), keep=near_on_grid),
    Variant("sigmoid", (1, 12, 12, 1024, 1024, 64), keep=causal, pointwise=lambda s: torch.sigmoid(s - 7)),
]
