"""What surrounds attention, in its many spellings and near misses: norms, activations, rotary embedding, and
steps that look as if they did nothing."""

import math

import numpy as np
from random_graph import END


def norm(g, x, width):
    """RMSNorm or LayerNorm over the last of three axes."""
    narrow = g.dtype == np.float16
    dtype = np.float32 if narrow else g.dtype
    axis, is_centred = g.mostly(g.pick(-1, 2), 1, 0), g.chance(0.5)

    def number(value):
        return g.constant(value, dtype)

    def mean(y):
        if g.chance(0.8):
            return g.ReduceMean(y, axes=[axis])
        return g.Div(g.ReduceSum(y, axes=[axis]), number(g.mostly(width, width + 1)))

    wide = g.cast(x, dtype) if narrow or g.chance(0.2) else x
    y = g.expose(g.Sub(wide, mean(wide))) if is_centred else wide
    spread = g.mostly(y, wide)
    variance = mean(g.Mul(spread, spread) if g.chance(0.4) else g.Pow(spread, number(g.mostly(2, 4))))
    epsilon = number(g.pick(1e-5, 1e-6, 1e-2))
    root = (
        g.Sqrt(g.expose(g.Add(variance, epsilon)))
        if g.mostly(True, False)
        else g.Add(g.Sqrt(variance), epsilon)
    )
    y = g.pick(
        lambda: g.Div(y, root), lambda: g.Mul(y, g.Reciprocal(root)), lambda: g.Mul(y, g.Div(number(1), root))
    )()
    y = g.expose(g.cast(y, g.dtype) if narrow else y)
    for op, probability in [(g.Mul, 0.8), (g.Add, 0.7 if is_centred else 0.1)]:
        if g.chance(probability):
            y = op(y, g.weight(*g.mostly(g.pick([width], [1, 1, width]), [1], [])))
    return y


def activation(g, x):
    if g.chance(0.25):
        return g.Mul(
            x, g.Sigmoid(g.Mul(x, g.pick(1.702, -1.0, 0.0)) if g.chance(0.4) else g.mostly(x, g.Neg(x)))
        )
    if g.opset >= 20 and g.dtype != np.float64 and g.chance(0.2):
        return g.Gelu(x, approximate=g.pick("none", "tanh"))
    if g.dtype != np.float64 and g.chance(0.5):
        root = g.mostly(math.sqrt(2), 1.4, 2.0)
        gate = g.Erf(g.Div(x, root) if g.chance(0.5) else g.Mul(x, 1 / root))
    else:
        cube = g.Pow(x, g.mostly(3.0, 2.0)) if g.chance(0.5) else g.Mul(g.Mul(x, x), x)
        gate = g.Tanh(g.Mul(g.Add(x, g.Mul(cube, g.mostly(0.044715, 0.045))), math.sqrt(2 / math.pi)))
    gate, half = g.expose(g.Add(gate, g.mostly(1.0, 2.0))), g.mostly(0.5, 0.25)
    return g.pick(
        lambda: g.Mul(g.Mul(x, gate), half),
        lambda: g.Mul(g.Mul(x, half), gate),
        lambda: g.Mul(x, g.Mul(gate, half)),
    )()


def rotary(g, size, heads_first):
    """A function that rotates [B, heads, S, size], or [B, S, heads, size]."""
    turned = g.pick(size, size, size // 2)
    half, interleaved, is_paired = turned // 2, g.chance(0.4), g.chance(0.3)
    batch = g.pick("B", 1)

    def join(a, b, in_turn, leading):
        if not in_turn:
            return g.Concat(a, b, axis=-1)
        pairs = g.Concat(g.Unsqueeze(a, axes=[-1]), g.Unsqueeze(b, axes=[-1]), axis=-1)
        return g.Reshape(pairs, [0] * leading + [turned])

    angles = g.input([batch, "S", half])
    if not is_paired:
        angles = join(angles, g.mostly(angles, g.Neg(angles)), g.mostly(interleaved, not interleaved), 2)
    cos, sin = (g.Unsqueeze(g.node(op, [angles]), axes=[1 if heads_first else 2]) for op in ["Cos", "Sin"])

    def rotate(x):
        front, rest = g.split(x, [turned, size - turned]) if turned < size else (x, None)
        if g.mostly(interleaved, not interleaved):
            a, b = g.slice(front, 0, END, 2), g.slice(front, 1, END, 2)
        else:
            a, b = g.split(front, [half, half])
        a, b = g.mostly((a, b), (b, a), (a, a))
        if is_paired:
            y = join(g.Sub(g.Mul(a, cos), g.Mul(b, sin)), g.Add(g.Mul(b, cos), g.Mul(a, sin)), interleaved, 3)
        else:
            y = g.Add(
                g.Mul(front, cos), g.Mul(g.expose(join(g.Neg(b), a, interleaved, 3)), g.mostly(sin, cos))
            )
        return g.Concat(*g.mostly((y, rest), (rest, y)), axis=-1) if rest else y

    return rotate


def bait(g, x, width):
    """A step on [B, S, width] that clean-up may remove, or that only looks so."""

    def through_sequence():
        pieces = g.SplitToSequence(x, g.pick([width // 2] * 2, np.int64(width // 2)), axis=g.pick(-1, 2))
        return g.Concat(*(g.SequenceAt(pieces, np.int64(g.pick(0, 1, -1))) for _ in range(2)), axis=-1)

    return g.pick(
        lambda: g.Identity(x),
        lambda: g.Mul(x, g.pick(1.0, 1.01, -1.0)),
        lambda: g.pick(g.Add, g.Sub)(x, g.pick(0.0, 0.01)),
        lambda: g.Sub(0.0, x),
        lambda: g.cast(g.cast(x, g.pick(g.dtype, np.float64, bool)), g.dtype),
        lambda: g.Dropout(x),
        lambda: g.Concat(x, axis=g.pick(0, -1)),
        lambda: g.slice(x, 0, END, axis=g.pick(0, 1, 2)),
        lambda: g.slice(x, -1, -END, -1, axis=g.pick(0, 1, 2)),
        lambda: g.Transpose(g.Transpose(x, perm=[1, 2, 0]), perm=[2, 0, 1]),
        lambda: g.reshape(g.Transpose(x, perm=g.pick([1, 0, 2], [0, 2, 1])), "B", "S", width),
        lambda: g.reshape(g.Flatten(x, axis=g.pick(0, 1, 2)), "B", "S", width),
        lambda: g.Squeeze(g.Unsqueeze(x, axes=[1]), axes=[1]),
        lambda: g.Expand(x, g.shape(g.pick("B", 1), 1, width)),
        lambda: g.Tile(x, [1, 1, 1]),
        lambda: g.Add(g.Tanh(x), g.Tanh(x)),
        lambda: g.Sub(g.Softmax(x, axis=1), g.Softmax(x, axis=g.pick(1, 2))),
        lambda: g.Add(x, g.Sqrt(g.Abs(g.weight(width)))),
        lambda: g.Mul(x, g.cast(g.Div(g.Sub(g.size("S"), [g.pick(1, 4)]), [2]), g.dtype)),
        lambda: g.Where(g.Equal(g.size("S"), g.size("B")), x, g.Neg(x)),
        through_sequence,
    )()
