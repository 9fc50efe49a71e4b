"""The clean-up of models that are no transformers: what is left of them, and that onnxruntime gives the same."""

import re
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

NUMBERS = np.random.default_rng(0)
TO_LAST, TO_FIRST = "Transpose <perm = [0, 2, 3, 1]>", "Transpose <perm = [0, 3, 1, 2]>"
NORM = "y = BatchNormalization(c, g_6, b_6, m_6, v_6)"
AFFINE = "p = Mul(c, g_6_1_1)  q = Sub(p, b_1_6_1_1)  y = Div(q, v_1)"
ROWS = "f = Flatten(x)  "

# From x[2, 4, 5, 5] to y, with the ops that must be left. A name such as w_6_4 is a weight of that shape.
GRAPHS = {
    "conv, norm": (f"c = Conv <group = 2> (x, w_6_2_3_3)  {NORM}", "Conv"),
    "conv, affine": (f"c = Conv(x, w_6_4_3_3, c_6)  {AFFINE}", "Conv"),
    "deconv, norm": (f"c = ConvTranspose <strides = [2, 2]> (x, w_4_6_2_2, c_6)  {NORM}", "ConvTranspose"),
    "grouped deconv, affine": (f"c = ConvTranspose <group = 2> (x, w_4_3_2_2)  {AFFINE}", "ConvTranspose"),
    "gemm, norm": (
        f"{ROWS} c = Gemm <transB = 1, alpha = 0.5, beta = 2.0> (f, w_6_100, c_1_6)  {NORM}",
        "Flatten Gemm",
    ),
    "dense, norm": (f"{ROWS} p = MatMul(f, w_100_6)  c = Add(p, c_6)  {NORM}", "Flatten Gemm"),
    "gemm, scale by row": (f"{ROWS} c = Gemm(f, w_100_6)  y = Mul(c, g_2_1)", "Flatten Gemm Mul"),
    "affine, conv": ("p = Sub(x, m_4_1_1)  q = Div(p, v_1_4_1_1)  y = Conv(q, w_6_4_3_3)", "Conv"),
    "affine, padded conv": (
        "p = Sub(x, m_4_1_1)  q = Mul(p, v_1)  y = Conv <pads = [1, 1, 1, 1]> (q, w_6_4_3_3)",
        "Sub Conv",
    ),
    "conv read twice": (
        "c = Conv(x, w_6_4_3_3)  p = Mul(c, g_6_1_1)  y = Add(p, c)",
        "Conv Mul Add",
    ),
    "channels last": (
        f"""a = Conv(x, w_4_4_1_1)  t = {TO_LAST} (a)  s = Mul(t, g_4)  r = Relu(s)  u = {TO_FIRST} (r)
            b = Conv(u, k_4_4_1_1)  l = {TO_LAST} (b)  sum = Add(l, r)  j = Concat <axis = -1> (sum, r)
            around = Constant <value = int64[8] {{0, 1, 0, 0, 0, 2, 1, 0}}> ()  p = Pad(j, around)
            f = {TO_FIRST} (p)  y = Conv(f, w_2_8_3_3)""",
        "Conv Relu Conv Add Concat Conv",
    ),
    "channels last, also read so": (
        f"""t = {TO_LAST} (x)  r = Relu(t)  u = {TO_FIRST} (r)  b = Conv(u, k_4_4_1_1)  l = {TO_LAST} (b)
            s = Add(l, r)  y = MatMul(s, w_4_3)""",
        "Relu Conv Add Transpose MatMul",
    ),
    "hard swish of NaN": (
        """three = Constant <value = float {3}> ()  six = Constant <value = float {6}> ()  n = Log(x)
           s = Add(n, three)  r = Relu(s)  m = Min(r, six)  y = Div(m, six)""",
        "Log HardSigmoid",
    ),
    "bounds of NaN": (
        "top = Constant <value = float {0.5}> ()  n = Log(x)  r = Relu(n)  y = Min(r, top)",
        "Log Clip",
    ),
    "quantized": (
        """step = Constant <value = float {0.05}> ()  q = QuantizeLinear(x, step)  d = DequantizeLinear(q, step)
           wq = QuantizeLinear(w_6_4_3_3, step)  wd = DequantizeLinear(wq, step)  c = Conv(d, wd)
           y = Mul(c, g_6_1_1)""",
        "QuantizeLinear DequantizeLinear QuantizeLinear DequantizeLinear Conv Mul",
    ),
    "squeeze if it is one": (
        """s = Shape(x)  one = Constant <value = int64 {1}> ()  n = Gather(s, one)  is_one = Equal(n, one)
           y = If(is_one) <then_branch = yes () => (float[] a) { a = ReduceMax(x) },
                           else_branch = no () => (float[] b) { b = Relu(x) }>""",
        "Relu",
    ),
    "a loop on constants": (
        """n = Constant <value = int64 {5}> ()  go = Constant <value = bool {1}> ()
           last, all = Loop(n, go, w_5)
             <body = turn (int64 i, bool was, float[5] v) => (bool more, float[5] u, float[5] e) {
             more = Identity(was)  f = Cast <to = 1> (i)  u = Add(v, f)  e = Neg(u) }>
           p = Mul(x, all)  y = Add(p, last)""",
        "Mul Add",
    ),
}


@pytest.mark.parametrize("opset", [11, 13, 21])
@pytest.mark.parametrize("name", GRAPHS)
def test_what_is_left(moonfuse, tmp_path, name, opset):
    body, left = GRAPHS[name]
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> g (float[2, 4, 5, 5] x) => (float[] y) {{ {body} }}'
    )
    for weight in sorted(set(re.findall(r"\b[a-z](?:_\d+)+\b", body))):
        values = NUMBERS.uniform(0.5, 1.5, list(map(int, weight.split("_")[1:])))
        values -= weight[0] != "v"  # variances and divisors stay positive
        model.graph.initializer.append(numpy_helper.from_array(np.float32(values), weight))
    onnx.save(model, tmp_path / "in.onnx")
    moonfuse("rewrite", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--strict")
    assert Counter(node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node) == Counter(
        left.split()
    )
    feed = {"x": NUMBERS.standard_normal((2, 4, 5, 5), np.float32)}
    wanted, found = (
        ort.InferenceSession(tmp_path / file).run(None, feed)[0] for file in ("in.onnx", "out.onnx")
    )
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
