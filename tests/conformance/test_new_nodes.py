"""What rules build, as onnx and onnxruntime see it: defined ops, metadata, and the shipped rules' reports."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import moonfuse

DEFINITIONS = moonfuse.RuleText("""
function op.Swish(x, attrs) return x * Sigmoid(x * attrs{beta = 1.0}.beta) end
function op.Gated(x, gain, bias, attrs)
  local y = fused.Swish(x, {beta = attrs{beta = 1.0}.beta})
  y = gain and y * gain or y
  return bias and y + bias or y, ReduceSum(x, {-1}) / x.shape[x.rank]
end

function rule.gated(x, beta, gain, bias)
  local swish, y = x * Sigmoid(x * scalar(beta)), fused.Gated(x, gain, bias, {beta = beta})
  return {swish * gain + bias | swish * gain | swish + bias, ReduceMean(x, {axes = {-1}})}, {y, y[2]}
end
""")


def gated(x, y, beta, rest):
    return f"""{y}1 = Constant <value = float {{{beta}}}> ()  {y}2 = Mul({x}, {y}1)  {y}3 = Sigmoid({y}2)
               {y}4 = Mul({x}, {y}3)  {rest}  {y}_mean = ReduceMean <axes = [-1]> ({x})"""


@pytest.mark.parametrize("target", ["ort", "onnx"])
@pytest.mark.parametrize("opset", [11, 13, 17])
def test_defined_ops_run_in_onnxruntime(opset, target):
    model = onnx.parser.parse_model(f"""
        <ir_version: 7, opset_import: ["" : {opset}]>
        g (float[n, 4] x, float[n, 4] z, float[2, k] u, float[1] w) => (
            float[n, 4] a, float[n, 1] a_mean, float[n, 4] b, float[n, 1] b_mean, float[2, k] c, float[2, 1] c_mean) {{
          {gated("x", "a", 2.0, "a5 = Mul(a4, w)  a = Add(a5, w)")}
          {gated("z", "b", 3.0, "b = Add(b4, w)")}
          {gated("u", "c", 2.0, "c = Mul(c4, w)")}
        }}""")
    fused, report = moonfuse.rewrite(model, target, DEFINITIONS)
    again, _ = moonfuse.rewrite(fused, "onnx", DEFINITIONS)
    assert report["rules"]["gated"]["applied"] == 3
    numbers = np.random.default_rng(0)
    shapes = {"x": (3, 4), "z": (3, 4), "u": (2, 5), "w": (1,)}
    feed = {name: numbers.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    expected = ort.InferenceSession(model.SerializeToString()).run(None, feed)
    for result in [fused, again]:
        onnx.checker.check_model(result, full_check=True)
        assert [node.op_type[:5] for node in result.graph.node] == ["Gated"] * 3
        for got, want in zip(
            ort.InferenceSession(result.SerializeToString()).run(None, feed), expected, strict=True
        ):
            np.testing.assert_allclose(got, want, atol=1e-6)


def test_new_nodes_inherit_metadata():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18]>
        g (float[n] x) => (float[n] y) { a = Relu(x)  y = Add(a, a) }""")
    onnx.helper.set_metadata_props(model.graph.node[0], {"source": "kept.py"})
    onnx.helper.set_metadata_props(model.graph.node[1], {"source": "sum.py"})
    rule = moonfuse.RuleText("function rule.double(x) return x + x, -x * -2 end")
    nodes = moonfuse.rewrite(model, rules=rule, builtin=False)[0].graph.node
    made = {"source": "sum.py", "moonfuse.rule": "double"}
    assert [{e.key: e.value for e in node.metadata_props} for node in nodes] == [
        {"source": "kept.py"},
        made,
        made,
    ]


@pytest.mark.parametrize("target", ["ort", "onnx", "moonfuse"])
@pytest.mark.parametrize("origin", ["own", "shared"])
def test_no_shipped_rule_is_rejected_or_unchecked(request, origin, target):
    folder = Path(__file__).parent.parent / "cases" if origin == "own" else request.getfixturevalue("cases")
    paths = sorted(folder.glob("*/*/model.onnx"))
    refused = [
        f"{path.parent.name}: {name}: {rule}"
        for path in paths
        for name, rule in moonfuse.rewrite(path, target)[1]["rules"].items()
        if rule["rejected"] or rule["unchecked"]
    ]
    assert paths
    assert not refused, "\n".join(refused)
