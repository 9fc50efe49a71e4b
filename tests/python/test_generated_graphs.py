"""`moonfuse test` on rules that have no example."""

import json

import pytest

RIGHT = {
    "a scalar with a condition": """(x, c)
        need(function(m) return m.c > 0 and m.c < 1 end)
        return Max(x, x * scalar(c)), LeakyRelu(x, {alpha = c})""",
    "products of constants": "(x, a, b) return MatMul(MatMul(x, constant(a)), constant(b)), MatMul(x, MatMul(a, b))",
    "a view": '(x) local v = "b s (h d) -> b h s d" return view(Relu(x), v) "b h s d", Relu(view(x, v))',
    "a join of slices": """(x)
        local half = view(x, "... (2 n) -> 2 ... n")
        return view({-half[1], -half[2]}, "2 ... n -> ... (2 n)"), -x""",
    "many inputs": "(x, xs, axis) return -(-Concat(x, many(xs), {axis = axis})), Concat(x, xs, {axis = axis})",
    "a convolution": "(x, w, b) return -Conv(x, w, optional(b)), Conv(-x, w, b and -b)",
    "an internal op": "(x) return fused.Gelu(-(-x)), fused.Gelu(x)",
}
WRONG = {
    "for some scalars": "(x, c) return Max(x, x * scalar(c)), LeakyRelu(x, {alpha = c})",
    "for some axes": "(x, axis) return Softmax(-x, {axis = axis}), Softmax(-x, {axis = -1})",
    "in one alternative": "(x) return Relu(Abs(x)) | Relu(Sqrt(x * x)) | Relu(-(-x)), Abs(x)",
    "with an optional input": "(x, w, b) return Conv(-x, w, optional(b)), -Conv(x, w, b)",
    "in the order of heads": """(k)
        return view(Relu(k), "b h t -> b (h g) t") "b (h g) t", Relu(view(k, "b h t -> b (g h) t"))""",
    "in every shape": "(x) return Relu(x), Relu(Unsqueeze(x, {0}))",
}


@pytest.fixture
def attempt(moonfuse, tmp_path):
    def run(text, status):
        (tmp_path / "r.lua").write_text(f"function rule.r{text}\nend\n")
        result = json.loads(moonfuse("test", tmp_path / "r.lua", "--json", status=status).stdout)
        assert result["failed"] == status
        assert result["untested"] == ["r"]
        return result["generated"][0]

    return run


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_rule_passes_on_many_graphs(attempt, name):
    found = attempt(RIGHT[name], 0)
    assert found["passed"]
    assert found["graphs"] >= 10
    assert "in float32, float" in found["name"]


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rule_fails_with_a_graph_that_shows_it(attempt, moonfuse, tmp_path, name):
    found = attempt(WRONG[name], 1)
    graph = tmp_path / "graph.onnxtxt"
    graph.write_text(found["details"])
    flags = ["--no-builtin", "--rules", tmp_path / "r.lua", "--strict"]
    moonfuse("rewrite", graph, "-o", tmp_path / "out.onnx", *flags, status=1)


def test_a_rejection_in_another_type_is_a_remark(attempt):
    found = attempt("(x, y) return x / y * y, x", 0)
    assert "in int64, some rewrites are rejected" in found["remark"]
