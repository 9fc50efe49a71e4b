"""Lowers single nodes of every kind for each target, and runs the result in onnxruntime against float64 numpy.

A rule's check follows the specification and moonfuse's model of onnxruntime; only this meets the real kernels.
"""

import itertools

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper

LOWEST = float(np.finfo(np.float32).min)
CAUSAL = {"causal": 1, "align": "end"}
# Batch, new tokens, past: several tokens of a batch after a past, decoding, an empty past, and the least of all.
SIZES = [(2, 5, 3), (3, 1, 6), (2, 7, 0), (1, 4, 2), (1, 1, 0)]


@pytest.fixture
def lower(moonfuse, tmp_path):
    """Rewrites a graph whose inputs are {name: (type, shape)}. Gives its op types, and a function that runs it."""

    def rewrite(nodes, inputs, outputs=("y",), constants=None, target="ort", opset=18, flags=()):
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
            for name, (dtype, shape) in inputs.items()
        ]
        weights = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
        graph = helper.make_graph(nodes, "g", ports, [onnx.ValueInfoProto(name=n) for n in outputs], weights)
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("moonfuse", 1)]
        source, result = tmp_path / "in.onnx", tmp_path / "out.onnx"
        onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), source)
        moonfuse("rewrite", source, "-o", result, "--strict", "--target", target, *flags)
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 2, 4
        session = ort.InferenceSession(result, options)
        kept = [node for node in onnx.load(result).graph.node if not node.name.startswith("size_guard_")]
        return [node.op_type for node in kept], lambda feed: session.run(None, feed)

    return rewrite


def draw(inputs, **sizes):
    rng = np.random.default_rng(0)
    return {
        name: rng.standard_normal([sizes.get(size, size) for size in shape]).astype(dtype)
        for name, (dtype, shape) in inputs.items()
    }


def assert_close(found, wanted, dtype=np.float32):
    error = 2e-2 if dtype == np.float16 else 1e-4
    for got, want in zip(found, wanted, strict=False):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, atol=error, rtol=error)


# ---- Attention ----


