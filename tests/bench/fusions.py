"""Fusions that serving stacks write by hand, each as a few lines of PyTorch, for bench_fusions.py."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Fusion(NamedTuple):
    name: str
    function: Callable[..., Tensor]  # of the inputs, then the weights
    inputs: list[tuple[int, ...]]  # the first axis stays open in the export
    weights: list[tuple[int, ...]]


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * gain


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def clamped_swiglu(x: Tensor) -> Tensor:
    gate, up = x[:, ::2].clamp(max=7), x[:, 1::2].clamp(-7, 7)
    return (up + 1) * gate * torch.sigmoid(1.702 * gate)


def response_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    energy = torch.sqrt((x * x).sum(1, keepdim=True))
    return gain * (x * energy / (energy.mean(-1, keepdim=True) + 1e-6)) + bias + x


WORK = [
    Fusion("residual norm", lambda x, skip, gain: rms_norm(x + skip, gain), [(512, 2048)] * 2, [(2048,)]),
    Fusion(
        "norm and rotary",
        lambda x, cos, sin, gain: rotate(rms_norm(x, gain), cos, sin),
        [(512, 16, 128), (512, 1, 64), (512, 1, 64)],
        [(128,)],
    ),
    Fusion("clamped swiglu", clamped_swiglu, [(256, 5760)], []),
    Fusion(
        "modulated norm",
        lambda x, shift, scale: F.layer_norm(x, (1152,)) * (1 + scale) + shift,
        [(2, 256, 1152), (2, 1, 1152), (2, 1, 1152)],
        [],
    ),
    Fusion("capped log softmax", lambda x: F.log_softmax(30 * torch.tanh(x / 30), -1), [(16, 49152)], []),
    Fusion("snake", lambda x, a: x + torch.sin(a * x) ** 2 / (a * a + 0.1), [(1, 128, 8000)], [(128, 1)]),
    Fusion("response norm", response_norm, [(2, 784, 384)], [(384,), (384,)]),
    Fusion(
        "gated norm, decode", lambda x, z, gain: rms_norm(x * F.silu(z), gain), [(1, 4096)] * 2, [(4096,)]
    ),
]
