"""A seeded transformer block around one attention, or around something that nearly is one."""

import numpy as np
import random_layers as layers
from random_graph import Graph


def some_kept(numbers, sizes):
    """Padding on either side, and rows with nothing left."""
    return numbers.random(sizes) < numbers.choice([0.0, 0.4, 0.8, 1.0], [*sizes[:-1], 1])


class Block:
    def __init__(self, g):
        self.g = g
        self.kv_heads, self.group = g.pick(1, 2, 2, 3), g.pick(1, 1, 2, 3)
        self.heads, self.size = self.kv_heads * self.group, g.pick(4, 8, 16)
        self.value_size = g.pick(*[self.size] * 5, 6)
        self.width = self.heads * self.size
        self.is_cross, self.has_past = g.chance(0.2), g.chance(0.4)
        self.new_keys = "T" if self.is_cross else "S"
        self.alive = None
        self.keys = f"P+{self.new_keys}" if self.has_past else self.new_keys

    # ---- Queries, keys and values ----

    def project(self, x, width):
        g = self.g
        y = g.MatMul(x, g.weight(self.width, width, scale=self.width**-0.5))
        return g.Add(y, g.weight(width)) if g.chance(0.4) else y

    def heads_of(self, x):
        """Queries, keys and values as [B, heads, tokens, size]."""
        g = self.g
        layout = [(self.heads, self.size), (self.kv_heads, self.size), (self.kv_heads, self.value_size)]
        widths, tokens = [heads * size for heads, size in layout], ["S", self.new_keys, self.new_keys]
        if not self.is_cross and g.chance(0.3):
            flat = g.split(self.project(x, sum(widths)), widths)
        else:
            memory = g.input(["B", "T", self.width]) if self.is_cross else x
            flat = [
                self.project(source, width) for source, width in zip([x, memory, memory], widths, strict=True)
            ]
        heads_first = g.chance(0.7)
        is_rotated = not self.is_cross and g.dtype != np.float64 and g.chance(0.4)
        rotate = layers.rotary(g, self.size, heads_first) if is_rotated else lambda x: x
        for i, (heads, size) in enumerate(layout):
            y = g.reshape(flat[i], "B", tokens[i], heads, size)
            y = rotate(y) if i < 2 and not heads_first else y
            y = (
                g.Transpose(y, perm=[0, 2, 1, 3])
                if g.mostly(True, False)
                else g.reshape(y, "B", heads, tokens[i], size)
            )
            yield g.expose(rotate(y) if i < 2 and heads_first else y)

    def cached(self, x, size):
        g = self.g
        past = g.input(["B", self.kv_heads, "P", size])
        joined = g.Concat(*g.mostly((past, x), (x, past)), axis=g.pick(2, -2))
        if g.chance(0.8):
            g.outputs.append(joined)
        return joined

    def repeated(self, x, size, way):
        g, group = self.g, self.group
        if way == "tile":
            return g.Tile(x, [1, group, 1, 1])
        if way == "concat":
            return g.Concat(*[x] * group, axis=1)
        if way == "gather":
            return g.Gather(x, [head // group for head in range(self.heads)], axis=1)
        apart = ["B", self.kv_heads, self.keys, size]
        axis = 2 if way == "in a row" else 1
        apart.insert(axis, group)
        spread = g.Expand(g.Unsqueeze(x, axes=[axis]), g.shape(*apart))
        return g.expose(g.reshape(spread, "B", self.heads, self.keys, size))

    # ---- Masks ----

    def positions(self, start, end):
        g = self.g
        return g.Range(*(g.Squeeze(g.size(size), axes=[0]) for size in [start, end]), np.int64(1))

    def causal(self):
        g = self.g
        first = g.mostly("P", 0) if self.has_past else 0
        shift, window = g.mostly(0, -1, 1), g.pick(0, 0, 0, 1, 2, 4096)
        if g.opset >= 14 and not window and g.chance(0.4):
            ones = g.Expand(g.constant(1, np.float32), g.shape("S", self.keys))
            diagonal = g.Squeeze(g.Add(g.size(first), [shift]), axes=[0])
            return g.cast(g.Trilu(ones, diagonal, upper=g.mostly(0, 1)), bool)
        rows = g.Unsqueeze(g.Add(self.positions(0, "S"), g.Add(g.size(first), [shift])), axes=[1])
        columns = self.positions(0, self.keys)
        seen = (
            g.LessOrEqual(columns, rows)
            if g.opset >= 12 and g.chance(0.5)
            else g.Not(g.Greater(columns, rows))
        )
        return g.And(seen, g.Greater(columns, g.Sub(rows, np.int64(window)))) if window else seen

    def mask_shape(self):
        shapes = [
            ["B", 1, 1],
            ["B", 1, "S"],
            ["B", self.heads, "S"],
            [1, self.heads, 1],
            [self.heads, "S"],
            ["S"],
            [],
        ]
        return [*self.g.pick(*shapes), self.g.mostly(self.keys, 1)]

    def keep(self):
        g = self.g
        given = g.pick(
            lambda: g.input(self.mask_shape(), bool, some_kept),
            lambda: g.Unsqueeze(g.cast(g.input(["B", self.keys], np.int64, some_kept), bool), axes=[1, 2]),
        )
        keep = g.pick(given, given, self.causal, lambda: g.And(self.causal(), given()))()
        return g.Expand(keep, g.shape("B", g.pick(1, self.heads), "S", self.keys)) if g.chance(0.2) else keep

    def fill(self):
        g = self.g
        fill = g.mostly(
            g.pick(-np.inf, np.finfo(g.dtype).min, -1e4 if g.dtype == np.float16 else -1e9, -1e4), -3.0, 0.0
        )
        if fill == -1e4:  # a dead row's scores are then rounded to 2^-10
            g.tolerance = max(g.tolerance, 5e-3)
        return float(fill)

    def bias(self):
        g = self.g
        return g.pick(
            lambda: g.input(self.mask_shape()),
            lambda: g.Where(self.keep(), 0.0, self.fill()),
            lambda: g.Where(self.keep(), 0.0, self.fill()),
            lambda: g.Mul(
                g.Sub(1.0, g.cast(self.keep(), g.dtype)), max(self.fill(), float(np.finfo(g.dtype).min))
            ),
        )()

    def biased(self, x):
        g, bias = self.g, self.bias()
        # onnxruntime adds float16 in float32 here and there, which decides what a row of large biases gives.
        if g.dtype == np.float16:
            self.alive = g.Greater(g.ReduceMax(g.cast(bias, np.float32), axes=[-1]), np.float32(-100))
        return g.Add(x, bias)

    def masked(self, x):
        g = self.g
        return g.pick(
            lambda: self.biased(x),
            lambda: self.biased(x),
            lambda: g.Where(self.keep(), x, self.fill()),
            lambda: g.Where(g.Not(self.keep()), self.fill(), x),
        )()

    # ---- Attention ----

    def scaled(self, x, factor):
        g = self.g
        return (
            g.Div(x, 1 / factor)
            if factor and g.chance(0.4)
            else g.Mul(x, g.constant(g.mostly(factor, [factor]), g.dtype))
        )

    def capped(self, x):
        cap = self.g.pick(2.0, 30.0)
        return self.scaled(self.g.Tanh(self.scaled(x, 1 / cap)), self.g.mostly(cap, -cap, 1.0))

    def weights(self, x, rank):
        g = self.g
        if g.chance(0.1):
            x = g.Sub(x, g.ReduceMax(x, axes=[g.mostly(-1, -2)]))
        is_widened = g.chance(0.6 if g.dtype == np.float16 else 0.1) and g.dtype != np.float64
        axis = g.mostly(g.pick(-1, rank - 1), rank - 2, 1)
        p = g.expose(g.Softmax(g.cast(x, np.float32) if is_widened else x, axis=axis))
        p = g.cast(p, g.dtype) if is_widened else p
        if g.chance(0.3):
            p = g.Where(g.IsNaN(p), g.mostly(0.0, 0.5), p)
        return g.mostly(lambda: p, lambda: g.Mul(p, 2.0), lambda: g.Dropout(p))()

    def plain(self, q, k, v):
        g = self.g
        if self.group > 1 and (self.kv_heads > 1 or g.chance(0.5)):
            way = g.pick("in a row", "in a row", "in a row", "in turn", "tile", "concat", "gather")
            k, v = (
                self.repeated(k, self.size, way),
                self.repeated(v, self.value_size, g.mostly(way, "tile", "in a row")),
            )
            form = g.pick("4d", "4d", "4d", "3d", "einsum" if g.opset >= 12 else "4d")
        else:
            form = g.pick("4d", "4d", "3d", "einsum" if g.opset >= 12 else "4d") if self.group == 1 else "4d"
        scale = g.mostly(self.size**-0.5, 0.0, -0.5, 1.0)
        place = g.pick(
            "q", "k", "both" if scale > 0 else "q", "scores", "scores", "after the mask", "nowhere"
        )
        q = self.scaled(q, scale**0.5 if place == "both" else scale) if place in ("q", "both") else q
        k = self.scaled(k, scale**0.5 if place == "both" else scale) if place in ("k", "both") else k
        matrices = ("B", self.heads)
        if form == "einsum":
            x = g.Einsum(q, k, equation=g.pick("bhsd,bhtd->bhst", "...sd,...td->...st"))
        elif form == "3d":
            kt = g.Transpose(g.reshape(k, matrices, self.keys, self.size), perm=[0, 2, 1])
            x = g.MatMul(g.reshape(q, matrices, "S", self.size), kt)
            x = g.reshape(x, "B", self.heads, "S", self.keys)
        else:
            x = g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2]))
        steps = [self.capped] * g.chance(0.15) + [self.masked] * g.pick(
            0, 1, 1, 1, 1 if g.dtype == np.float16 else 2
        )
        if place in ("scores", "after the mask"):
            steps.insert(0 if place == "scores" else len(steps), lambda x: self.scaled(x, scale))
        if g.chance(0.05):
            steps.append(lambda x: g.Max(x, float(np.finfo(g.dtype).min)))
        if g.chance(0.05):
            g.random.shuffle(steps)
        for step in steps:
            x = step(g.expose(x, 0.02))
        if form == "3d":
            p = self.weights(g.reshape(x, matrices, "S", self.keys), 3)
            y = g.MatMul(p, g.reshape(v, matrices, self.keys, self.value_size))
            return g.reshape(y, "B", self.heads, "S", self.value_size)
        p = self.weights(x, 4)
        return g.Einsum(p, v, equation="bhst,bhtd->bhsd") if form == "einsum" else g.MatMul(p, v)

    def standard_op(self, q, k, v):
        g = self.g
        if self.group > 1 and g.chance(0.5):
            k, v = self.repeated(k, self.size, "in a row"), self.repeated(v, self.value_size, "in a row")
        attributes = {
            "scale": g.pick(None, 0.3),
            "softcap": g.pick(None, None, None, 2.0),
            "is_causal": g.pick(0, 0, 1),
        }
        mask = g.pick(lambda: None, self.keep, self.bias)()
        g.leaves_dead_rows_to_runtime = mask is not None
        return g.Attention(
            q, k, v, *([g.Expand(mask, g.shape("S", self.keys))] if mask else []), **attributes
        )

    def attend(self, x):
        g = self.g
        q, k, v = self.heads_of(x)
        if self.has_past:
            k, v = self.cached(k, self.size), self.cached(v, self.value_size)
        is_op = g.opset >= 23 and g.dtype != np.float64 and g.chance(0.5)
        y = self.standard_op(q, k, v) if is_op else self.plain(q, k, v)
        y = g.Where(self.alive, y, 0.0) if self.alive else y
        g.outputs.append(g.reshape(g.Transpose(y, perm=[0, 2, 1, 3]), "B", "S", self.heads * self.value_size))


def random_block(seed):
    g = Graph(seed)
    block = Block(g)
    x = g.input(["B", "S", block.width])
    for _ in range(g.pick(0, 1, 2, 3)):
        x = g.pick(
            lambda x: layers.bait(g, x, block.width),
            lambda x: layers.bait(g, x, block.width),
            lambda x: layers.norm(g, x, block.width),
            lambda x: layers.norm(g, g.expose(g.Add(block.project(x, block.width), x), 0.5), block.width),
            lambda x: layers.activation(g, block.project(x, block.width)),
        )(x)
        g.expose(x, 0.3)
    block.attend(x)
    return g