def attend(feed, scale=None, softcap=0, mask_fill=-np.inf, causal=0, align="start", window=0, dead_row="nan"):
    q = feed["q"].astype(float)
    keys, values = (np.concatenate([feed[n] for n in (f"past_{x}", x) if n in feed], 2) for x in "kv")
    group = q.shape[1] // keys.shape[1]
    scores = q @ keys.repeat(group, 1).swapaxes(2, 3) * (q.shape[3] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    if (mask := feed.get("mask")) is not None:
        scores = np.where(mask, scores, mask_fill) if mask.dtype == bool else scores + mask
    if causal:
        queries, total = scores.shape[2:]
        behind = np.arange(queries)[:, None] + (total - queries) * (align == "end") - np.arange(total)
        scores = np.where((behind >= 0) & (behind < (window or np.inf)), scores, -np.inf)
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
    return (np.nan_to_num(weights) if dead_row == "zero" else weights) @ values.repeat(group, 1), keys, values


def padded_on_the_left(mask, fill):
    """Hides most keys of the first sequence, so that its first queries see none, and all of the last one."""
    keep = np.ones(mask.shape, bool)
    if mask.ndim:
        (keep[0] if mask.ndim > 1 else keep)[..., : mask.shape[-1] * 2 // 3] = False
    if mask.ndim > 1 and len(mask) > 1:
        keep[-1] = False
    return keep if mask.dtype == bool else np.where(keep, mask, fill).astype(mask.dtype)


@pytest.fixture
def check_sdpa(lower):
    """Asserts that SDPA becomes `form`, and that this computes the same at each size and with each kind of dead row."""

    def check(form, attributes, heads=(4, 2), size=(8, 8), batch="B", tokens="S", past=False, presents=True,
              mask=None, mask_type=None, dtype=np.float32, sizes=SIZES, **options):  # fmt: skip
        inputs = {"q": (dtype, [batch, heads[0], tokens, size[0]])}
        for name, width in zip("kv", size, strict=True):
            inputs[name] = (dtype, [batch, heads[1], tokens, width])
            if past:
                inputs[f"past_{name}"] = (dtype, [batch, heads[1], "P", width])
        if mask is not None:
            inputs["mask"] = (
                mask_type or dtype,
                [{"B": batch, "S": tokens}.get(axis, axis) for axis in mask],
            )
        names = [name if name in inputs else "" for name in ("q", "k", "v", "mask", "past_k", "past_v")]
        outputs = ["y", "", "keys", "values"] if past and presents else ["y"]
        node = helper.make_node("SDPA", names, outputs, domain="moonfuse", **attributes)
        ops, run = lower([node], inputs, [name for name in outputs if name], **options)
        assert form in ops
        fills = [-np.inf, LOWEST] if mask is not None and dtype == np.float32 else [-np.inf]
        for (b, s, p), fill in itertools.product(sizes, fills):
            total = (s if tokens == "S" else tokens) + p * past
            feed = draw(inputs, B=b, S=s, P=p, T=total, H=4, K=2)
            if mask is not None:
                feed["mask"] = padded_on_the_left(feed["mask"], fill)
            assert_close(run(feed), attend(feed, **attributes), dtype)

    return check


MASKS = [
    [],
    ["T"],
    ["S", "T"],
    [4, "S", "T"],
    [4, 1, 1],
    ["B", 1, 1, "T"],
    ["B", 1, "S", "T"],
    ["B", 4, "S", "T"],
]
PADDING = ["B", 1, 1, "T"]
ATTENTION = [
    *({"attributes": {}, "mask": mask, "past": True} for mask in MASKS),
    {"attributes": {}},
    {"attributes": {"scale": -0.5}, "heads": (2, 2), "opset": 11},
    {"attributes": {"dead_row": "zero"}, "mask": PADDING, "heads": (3, 1), "opset": 11},
    {"attributes": {}, "size": (8, 6), "mask": PADDING},
    {"attributes": {}, "size": (5, 12), "past": True},
    {"attributes": {}, "past": True, "presents": False},
    {"attributes": {"dead_row": "zero"}, "mask": PADDING, "past": True, "dtype": np.float16},
    {"attributes": {"mask_fill": LOWEST}, "mask": PADDING, "mask_type": bool, "past": True},
    {"attributes": CAUSAL, "past": True},
    {"attributes": {"causal": 1}, "past": True},
    {"attributes": CAUSAL | {"window": 3}, "past": True},
    {"attributes": CAUSAL, "mask": PADDING, "past": True},
    {"attributes": CAUSAL | {"dead_row": "zero"}, "mask": PADDING, "mask_type": bool, "past": True},
    {"attributes": CAUSAL, "tokens": 16},
    {"attributes": CAUSAL, "size": (12, 12)},
]


@pytest.mark.parametrize("case", ATTENTION, ids=str)
@pytest.mark.parametrize(("target", "form"), [("ort", "MultiHeadAttention"), ("onnx", "Attention")])
def test_attention(check_sdpa, target, form, case):
    check_sdpa(form, target=target, **case)


@pytest.mark.parametrize(
    ("form", "case"),
    [
        ("MultiHeadAttention", {"attributes": CAUSAL, "heads": (2, 2), "past": True}),
        ("MultiHeadAttention", {"attributes": {}, "mask": PADDING, "past": True}),
        ("GroupQueryAttention", {"attributes": CAUSAL | {"window": 3}, "dtype": np.float16}),
        ("GroupQueryAttention", {"attributes": CAUSAL, "past": True, "batch": 1, "dtype": np.float16}),
        ("Attention", {"attributes": CAUSAL, "past": True, "dtype": np.float16}),
        ("Attention", {"attributes": {"dead_row": "zero"}, "mask": PADDING, "dtype": np.float16}),
    ],
    ids=str,
)
def test_attention_for_cuda(check_sdpa, form, case):
    check_sdpa(form, target="cuda", **case)


@pytest.mark.parametrize("case", [{"attributes": {"scale": 0.0}}, {"attributes": {"softcap": 2.0}}], ids=str)
def test_attention_that_only_the_standard_op_has(check_sdpa, case):
    check_sdpa("Attention", target="onnx", past=True, **case)


CAPPED = CAUSAL | {"softcap": 2.0}
LONG = [(2, 700, 0)]  # onnxruntime works through such a prompt in tiles


@pytest.mark.parametrize(
    "case",
    [
        {"attributes": CAUSAL, "sizes": SIZES + LONG},
        {"attributes": {"causal": 1, "scale": -0.5}, "opset": 11},
        {"attributes": CAUSAL | {"window": 3}, "sizes": SIZES + LONG},
        {"attributes": CAUSAL, "mask": PADDING, "sizes": SIZES + LONG},
        {"attributes": CAUSAL | {"dead_row": "zero", "window": 2}, "mask": PADDING},
        {"attributes": CAUSAL | {"mask_fill": LOWEST}, "mask": PADDING, "mask_type": bool},
        {"attributes": CAUSAL, "mask": ["B", 4, "S", "T"]},
        {"attributes": CAUSAL, "mask": [4, "S", "T"]},
        {"attributes": CAUSAL, "mask": PADDING, "dtype": np.float16},
        {"attributes": CAPPED, "heads": (2, 2), "mask": PADDING},
        {"attributes": CAPPED | {"window": 3}, "past": True, "batch": 1, "mask": PADDING},
        {"attributes": CAPPED | {"window": 3}, "past": True, "tokens": 1, "mask": PADDING},
        {"attributes": CAPPED, "past": True, "batch": 1, "presents": False},
    ],
    ids=str,
)
def test_group_query_attention(check_sdpa, case):
    check_sdpa("GroupQueryAttention", target="cpu", **case)


@pytest.mark.parametrize(
    "case",
    [
        {"attributes": CAPPED, "past": True, "mask": PADDING},
        {"attributes": {"softcap": 2.0, "dead_row": "zero"}, "mask": ["B", 4, "S", "T"], "opset": 11},
        {"attributes": CAPPED | {"dead_row": "zero"}, "past": True, "mask": PADDING, "dtype": np.float16},
        {"attributes": {"scale": 0.0}, "size": (8, 6)},
        {"attributes": CAUSAL | {"mask_fill": -2.0}, "mask": PADDING, "mask_type": bool, "past": True},
        {"attributes": {}, "heads": ("H", "H"), "mask": PADDING},
    ],
    ids=str,
)
def test_attention_without_an_exact_form_is_plain_ops(check_sdpa, case):
    check_sdpa("Softmax", **case)


@pytest.mark.parametrize(("packed", "biases"), [(False, "qkv"), (False, "qv"), (True, "w"), (True, "")])
@pytest.mark.parametrize("masked", [False, True])
def test_attention_takes_in_its_projections(lower, packed, biases, masked):
    width, hidden, make = 120, 160, helper.make_node  # too wide for moonfuse to fold the weights itself
    widths = {"w": 3 * hidden} if packed else dict.fromkeys("qkv", hidden)
    shapes = {f"weights_{x}": [width, n] for x, n in widths.items()} | {
        f"bias_{x}": [widths[x]] for x in biases
    }
    constants = {name: x / 9 for name, x in draw({n: (np.float32, s) for n, s in shapes.items()}).items()}
    nodes = [make("MatMul", ["x", f"weights_{x}"], [f"raw_{x}" if x in biases else x]) for x in widths]
    nodes += [make("Add", [f"raw_{x}", f"bias_{x}"], [x]) for x in biases]
    nodes += [make("Split", ["w"], list("qkv"), axis=2, num_outputs=3)] * packed
    for x in "qkv":
        nodes += [
            make("Reshape", [x, "heads"], [x * 2]),
            make("Transpose", [x * 2], [x * 3], perm=[0, 2, 1, 3]),
        ]
    nodes += [make("SDPA", ["qqq", "kkk", "vvv"] + ["mask"] * masked, ["y"], domain="moonfuse", scale=0.1)]
    inputs = {"x": (np.float32, ["B", "S", width])} | (
        {"mask": (np.float32, ["B", 1, 1, "S"])} if masked else {}
    )
    heads = {"heads": np.array([0, 0, 4, hidden // 4])}
    ops, run = lower(nodes, inputs, constants=constants | heads, target="cpu")
    assert ("Attention" in ops, "MatMul" in ops) == (
        masked,
        not masked,
    )  # with no mask, the tiled path is better
    for (b, s, _), fill in itertools.product(SIZES, [-np.inf, LOWEST]):
        feed = draw(inputs, B=b, S=s)
        if masked:
            feed["mask"] = padded_on_the_left(feed["mask"], fill)
        joined = np.concatenate(
            [feed["x"] @ constants[f"weights_{x}"] + constants.get(f"bias_{x}", 0) for x in widths], 2
        )
        q, k, v = joined.reshape(b, s, 3, 4, -1).transpose(2, 0, 3, 1, 4)
        assert_close(run(feed), attend(feed | {"q": q, "k": k, "v": v}, scale=0.1))


@pytest.mark.parametrize("target", ["ort", "onnx"])
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask_type", [np.float32, bool])
def test_a_models_own_attention_keeps_this_releases_dead_rows(lower, tmp_path, target, causal, mask_type):
    inputs = {name: (np.float32, ["B", 2, "S", 8]) for name in "kv"}
    inputs |= {"q": (np.float32, ["B", 4, "S", 8]), "mask": (mask_type, ["B", 1, "S", "S"])}
    make = helper.make_node
    nodes = [make("Unsqueeze", [x, "at"], [x * 2]) for x in "kv"]
    nodes += [make("Expand", [x * 2, "twice"], [x * 3]) for x in "kv"]
    nodes += [make("Reshape", [x * 3, "merged"], [x * 4]) for x in "kv"]
    nodes += [make("Attention", ["q", "kkkk", "vvvv", "mask"], ["y"], is_causal=causal)]
    lists = {"at": [2], "twice": [1, 1, 2, 1, 1], "merged": [0, 4, -1, 8]}
    ops, run = lower(
        nodes, inputs, constants={n: np.array(x) for n, x in lists.items()}, target=target, opset=23
    )
    assert ops == ["Attention"]
    original = ort.InferenceSession(tmp_path / "in.onnx")
    for (b, s, _), fill in itertools.product(SIZES, [-np.inf, LOWEST]):
        feed = draw(inputs, B=b, S=s)
        feed["mask"] = padded_on_the_left(feed["mask"], fill)
        assert_close(run(feed), original.run(None, feed))


# ---- Rotary embedding and norms ----


@pytest.mark.parametrize(("target", "opset"), [("ort", 13), ("ort", 18), ("ort", 23), ("onnx", 13)])
@pytest.mark.parametrize(
    ("axes", "table_axes", "pairs", "dtype"),
    [
        (["B", 3, "S", 8], ["B", 1, "S"], 4, np.float32),
        (["B", 3, "S", 8], ["S"], 4, np.float16),
        (["B", 3, "S", 7], [1, 1, "S"], 3, np.float32),
        (["B", 1, "S", 8], ["B", 1, 1], 1, np.float32),
        (["B", "S", 3, 6], ["S", 1], 3, np.float32),
        (["B", "S", 3, 9], ["B", "S", 1], 2, np.float32),
    ],
)
def test_rotary_embedding(lower, target, opset, axes, table_axes, pairs, dtype):
    make, table = helper.make_node, (dtype, [*table_axes, pairs])
    inputs, partial = {"x": (dtype, axes), "cos": table, "sin": table}, 2 * pairs < axes[3]
    nodes = [make("Slice", ["x", "zero", "width", "last"], ["front"])] * partial
    nodes += [make("Split", ["front" if partial else "x", "halves"], ["a", "b"], axis=-1)]
    nodes += [make("Mul", [x, t], [x + t]) for x in "ab" for t in ("cos", "sin")]
    nodes += [make("Sub", ["acos", "bsin"], ["c"]), make("Add", ["bcos", "asin"], ["d"])]
    nodes += [make("Concat", ["c", "d"], ["turned" if partial else "y"], axis=-1)]
    nodes += [
        make("Slice", ["x", "width", "end", "last"], ["rest"]),
        make("Concat", ["turned", "rest"], ["y"], axis=-1),
    ] * partial
    lists = {"zero": [0], "width": [2 * pairs], "end": [99], "last": [-1], "halves": [pairs, pairs]}
    ops, run = lower(
        nodes, inputs, constants={n: np.array(x) for n, x in lists.items()}, target=target, opset=opset
    )
    assert "RotaryEmbedding" in ops
    assert "Slice" not in ops
    for b, s, _ in SIZES + [(2, 0, 0)] * (opset > 13):
        feed = draw(inputs, B=b, S=s)
        x, cos, sin = feed.values()
        first, second, rest = np.split(x, [pairs, 2 * pairs], -1)
        assert_close(
            run(feed),
            [np.concatenate([first * cos - second * sin, second * cos + first * sin, rest], -1)],
            dtype,
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_residual_norm_stays_out_of_the_skip_kernel(lower, tmp_path, dtype):
    inputs = {"x": (dtype, ["B", 5, 8]), "skip": (dtype, ["B", 5, 8])}
    nodes = [
        helper.make_node("Add", ["x", "skip"], ["sum"]),
        helper.make_node("LayerNormalization", ["sum", "gain"], ["n"]),
    ]
    _, run = lower(
        [*nodes, helper.make_node("Neg", ["n"], ["y"])], inputs, constants={"gain": np.ones(8, dtype)}
    )
    feed = draw(inputs, B=2)
    total = feed["x"].astype(float) + feed["skip"]
    assert_close(run(feed), [(total.mean(-1, keepdims=True) - total) / total.std(-1, keepdims=True)], dtype)
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "optimized.onnx"), 4
    ort.InferenceSession(tmp_path / "out.onnx", options)
    assert "LayerNormalization" in [
        node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node
    ]


@pytest.mark.parametrize("opset", [13, 23])
def test_the_example_rules_for_skip_norms(lower, root, opset):
    rules, make = root / "examples/rules/skip_norms.lua", helper.make_node
    inputs = {"x": (np.float32, ["B", "S", 8]), "skip": (np.float32, ["B", "S", 8])}
    rms_norm = "RMSNormalization" if opset == 23 else "SimplifiedLayerNormalization"
    nodes = [make("Add", ["x", "skip"], ["sum"]), make(rms_norm, ["sum", "gain"], ["n"])]
    nodes += [make("Add", ["n", "sum"], ["next"]), make("LayerNormalization", ["next", "gain"], ["y"])]
    constants = {"gain": np.ones(8, np.float32)}
    ops, run = lower(nodes, inputs, constants=constants, opset=opset, flags=["--rules", rules])
    assert ops == ["SkipSimplifiedLayerNormalization", "SkipLayerNormalization"]
    feed = draw(inputs, B=2, S=3)
    total = feed["x"] + feed["skip"]
    total += total / np.sqrt((total * total).mean(-1, keepdims=True) + 1e-5)
    assert_close(run(feed), [(total - total.mean(-1, keepdims=True)) / total.std(-1, keepdims=True)])
