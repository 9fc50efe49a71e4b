"""Tries each target's output on the host code of onnxruntime's CUDA provider: `make conformance-cuda`."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
import score_cuda

HERE = Path(__file__).parent
TYPES = {"float32": 1, "float16": 10, "bfloat16": 16}


@pytest.mark.parametrize("place", ["own", "further"])
@pytest.mark.parametrize("kind", ["gpu", "exports"])
@pytest.mark.parametrize("target", ["ort", "cuda", "onnx"])
def test_the_cases_hold(request, build, target, kind, place):
    if (target, kind) == ("onnx", "exports") and ort.__version__.startswith("1.26."):
        pytest.skip("at opset 23 this release has no kernels for Sin and Cos, which the decoders need")
    folder = HERE.parent / "cases" if place == "own" else request.getfixturevalue("cases")
    command = f"{shlex.quote(str(build / 'moonfuse'))} rewrite {{in}} -o {{out}} --target {target}"
    arguments = [sys.executable, HERE / "score_cuda.py", folder / kind, "--command", command]
    done = subprocess.run(
        arguments + ["--flash"] * (target == "cuda"), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def decoder_layer(element_type, group, mask):
    """A residual sum, an RMSNorm, a rotation, and attention with a cache. It takes and gives float32."""
    masks = {"none": "m = Identity(s)", "causal": "m = Where(seen, s, hidden)", "added": "m = Add(s, bias)"}
    masks["guarded"] = masks["added"]
    guard = "nan = IsNaN(p)  weights = Where(nan, zero, p)" if mask == "guarded" else "weights = Identity(p)"
    casts = "\n".join(f"{x} = Cast <to = {TYPES[element_type]}> ({x}0)" for x in
                      ["x", "w", "pk", "pv", "cos", "bias", "hidden", "zero", "gain"])  # fmt: skip
    return f"""<ir_version: 8, opset_import: ["" : 18]>
      g (float[B, S, {32 * group}] x0, float[{32 * group}, 32] w0, float[B, 1, P, 32] pk0, float[B, 1, P, 32] pv0,
         float[S, 16] angles0, float[B, 1, 1, T] bias0, float[{32 * group}] gain0) => (float[B, {group}, S, 32] y)
      <int64[4] heads = {{0, 0, {group}, 32}}, int64[1] one = {{1}}, int64 step = {{1}}, int64 start = {{0}},
       int64[1] last = {{-1}}, float hidden0 = {{-inf}}, float epsilon0 = {{0.001}},
       float zero0 = {{0}}, float two = {{2}}> {{
        cos0 = {"Cos" if group == 4 else "Neg"}(angles0)  {casts}
        sum = Add(x, x)  wide = Cast <to = 1> (sum)  square = Pow(wide, two)  mean = ReduceMean(square, last)
        padded = Add(mean, epsilon0)  root = Sqrt(padded)  unit = Div(wide, root)
        narrow = Cast <to = {TYPES[element_type]}> (unit)  h = Mul(narrow, gain)
        q1 = Reshape(h, heads)  q2 = Transpose <perm = [0, 2, 1, 3]> (q1)
        a, b = Split <axis = -1, num_outputs = 2> (q2)
        ac = Mul(a, cos)  bc = Mul(b, cos)  c = Sub(ac, bc)  d = Add(bc, ac)  q = Concat <axis = -1> (c, d)
        k1 = MatMul(h, w)  k = Unsqueeze(k1, one)
        keys = Concat <axis = 2> (pk, k)  values = Concat <axis = 2> (pv, k)
        kt = Transpose <perm = [0, 1, 3, 2]> (keys)  s = MatMul(q, kt)
        p1 = Shape <start = 2, end = 3> (pk)  past = Squeeze(p1)
        t1 = Shape <start = 2, end = 3> (keys)  total = Squeeze(t1)
        places = Range(past, total, step)  rows = Unsqueeze(places, one)  columns = Range(start, total, step)
        seen = LessOrEqual(columns, rows)
        {masks[mask]}  p = Softmax(m)  {guard}  o = MatMul(weights, values)  y = Cast <to = 1> (o)
      }}"""


@pytest.mark.parametrize("mask", ["none", "causal", "added", "guarded"])
@pytest.mark.parametrize("group", [1, 4, 8])  # with 4 the model has a Cos, which keeps its opset for cuda
@pytest.mark.parametrize(
    ("target", "element_type"),
    [("ort", "float32"), ("ort", "float16"), ("onnx", "float16"), *(("cuda", name) for name in TYPES)],
)
def test_a_layer_runs_at_every_length(moonfuse, tmp_path, target, element_type, group, mask):
    source, result, feeds = tmp_path / "in.onnx", tmp_path / "out.onnx", []
    onnx.save(onnx.parser.parse_model(decoder_layer(element_type, group, mask)), source)
    moonfuse("rewrite", source, "-o", result, "--strict", "--target", target)
    for b, s, p in [(1, 1, 4), (1, 1, 7), (2, 6, 0), (2, 8, 1), (1, 16, 3), (1, 256, 1), (1, 256, 0)]:
        shapes = {"x": (b, s, 32 * group), "w": (32 * group, 32), "pk": (b, 1, p, 32), "pv": (b, 1, p, 32),
                  "angles": (s, 16), "bias": (b, 1, 1, s + p), "gain": (32 * group,)}  # fmt: skip
        feeds.append(tmp_path / f"{b}_{s}_{p}.npz")
        np.savez(feeds[-1], **{f"{name}0": np.ones(shape, np.float32) for name, shape in shapes.items()})
    outcome = score_cuda.try_apart(result, feeds, tmp_path / "log")
    assert not isinstance(outcome, str), outcome
    assert (outcome["refused"], outcome["on_cpu"]) == (
        {},
        {"Cos"} & outcome["on_cpu"] if target == "onnx" else set(),
    )
    ops = {node.op_type for node in onnx.load(result).graph.node}
    assert "RotaryEmbedding" in ops
    assert "Softmax" not in ops
    if target == "cuda":
        assert "SkipSimplifiedLayerNormalization" in ops
        if mask in {"none", "causal"} and element_type != "float32" and group != 4:
            assert outcome["kernels"] == {"flash"}
