"""SDPA with functions, or with its logsumexp read, as a user's rule makes it: each target must save a model that
onnxruntime runs with the original's results."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest

TARGETS = ["ort", "cpu", "cuda", "onnx", "moonfuse"]
ATTENTION_OPS = {"Attention", "MultiHeadAttention", "GroupQueryAttention", "SDPA"}

# Grouped heads after a cache, with a bias by distance and a window.
ALIBI = """<ir_version: 10, opset_import: ["" : 18]>
  g (float[B, 4, S, 8] q, float[B, 2, T, 8] k, float[B, 2, T, 8] v) => (float[B, 4, S, 8] y)
  <float[4] slopes = {0.5, 0.25, 0.125, 0.0625}, int64[2] ends = {1, 2}, int64[1] one = {1}, int64[1] two = {2},
   int64[5] twice = {1, 1, 2, 1, 1}, int64[4] merged = {0, 4, -1, 8}, int64 zero = {0}, int64 step = {1},
   int64 width = {3}, int64 tokens = {2}, float hidden = {-inf}> {
    k1 = Unsqueeze(k, two)  k2 = Expand(k1, twice)  keys = Reshape(k2, merged)
    v1 = Unsqueeze(v, two)  v2 = Expand(v1, twice)  values = Reshape(v2, merged)
    qs = Shape(q)  s = Gather(qs, tokens)  ks = Shape(k)  t = Gather(ks, tokens)
    rows = Range(zero, s, step)  i = Unsqueeze(rows, one)  j = Range(zero, t, step)  back = Sub(i, j)
    distance = Cast <to = 1> (back)  by_head = Unsqueeze(slopes, ends)  bias = Mul(by_head, distance)
    near = Less(back, width)  before = GreaterOrEqual(back, zero)  seen = And(near, before)
    kt = Transpose <perm = [0, 1, 3, 2]> (keys)  scores = MatMul(q, kt)  biased = Sub(scores, bias)
    masked = Where(seen, biased, hidden)  p = Softmax(masked)  y = MatMul(p, values)
  }"""

ALIBI_RULE = """
  function rule.alibi(q, k, v, slopes, i, j, seen)
    need(function(m) for _, x in ipairs{m.seen, m.i, m.j} do rely_on(x) end return true end, "")
    local scores = MatMul(q, view(k, "b h t d -> b h d t")) - Unsqueeze(slopes, {1, 2}) * Cast(i - j, {to = "float32"})
    return MatMul(Softmax(Where(seen, scores, -math.huge)), v), fused.SDPA(q, k, v, {
      scale = 1, causal = true,
      score = function(s, b, h, i, j) return s + Gather(slopes, h) * Cast(j - i, {to = "float32"}) end,
      keep = function(b, h, i, j) return Less(i - j, 3) end,
    })
  end"""

WITH_LOGSUMEXP = """<ir_version: 10, opset_import: ["" : 18]>
  g (float[B, 4, S, 8] q, float[B, 2, T, 8] k, float[B, 2, T, 8] v) => (float[B, 4, S, 8] y, float[B, 4, S] total)
  <int64[1] two = {2}, int64[1] last = {-1}, int64[5] twice = {1, 1, 2, 1, 1}, int64[4] merged = {0, 4, -1, 8}> {
    k1 = Unsqueeze(k, two)  k2 = Expand(k1, twice)  keys = Reshape(k2, merged)
    v1 = Unsqueeze(v, two)  v2 = Expand(v1, twice)  values = Reshape(v2, merged)
    kt = Transpose <perm = [0, 1, 3, 2]> (keys)  scores = MatMul(q, kt)  p = Softmax(scores)  y = MatMul(p, values)
    total = ReduceLogSumExp <keepdims = 0> (scores, last)
  }"""

LOGSUMEXP_RULE = """
  function rule.with_logsumexp(q, k, v)
    local scores, z = MatMul(q, view(k, "b h t d -> b h d t")), fused.SDPA(q, k, v, {scale = 1})
    return {MatMul(Softmax(scores), v), ReduceLogSumExp(scores, {-1}, {keepdims = 0})}, {z, z[2]}
  end"""


@pytest.fixture
def rewrite(moonfuse, tmp_path, request):
    """Takes a graph through each target in turn, the first with the rule, and compares the ends in onnxruntime."""

    def run(text, rule, *targets):
        paths = [tmp_path / f"{i}.onnx" for i in range(len(targets) + 1)]
        onnx.save(onnx.parser.parse_model(text), paths[0])
        (tmp_path / "rule.lua").write_text(rule)
        for i, target in enumerate(targets):
            flags = ["--rules", tmp_path / "rule.lua"] if rule and not i else []
            said = moonfuse("rewrite", paths[i], "-o", paths[i + 1], "--strict", "--target", target, *flags)
            assert not flags or "rule.lua" in said.stdout.split("\n\nLeft alone")[0]
        onnx.checker.check_model(paths[-1])
        options = ort.SessionOptions()
        if targets[-1] == "moonfuse":
            options.register_custom_ops_library(str(request.getfixturevalue("plugin")))
        before, after = ort.InferenceSession(paths[0]), ort.InferenceSession(paths[-1], options)
        random = np.random.default_rng(0)
        for b, s, t in [(2, 7, 7), (1, 1, 4), (1, 5, 9)]:
            shapes = {"q": (b, 4, s, 8), "k": (b, 2, t, 8), "v": (b, 2, t, 8)}
            feed = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
            for got, want in zip(after.run(None, feed), before.run(None, feed), strict=True):
                np.testing.assert_allclose(got, want, atol=1e-5, rtol=1e-4)
        return [onnx.load(path).graph.node for path in paths[1:]]

    return run


@pytest.mark.parametrize("target", TARGETS)
def test_a_rules_functions_are_saved_as_plain_ops(rewrite, target):
    (nodes,) = rewrite(ALIBI, ALIBI_RULE, target)
    assert not any(attribute.HasField("g") for node in nodes for attribute in node.attribute)


@pytest.mark.parametrize("rule", [ALIBI_RULE, ""], ids=["a user's rule", "the built-in rules"])
@pytest.mark.parametrize("target", TARGETS)
def test_a_model_for_the_executor_can_be_saved_for_any_other_target(rewrite, target, rule):
    first, _ = rewrite(ALIBI, rule, "executor", target)
    (attention,) = (node for node in first if node.op_type == "SDPA")
    assert any(attribute.HasField("g") for attribute in attention.attribute)


@pytest.mark.parametrize("target", TARGETS)
def test_attention_whose_logsumexp_is_read_is_grouped_and_lowered(rewrite, target):
    (nodes,) = rewrite(WITH_LOGSUMEXP, LOGSUMEXP_RULE, target)
    ops = [node.op_type for node in nodes]
    assert len([op for op in ops if op in ATTENTION_OPS]) == 1
    assert not {"Softmax", "Expand", "Tile"} & set(ops)
