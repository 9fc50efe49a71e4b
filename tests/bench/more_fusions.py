"""More small fusions, of other kinds and sizes than those that programs were first tuned to.

Each is a function of PyTorch, the sizes of its inputs, and those of its weights.
"""

import torch
from fusions import Fusion
from torch.nn import functional as F


def rms(x):
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6)


def interleaved_rotary(x, cos, sin):
    even, odd = x[..., ::2], x[..., 1::2]
    return torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2)


def channel_norm(x, gain, bias):
    centred = x - x.mean(1, keepdim=True)
    return centred / torch.sqrt((centred * centred).mean(1, keepdim=True) + 1e-6) * gain + bias


def fake_quantize(x):
    groups = x.reshape(x.shape[0], -1, 32)
    scale = groups.abs().amax(-1, keepdim=True) / 7 + 1e-8
    return (torch.round(groups / scale) * scale).reshape(x.shape)


def short_convolution(x, taps):
    padded = F.pad(x, (0, 0, 3, 0))
    return F.silu(sum(padded[:, i : i + x.shape[1]] * taps[i] for i in range(4)))


def token_shift(x, mix):
    return x + (F.pad(x, (0, 0, 1, 0))[:, :-1] - x) * mix


def geglu(x):
    gate, up = x.chunk(2, -1)
    return F.gelu(gate, approximate="tanh") * up


def entropy(x):
    logs = F.log_softmax(x, -1)
    return -(logs.exp() * logs).sum(-1)


WORK = [
    Fusion(
        "sandwich norm", lambda x, skip, a, b: rms(skip + rms(x) * a) * b, [(384, 2304)] * 2, [(2304,)] * 2
    ),
    Fusion("interleaved rotary", interleaved_rotary, [(384, 24, 64), (384, 1, 32), (384, 1, 32)], []),
    Fusion("channel norm", channel_norm, [(2, 96, 56, 56)], [(96, 1, 1)] * 2),
    Fusion("group norm", lambda x, g, b: F.silu(F.group_norm(x, 32, g, b)), [(2, 320, 32, 32)], [(320,)] * 2),
    Fusion("fake quantize", fake_quantize, [(200, 3072)], []),
    Fusion("short convolution", short_convolution, [(2, 256, 1536)], [(4, 1536)]),
    Fusion("token shift", token_shift, [(2, 300, 1024)], [(1024,)]),
    Fusion("geglu", geglu, [(200, 8192)], []),
    Fusion("entropy", entropy, [(24, 32000)], []),
    Fusion("dynamic tanh", lambda x, g, b: torch.tanh(0.5 * x) * g + b, [(788, 768)], [(768,)] * 2),
    Fusion("cosine", lambda x, y: F.cosine_similarity(x, y, -1), [(2000, 384)] * 2, []),
    Fusion("expert mix", lambda x, w: (x * w.softmax(1)).sum(1), [(128, 8, 1024), (128, 8, 1)], []),
    Fusion("pixel shuffle", lambda x, b: F.pixel_shuffle(F.relu(x + b), 2), [(2, 64, 64, 64)], [(64, 1, 1)]),
]
