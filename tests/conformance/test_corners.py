"""Corners that only trusted rules, passes and inference touch: the result must be valid, and equal in onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest

HEADER = '<ir_version: 8, opset_import: ["" : {}, "local" : 1, "ai.onnx.ml" : 3]>'
FUNCTION = '<domain: "local", opset_import: ["" : 17]> F (a) => (s) { s = Shape (a) }'

# Each has its opset, or a header of its own, and is fed the same x of [2, 3].
GRAPHS = {
    "equal sequences as outputs": (13, """g (float[2,3] x) => (seq(float[2,3]) a, seq(float[2,3]) b) {
        a = SequenceConstruct (x, x)  b = SequenceConstruct (x, x) }"""),
    "equal optionals as outputs": (15, """g (float[2,3] x) => (optional(float[2,3]) a, optional(float[2,3]) b) {
        a = Optional (x)  b = Optional (x) }"""),
    "no standard opset": (None, """<ir_version: 8, opset_import: ["com.microsoft" : 1]>
        g (float[2,3] x) => (float[2,3] a, float[2,3] b) {
        a = com.microsoft.Gelu (x)  b = com.microsoft.Gelu (x) }"""),
    "a standard opset only in a function": (None, """<ir_version: 8, opset_import: ["local" : 1]>
        g (float[2,3] x) => (int64[2] s) { s = local.F (x) }""" + FUNCTION),
    "a function of calls alone": (17, """g (float[a,b] x) => (int64[2] s, int64[2] t) <float[1,2] w = {1, 2}> {
        s = local.G (x, w)  t = local.F (x) }
        <domain: "local", opset_import: ["local" : 1]> G (a, b) => (s) { s = local.F (b) }""" + FUNCTION),
    "a placeholder for a name": (17, """g (float[None,None] x) => (float[?,?] y) {
        s = Shape (x)  t = Transpose (x)  y = Reshape (t, s) }"""),
    "a stale size after a sequence": (17, """g (float[b,3] x) => (int64[2] z) <float[1,3] y, int64 i = {0}> {
        s = SequenceConstruct (x)  y = SequenceAt (s, i)  z = Shape (y) }"""),
    "a stale size after ai.onnx.ml": (17, """g (float[b,3] x) => (int64[2] z) <float[1,3] y> {
        y = ai.onnx.ml.Binarizer (x)  z = Shape (y) }"""),
    "an input's name on another size": (17, """g (float[n,3] x) => (float[n] y, int64[1] z) {
        y = Unique (x)  z = Shape (y) }"""),
    "sizes that wrap in int32": (17, """g (float[a,b] x) => (int64[2] y) <int32 k = {1000000000}> {
        s = Shape (x)  n = Cast <to = 6> (s)  m = Mul (n, k)  y = Cast <to = 7> (m) }"""),
    "sizes that wrap in int64": (17, """g (float[a,b] x) => (int64[2] y) <int64 k = {4611686018427387904}> {
        s = Shape (x)  m = Mul (s, k)  y = Div (m, k) }"""),
    "a cast out of range": (17, """g (float[2,3] x) => (int32[2] y) <float[2] c = {1e20, -1.5}> {
        y = Cast <to = 6> (c) }"""),
    "infinity under an absent bound": (17, """g (float[2,3] x) => (float[2] y)
        <float[2] c = {inf, -1}, float low = {0}> { y = Clip (c, low) }"""),
    "a range whose sums drift": (17, """g (float[2,3] x) => (float[?] y)
        <float from = {0}, float to = {1000}, float by = {0.1}> { y = Range (from, to, by) }"""),
    "a Dropout's mask": (17, "g (float[2,3] x) => (float[2,3] y, bool[2,3] m) { y, m = Dropout (x) }"),
    "an old Dropout's mask": (11, """g (float[2,3] x) => (float[2] y, bool[2] m) <float[2] c = {1, 2}> {
        y, m = Dropout (c) }"""),
    "an old pool whose last window starts too late": (14, """g (float[2,3] x) => (float[2,1,2] y) {
        axes = Constant <value_ints = [1]> ()  image = Unsqueeze (x, axes)
        y = MaxPool <ceil_mode = 1, kernel_shape = [1], strides = [3]> (image) }"""),
    "old Softmaxes in a row": (11, """g (float[2,3] x) => (float[2,3] z) {
        y = Softmax <axis = 0> (x)  z = Hardmax <axis = 0> (y) }"""),
}  # fmt: skip


def run(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    x = np.float32([[1, -2, 3], [0.5, 5, -6]])
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})


@pytest.mark.parametrize("target", ["ort", "onnx"])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_corner_keeps_its_results(moonfuse, tmp_path, name, target):
    before, after = tmp_path / "before.onnx", tmp_path / "after.onnx"
    opset, text = GRAPHS[name]
    onnx.save(onnx.parser.parse_model(HEADER.format(opset) + text if opset else text), before)
    moonfuse("rewrite", before, "-o", after, "--target", target)
    onnx.checker.check_model(after, full_check=True)
    for want, got in zip(run(before), run(after), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("target", ["ort", "onnx"])
@pytest.mark.parametrize("source", ["Identity (x)", "MatMul (x, eye)"])
def test_a_layer_norm_keeps_its_digits_at_a_large_mean(moonfuse, tmp_path, source, target):
    before, after = tmp_path / "before.onnx", tmp_path / "after.onnx"
    text = f"""g (float[2,3] x) => (float[2,3] y)
        <float offset = {{1000.1}}, float epsilon = {{1e-5}}, float[3,3] eye = {{1, 0, 0, 0, 1, 0, 0, 0, 1}}> {{
        h = {source}  far = Add (h, offset)  mean = ReduceMean <axes = [-1]> (far)  centred = Sub (far, mean)
        square = Mul (centred, centred)  variance = ReduceMean <axes = [-1]> (square)
        padded = Add (variance, epsilon)  root = Sqrt (padded)  y = Div (centred, root) }}"""
    onnx.save(onnx.parser.parse_model(HEADER.format(17) + text), before)
    moonfuse("rewrite", before, "-o", after, "--target", target)
    assert "LayerNormalization" in [node.op_type for node in onnx.load(after).graph.node]
    np.testing.assert_allclose(run(after)[0], run(before)[0], atol=1e-4)
