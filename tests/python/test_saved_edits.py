"""Edited models are valid for onnx's checker, and compute the same in onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest

RULES = """
function op.Halved(x) return x * 0.5 end
function rule.halve(x) return x / 2, fused.Halved(x) end
function rule.negate(x) return Neg(x), x * -1 end
"""

GRAPHS = {
    "IR version 3": """<ir_version: 3, opset_import: ["" : 8]>
        g (float[2] x, bool c) => (float[2] y) { y = Neg (x) }""",
    "one definition at two types": """<ir_version: 6, opset_import: ["" : 11]>
        g (float[2] x, bool c) => (float[2] y) <float two = {2}, double wide_two = {2}> {
          a = Div (x, two)  b = Div (a, two)  wide = Cast <to = 11> (b)  d = Div (wide, wide_two)
          y = Cast <to = 1> (d) }""",
    "a subgraph in a function": """<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[2] x, bool c) => (float[2] y) { y = local.F (x, c) }
        <domain: "local"> F (v, flag) => (r) {
          n = Neg (v)
          r = If (flag) <then_branch = a () => (float[2] t) { t = Neg (n) },
                         else_branch = b () => (float[2] t) { t = Abs (n) }> }""",
    "a name in two scopes": """<ir_version: 8, opset_import: ["" : 17]>
        g (float[2] x, bool c) => (float[2] y) {
          u = If (c) <then_branch = a () => (float[2] t) { t = Neg (x) },
                      else_branch = b () => (float[2] e) { e = Abs (x) }>
          t = Neg (u)  y = Mul (t, u) }""",
}


def run(path):
    return onnxruntime.InferenceSession(path).run(None, {"x": np.float32([3, -5]), "c": np.array(True)})[0]


@pytest.mark.parametrize("name", GRAPHS)
def test_an_edited_model_is_valid(moonfuse, resave, tmp_path, name):
    before, after = tmp_path / "before.onnx", tmp_path / "after.onnx"
    (tmp_path / "in.onnxtxt").write_text(GRAPHS[name])
    (tmp_path / "rules.lua").write_text(RULES)
    resave(tmp_path / "in.onnxtxt", before)
    moonfuse("rewrite", before, "-o", after, "--no-builtin", "--rules", tmp_path / "rules.lua")
    onnx.checker.check_model(after, full_check=True)
    resave(after, tmp_path / "after.onnxtxt")
    text = (tmp_path / "after.onnxtxt").read_text()
    assert "Neg (" not in text
    assert "Div (" not in text
    assert np.array_equal(run(after), run(before))
