"""Times the forms in which onnxruntime can compute one thing, which is what the rules of rules/lower/ort rest on.

Each line gives the speed of each form relative to the first. Graph optimization is off, so that a form runs as
written. Forms take turns on one thread, which is timed by its own CPU clock, and the least time of each counts.
"""

import re
import time
from functools import partial

import numpy as np
import onnx
import onnxruntime as ort
from timing import least_times

RNG = np.random.default_rng(0)


def draw(*shape):
    return RNG.standard_normal(shape, np.float32) / 8


def open_session(nodes, inputs, constants):
    used = set(re.findall(r"\w+", nodes))
    feed = {name: value for name, value in inputs.items() if name in used}
    ports = ", ".join(f"float{list(value.shape)} {name}" for name, value in feed.items())
    header = '<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(
        f"{header} g ({ports}) => (y) {{ {nodes.replace('ms.', 'com.microsoft.')} }}"
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, n) for n, x in constants.items() if n in used
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), options), feed


def compare(title, inputs, constants, forms):
    sessions = {name: open_session(nodes, inputs, constants) for name, nodes in forms.items()}
    calls = {name: partial(session.run, None, feed) for name, (session, feed) in sessions.items()}
    best = least_times(calls, 30, clock=time.thread_time)
    (first, base), *others = best.items()
    ratios = ", ".join(f"{name} {base / ms:.2f}x" for name, ms in others)
    print(f"{title}: {first} {1e3 * base:.0f} us; {ratios}", flush=True)


def layers():
    inputs = {"x": draw(8, 128, 384), "skip": draw(8, 128, 384)}
    constants = {"w": draw(384), "zero": np.float32(0), "last": np.array([-1]), "epsilon": np.float32(1e-5)}
    comparisons = {
        "LayerNorm": {
            "Sum and norm": "a = Add(x, w) b = Sum(a, skip) y = LayerNormalization(b, w, w)",
            "Skip": "y = ms.SkipLayerNormalization(x, skip, w, w, w)",
        },
        "RMSNorm": {
            "Add and norm": "a = Add(x, skip) y = SimplifiedLayerNormalization(a, w)",
            "Skip": 'y, "", "", a = ms.SkipSimplifiedLayerNormalization(x, skip, w)',
            "plain": """a = Add(x, skip) b = Mul(a, a) c = ReduceMean(b, last) d = Add(c, epsilon) e = Sqrt(d)
                        f = Reciprocal(e) g = Mul(a, f) y = Mul(g, w)""",
        },
        "GELU": {"BiasGelu": "y = ms.BiasGelu(x, w)", "Add and Gelu": "a = Add(x, w) y = Gelu(a)"},
        "tanh GELU": {
            "FastGelu": "y = ms.FastGelu(x, w)",
            "Add and Gelu": 'a = Add(x, w) y = Gelu <approximate = "tanh"> (a)',
        },
        "SiLU": {"QuickGelu": "y = ms.QuickGelu <alpha = 1.0> (x)", "plain": "a = Sigmoid(x) y = Mul(x, a)"},
        "guard": {
            "ThresholdedRelu": "y = ThresholdedRelu <alpha = -inf> (x)",
            "IsNaN and Where": "a = IsNaN(x) y = Where(a, zero, x)",
        },
    }
    for title, forms in comparisons.items():
        compare(title, inputs, constants, forms)


def encoder(batch, tokens, heads, size):
    hidden = heads * size
    inputs = {"x": draw(batch, tokens, hidden), "mask": draw(batch, 1, tokens, tokens)}
    constants = {name: draw(hidden, hidden) for name in ("wq", "wk", "wv")}
    constants |= {"weights": draw(hidden, 3 * hidden), "biases": draw(3 * hidden), "bias": draw(hidden)}
    constants["padding"] = np.ones((batch, tokens), np.int32)
    products = "a = MatMul(x, wq) b = MatMul(x, wk) c = MatMul(x, wv)"
    sums = f"{products} q = Add(a, bias) k = Add(b, bias) v = Add(c, bias)"
    attend = f"y = ms.MultiHeadAttention <num_heads = {heads}>"
    forms = {
        "Attention": f'y = ms.Attention <num_heads = {heads}> (x, weights, biases, "", "", mask)',
        "MHA": f'{sums} {attend} (q, k, v, "", "", mask)',
        "MHA with biases": f'{products} {attend} (a, b, c, biases, "", mask)',
        "MHA with key_padding_mask": f'{sums} {attend} (q, k, v, "", padding)',
    }
    compare(f"encoder {batch, tokens, heads, size}", inputs, constants, forms)


def decoder(tokens, past, heads, kv_heads, size):
    group, total = heads // kv_heads, past + tokens
    mask = np.where(np.arange(total) <= np.arange(past, total)[:, None], 0, -np.inf).astype(np.float32)
    inputs = {"q": draw(1, tokens, heads * size), "mask": np.tile(mask, (1, 1, group, 1))}
    inputs |= {name: draw(1, tokens, kv_heads * size) for name in ("k", "v")}
    inputs |= {name: draw(1, kv_heads, past, size) for name in ("pk", "pv")}
    constants = {
        "last": np.array([total - 1], np.int32),
        "total": np.array([total], np.int32),
        "split": np.array([1, tokens, kv_heads, group, size]),
        "folded": np.array([1, group * tokens, kv_heads * size]),
        "unfolded": np.array([1, group, tokens, kv_heads, size]),
    }
    attend = f"keys, values = ms.MultiHeadAttention <num_heads = {kv_heads}"
    forms = {
        "MHA": f"""a = Reshape(q, split) b = Transpose <perm = [0, 3, 1, 2, 4]> (a) c = Reshape(b, folded)
                   z, {attend}> (c, k, v, "", "", mask, pk, pv)
                   d = Reshape(z, unfolded) y = Transpose <perm = [0, 2, 3, 1, 4]> (d)""",
        "GQA": f"""y, keys, values = ms.GroupQueryAttention <num_heads = {heads}, kv_num_heads = {kv_heads}>
                     (q, k, v, pk, pv, last, total)""",
    }
    if group == 1:
        forms["MHA"] = f'y, {attend}> (q, k, v, "", "", mask, pk, pv)'
        forms["unidirectional"] = f'y, {attend}, unidirectional = 1> (q, k, v, "", "", "", pk, pv)'
    compare(f"decoder {tokens, past, heads, kv_heads, size}", inputs, constants, forms)


if __name__ == "__main__":
    print("onnxruntime", ort.__version__)
    layers()
    encoder(8, 128, 12, 32)
    encoder(1, 512, 12, 64)
    decoder(1, 2048, 9, 3, 64)
    decoder(256, 0, 9, 3, 64)
    decoder(1024, 0, 9, 3, 64)
    decoder(512, 0, 12, 12, 64)
