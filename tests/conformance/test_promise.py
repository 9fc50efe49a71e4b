"""The corners in which a fused op differs from the plain ones: NaN, empty tensors, large means and old opsets.

Each graph is rewritten for each target, and both versions run in onnxruntime.
"""

import contextlib
import multiprocessing

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from onnxruntime.quantization import quantize_dynamic

TARGETS = ["ort", "cpu", "cuda", "onnx"]
FUSED = {"Attention", "MultiHeadAttention", "GroupQueryAttention"}
HEADS = "float[B, 2, S, 8]"
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def run(path, feed):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options).run(None, feed)


def op_types(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from op_types(attribute.g)


class Rewritten:
    def __init__(self, before, after):
        self.before, self.after, self.model = before, after, onnx.load(after)
        self.ops = list(op_types(self.model.graph))
        self.opset = next(entry.version for entry in self.model.opset_import if not entry.domain)
        self.is_fused = "Softmax" not in self.ops and bool(FUSED & set(self.ops))

    def assert_agrees(self, **feed):
        for got, want in zip(run(self.after, feed), run(self.before, feed), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4, strict=True)


@pytest.fixture(params=TARGETS)
def rewrite(request, moonfuse, tmp_path):
    def rewritten(text, opset=18, ir_version=8):
        before, after = tmp_path / "before.onnx", tmp_path / "after.onnx"
        header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>'
        onnx.save(onnx.parser.parse_model(header + text), before)
        onnx.checker.check_model(before)
        moonfuse("rewrite", before, "-o", after, "--strict", "--target", request.param)
        onnx.checker.check_model(after)
        return Rewritten(before, after)

    rewritten.target = request.param
    return rewritten


def attention(inputs, before="", mask="m = Identity(s)", guard="w = Identity(p)", constants=""):
    """Attention of q, k and v. `mask` makes m of the scores s, and `guard` w of the weights p."""
    return f"""g ({inputs}) => (float[?, 2, ?, 8] y)
      <float zero = {{0}}, float hidden = {{-inf}} {constants and ","} {constants}> {{
        {before}  kt = Transpose <perm = [0, 1, 3, 2]> (k)  s = MatMul(q, kt)
        {mask}  p = Softmax <axis = 3> (m)  {guard}  y = MatMul(w, v)
      }}"""


# ---- NaN ----

COSINE = """a = ReduceL2(x, last)  k = Div(x, a)  b = ReduceL2(z, last)  q = Div(z, b)"""
COSINE_INPUTS = f"{HEADS} z, {HEADS} x, {HEADS} v"
GUARD = "nan = IsNaN(p)  w = Where(nan, zero, p)"
LAST = "int64[1] last = {-1}"


def zero_padded():
    """Two sequences whose last token, and one whose every token, is zeros."""
    keep = np.array([[1, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 0]], bool)
    padded = {name: normal(3, 2, 4, 8) * keep[:, None, :, None] for name in "zx"}
    return padded | {"v": normal(3, 2, 4, 8)}, keep[:, None, None]


@pytest.mark.parametrize("fill", ["-inf", "-3.4028235e38", "-1e9", "-10000.0"])
@pytest.mark.parametrize("rows", [1, "S"])
def test_a_mask_that_selects_hides_nan_scores(rewrite, fill, rows):
    inputs, constants = f"{COSINE_INPUTS}, bool[B, 1, {rows}, S] keep", f"{LAST}, float fill = {{{fill}}}"
    result = rewrite(attention(inputs, COSINE, "m = Where(keep, s, fill)", constants=constants))
    assert result.is_fused == (rows == 1)
    feed, keep = zero_padded()
    result.assert_agrees(**feed, keep=keep if rows == 1 else keep & keep.swapaxes(2, 3))


def test_the_guard_hides_nan_scores_but_not_nan_values(rewrite):
    result = rewrite(attention(COSINE_INPUTS, COSINE, guard=GUARD, constants=LAST))
    assert result.is_fused
    feed, _ = zero_padded()
    feed["v"][0, 1, 2, 3] = np.nan
    result.assert_agrees(**feed)


def test_nan_values_show_in_dead_rows_too(rewrite):
    inputs = f"{HEADS} q, {HEADS} k, {HEADS} v, float[B, 1, S, S] bias"
    result = rewrite(attention(inputs, mask="m = Add(s, bias)", guard=GUARD))
    assert result.is_fused
    feed = {name: normal(2, 2, 4, 8) for name in "qkv"} | {"bias": normal(2, 1, 4, 4)}
    feed["bias"][:, :, 0], feed["v"][0, 1, 2, 3] = -np.inf, np.nan
    result.assert_agrees(**feed)


def test_the_guard_goes_where_no_row_can_be_dead(rewrite):
    inputs = f"{HEADS} q, {HEADS} k, {HEADS} v, bool[B, 1, 1, S] keep"
    mask = "bias = Where(keep, zero, low)  m = Add(s, bias)"
    result = rewrite(attention(inputs, mask=mask, guard=GUARD, constants="float low = {-3.4028235e38}"))
    assert result.is_fused
    assert not {"IsNaN", "Greater", "ThresholdedRelu"} & set(result.ops)
    result.assert_agrees(**{name: normal(3, 2, 4, 8) for name in "qkv"}, keep=zero_padded()[1])


# ---- Empty tensors ----


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("selected", ["q", "kv", "qkv"])
def test_an_empty_selection_gives_the_same(rewrite, axis, selected):
    selected = "qkv" if axis == 0 else selected
    inputs = ", ".join(f"float[3, 2, 3, 8] all_{name}" for name in "qkv") + ", bool[3] wanted"
    before = "found = NonZero(wanted)  ids = Squeeze(found, first)" + "".join(
        f" {x} = Gather <axis = {axis}> (all_{x}, ids)" if x in selected else f" {x} = Identity(all_{x})"
        for x in "qkv"
    )
    result = rewrite(attention(inputs, before, constants="int64[1] first = {0}"))
    assert result.is_fused
    for wanted in [[True, False, True], [False] * 3]:
        result.assert_agrees(**{f"all_{name}": normal(3, 2, 3, 8) for name in "qkv"}, wanted=np.array(wanted))


def agrees_or_fails(result, feed):
    try:
        run(result.after, feed)
    except Exception:  # onnxruntime's errors have no other base
        return
    result.assert_agrees(**feed)


@pytest.mark.parametrize("mask", ["m = Identity(s)", "m = Add(s, bias)"])
@pytest.mark.parametrize("values", ["Identity(k)", "Reshape(k, rest)"])  # -1 teaches that B is not 0
def test_an_empty_input_does_not_kill_the_process(rewrite, mask, values):
    inputs = "float[B, S, 2, 8] a, float[B, T, 2, 8] b, float[T] bias"
    before = "q = Transpose <perm = [0, 2, 1, 3]> (a)  k = Transpose <perm = [0, 2, 1, 3]> (b)  v = " + values
    result = rewrite(attention(inputs, before, mask, constants="int64[4] rest = {0, 2, -1, 8}"))
    assert result.is_fused
    for b, s, t in [(0, 3, 3), (2, 0, 3), (2, 3, 0)]:
        feed = {"a": normal(b, s, 2, 8), "b": normal(b, t, 2, 8), "bias": normal(t)}
        child = multiprocessing.get_context("fork").Process(target=agrees_or_fails, args=(result, feed))
        child.start()
        child.join()
        assert child.exitcode == 0, (b, s, t)


# ---- Norms and opsets ----


@pytest.mark.parametrize("opset", [9, 13, 17])
def test_a_layer_norm_keeps_its_digits_at_a_large_mean(rewrite, opset):
    result = rewrite(
        """g (float[N, 64] x, float[64, 64] w) => (float[N, 64] y) <float epsilon = {1e-5}> {
          h = MatMul(x, w)  mean = ReduceMean <axes = [-1]> (h)  c = Sub(h, mean)  square = Mul(c, c)
          variance = ReduceMean <axes = [-1]> (square)  a = Add(variance, epsilon)  b = Sqrt(a)  y = Div(c, b)
        }""",
        opset,
    )
    assert result.opset == (17 if rewrite.target == "onnx" else opset)
    assert ("LayerNormalization" in result.ops) == (result.opset == 17)
    feed = {"x": normal(4, 64) + 1e4, "w": np.eye(64, dtype=np.float32)}
    optimized = ort.InferenceSession(result.after).run(None, feed)
    np.testing.assert_allclose(optimized, run(result.before, feed), atol=5e-3)


OLD_OPS = {
    "Slice": "y = Slice <starts = [1], ends = [3], axes = [2]> (o)",
    "Clip": "y = Clip <max = 0.25> (o)",
    "Pad": "y = Pad <pads = [0, 0, 1, 0, 0, 0, 2, 0], value = 1.5> (o)",
    "TopK": "y, places = TopK <k = 2, axis = 2> (o)",
    "Upsample": "y = Upsample(o, scales)",
    "Upsample, linear": 'y = Upsample <mode = "linear"> (o, scales)',
    "Dropout": "y = Dropout(o)",
    "OneHot": "place = ArgMax <axis = 3, keepdims = 0> (o)  hot = OneHot(place, depth, levels)  y = Abs(hot)",
}


@pytest.mark.parametrize("name", OLD_OPS)
def test_attention_of_an_old_opset(rewrite, name):
    constants = """float[4] scales = {1, 1, 2.5, 1}, int64 depth = {8},
        float[2] levels = {0, 1}, float[3, 3] later = {0, -inf, -inf, 0, 0, -inf, 0, 0, 0}"""
    text = attention("float[B, 2, 3, 8] q, float[B, 2, 3, 8] k, float[B, 2, 3, 8] v", mask="m = Add(s, later)",
                     constants=constants)  # fmt: skip
    result = rewrite(text.replace("y = MatMul(w, v)", f"o = MatMul(w, v)  {OLD_OPS[name]}"), 9, ir_version=4)
    assert result.is_fused == (name != "OneHot")  # which cannot move
    result.assert_agrees(**{name: normal(2, 2, 3, 8) for name in "qkv"})


@pytest.mark.parametrize("opset", [8, 11])
def test_the_weights_of_ir_version_3_never_become_inputs(rewrite, opset):
    text = f"""g (float[1] half, {HEADS} q, float[1] unused) => ({HEADS} y)
      <float[1] half = {{0.5}}, float[1] unused = {{1}}> {{
        kt = Transpose <perm = [0, 1, 3, 2]> (q)  s = MatMul(q, kt)  m = Mul(s, half)
        p = Softmax <axis = 3> (m)  y = MatMul(p, q)
      }}"""
    result = rewrite(text, opset, ir_version=3)
    assert result.is_fused
    session = ort.InferenceSession(result.after)
    assert [port.name for port in session.get_inputs() + session.get_overridable_initializers()] == ["q"]
    result.assert_agrees(q=normal(2, 2, 3, 8))


def test_an_opset_moves_only_where_something_needs_it(rewrite):
    assert rewrite("g (float[N] x) => (float[N] y) { y = Relu(x) }", 13).opset == 13


def test_the_quantizer_finds_every_weight_and_keeps_the_mask(moonfuse, root, tmp_path):
    case = root / "tests/cases/exports/bert-ts17"
    feed, counts = dict(np.load(case / "feeds/padded.npz")), {}
    for target in ["none", "ort", "cpu"]:
        source, result = case / "model.onnx", tmp_path / "quantized.onnx"
        if target != "none":
            moonfuse("rewrite", source, "-o", source := tmp_path / "fused.onnx", "--target", target)
        quantize_dynamic(source, result)
        counts[target] = list(op_types(onnx.load(result).graph)).count("MatMulInteger")
        np.testing.assert_allclose(run(result, feed)[0], run(case / "model.onnx", feed)[0], atol=0.25)
    assert counts["ort"] == counts["none"]


@pytest.mark.parametrize("opset", [7, 10])
def test_attention_after_ops_in_old_forms(rewrite, opset):
    before = "a = Clip <min = -3.0, max = 3.0> (x)  b = Dropout(a)  q = Clip <min = -1.0> (b)"
    text = attention("float[B, 2, 3, 8] x, float[B, 2, 3, 8] k, float[B, 2, 3, 8] v", before)
    result = rewrite(text, opset, ir_version=4)
    assert result.is_fused
    result.assert_agrees(**{name: normal(2, 2, 3, 8) for name in "xkv"})


def test_keys_and_values_need_not_be_proved_as_many(rewrite):
    inputs = f"{HEADS} q, float[B, 2, 7, 8] k, float[B, 2, P, 8] old, float[B, 2, S, 8] new"
    result = rewrite(attention(inputs, "v = Concat <axis = 2> (old, new)"))
    result.assert_agrees(
        q=normal(2, 2, 5, 8), k=normal(2, 2, 7, 8), old=normal(2, 2, 2, 8), new=normal(2, 2, 5, 8)
    )


def test_the_width_of_the_values_may_vary(rewrite):
    text = """g (float[B, S, 2, 8] x, float[B, S, 2, E] z) => (int64[4] sizes, float[B, 2, S, E] y) {
      q = Transpose <perm = [0, 2, 1, 3]> (x)  kt = Transpose <perm = [0, 2, 3, 1]> (x)
      v = Transpose <perm = [0, 2, 1, 3]> (z)  s = MatMul(q, kt)  p = Softmax(s)  y = MatMul(p, v)  sizes = Shape(y)
    }"""
    result = rewrite(text, 23, ir_version=11)
    assert result.is_fused
    inferred = onnx.shape_inference.infer_shapes(result.model).graph.value_info
    assert not [
        v.name
        for v in inferred
        for d in v.type.tensor_type.shape.dim
        if d.HasField("dim_value") and not d.dim_value
    ]
    result.assert_agrees(x=normal(2, 3, 2, 8), z=normal(2, 3, 2, 5))


@pytest.mark.parametrize(
    ("output", "annotation", "values"),
    [
        ("", "", "flat"),
        ("", ", float[2, 3, W] flat", "flat"),
        (", float[2, 3, W] flat", "", "flat"),
        ("", "", "given"),
    ],
)
def test_onnx_is_told_a_width_of_the_values_that_it_cannot_infer(rewrite, output, annotation, values):
    text = f"""g (float[2, 3, 16] x, float[2, 3, 20] z, int64[1] stop, float[2, 3, G] given)
      => (float[2, 2, 3, 8] y{output})
      <int64[1] zero = {{0}}, int64[1] last = {{-1}}, int64[4] heads = {{0, 0, 2, 8}}{annotation}> {{
      flat = Slice(z, zero, stop, last)
      a = Reshape(x, heads)  q = Transpose <perm = [0, 2, 1, 3]> (a)  kt = Transpose <perm = [0, 2, 3, 1]> (a)
      b = Reshape({values}, heads)  v = Transpose <perm = [0, 2, 1, 3]> (b)
      s = MatMul(q, kt)  p = Softmax(s)  y = MatMul(p, v)
    }}"""
    result = rewrite(text, 23, ir_version=11)
    assert result.is_fused
    onnx.checker.check_model(result.model, full_check=True)
    result.assert_agrees(x=normal(2, 3, 16), z=normal(2, 3, 20), stop=np.array([16]), given=normal(2, 3, 16))


def test_a_causal_offset_comes_from_keys_whose_parts_are_out_of_sight(rewrite):
    keys = """some = Compress <axis = 2> (new, keep)  k = Concat <axis = 2> (old, some)  v = Neg(k)
      sizes = Shape(k)  count = Gather(sizes, two)  first = Sub(count, two)  rows = Range(first, count, one)
      row = Unsqueeze(rows, last)  column = Range(none, count, one)  seen = LessOrEqual(column, row)"""
    inputs = "float[1, 2, 2, 8] q, float[1, 2, P, 8] old, float[1, 2, S, 8] new, bool[S] keep"
    constants = f"{LAST}, int64 none = {{0}}, int64 one = {{1}}, int64 two = {{2}}"
    result = rewrite(attention(inputs, keys, "m = Where(seen, s, hidden)", constants=constants))
    result.assert_agrees(
        q=normal(1, 2, 2, 8),
        old=normal(1, 2, 3, 8),
        new=normal(1, 2, 3, 8),
        keep=np.array([True, False, True]),
    )


def test_a_bound_that_later_ops_refuse_is_no_counterexample(rewrite):
    text = """g (float[3, 2] x, float[3, 1] cos, float[3, 1] sin, int64[1] stop, float[2, 5] w) => (float[3, 5] z)
      <int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}> {
      a = Slice(x, i0, stop, i1, i2)  b = Slice(x, i1, i2, i1, i2)
      ac = Mul(a, cos)  bs = Mul(b, sin)  first = Sub(ac, bs)  bc = Mul(b, cos)  as = Mul(a, sin)  second = Add(bc, as)
      y = Concat <axis = 1> (first, second)  z = MatMul(y, w)
    }"""
    rewrite(text).assert_agrees(
        x=normal(3, 2), cos=normal(3, 1), sin=normal(3, 1), stop=np.array([2]), w=normal(2, 5)
    )


def test_a_pool_that_leaves_nothing_gives_the_same(rewrite):
    pools = "".join(f"{x} = MaxPool <kernel_shape = [2, 1]> ({x}0) " for x in "qkv")
    result = rewrite(attention("float[1, 2, S, 8] q0, float[1, 2, T, 8] k0, float[1, 2, T, 8] v0", pools))
    for s in [1, 4]:
        result.assert_agrees(q0=normal(1, 2, s, 8), k0=normal(1, 2, 3, 8), v0=normal(1, 2, 3, 8))


@pytest.mark.parametrize("target", ["ort", "cpu"])
@pytest.mark.parametrize("case", ["exports/bert-ts17", "gpu/causal_cache"])
def test_an_empty_batch_does_not_kill_an_export(moonfuse, root, tmp_path, case, target):
    """A Reshape with -1 refuses it in the original. The rewrite takes that Reshape away."""
    folder = root / "tests/cases" / case
    moonfuse("rewrite", folder / "model.onnx", "-o", tmp_path / "fused.onnx", "--target", target)
    feed = {name: array[:0] for name, array in np.load(min((folder / "feeds").iterdir())).items()}

    def attempt():
        with contextlib.suppress(Exception):
            run(tmp_path / "fused.onnx", feed)

    child = multiprocessing.get_context("fork").Process(target=attempt)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_norm_that_goes_back_to_its_own_ops_gains_none(rewrite):
    result = rewrite(
        """g (float[N, 2] x) => (float[N, 2] y) <float epsilon = {1e-5}, float two = {2}, float[2] w = {2, 3}> {
          mean = ReduceMean <axes = [-1]> (x)  c = Sub(x, mean)  square = Pow(c, two)
          variance = ReduceMean <axes = [-1]> (square)  a = Add(variance, epsilon)  b = Sqrt(a)  d = Div(c, b)
          e = Mul(d, w)  y = Add(e, w)
        }""",
        13,
    )
    assert list(result.ops).count("Sub") == 1
