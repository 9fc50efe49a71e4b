"""`moonfuse draft`: whatever the subgraph, the rule file that it prints loads and rewrites it."""

import json
import os
import random

import onnx
import pytest

# More subgraphs for each model, to search harder by hand.
SUBGRAPHS = int(os.environ.get("MOONFUSE_DRAFTS", "6"))


def random_subgraph(graph, chance):
    """The values at which a random connected piece of the graph begins, and the one in which it ends."""
    makers = {name: node for node in graph.node if node.op_type != "Constant" for name in node.output if name}
    end = chance.choice(
        sorted(name for name, node in makers.items() if node.op_type not in ("If", "Loop", "Scan"))
    )
    inside, border = set(), {end}
    for _ in range(chance.choice([1, 3, 6, 12, 30])):
        if border:
            node = makers[chance.choice(sorted(border))]
            inside.update(node.output)
            border = (border | {name for name in node.input if name in makers}) - inside
    # A value that leaves the piece and comes back into it would make the new op read its own result.
    tainted = set(inside)
    for node in graph.node:
        if tainted.intersection(node.input):
            tainted.update(node.output)
    return random_subgraph(graph, chance) if border & tainted else (sorted(border), end)


@pytest.fixture
def fuse(moonfuse, tmp_path):
    """Drafts a rule and applies it; returns its text and its part of the report."""

    def run(model, starts, end):
        text = moonfuse("draft", model, *(f"--from={name}" for name in starts), f"--to={end}").stdout
        rules = tmp_path / "draft.lua"
        rules.write_text(text)
        done = moonfuse(
            "rewrite", model, "-o", tmp_path / "out.onnx", "--no-builtin", "--rules", rules, "--json"
        )
        return text, json.loads(done.stdout)["rules"]["draft"]

    return run


def try_subgraphs(fuse, models, count):
    assert models
    failures = []
    for path in models:
        graph = onnx.load(path, load_external_data=False).graph
        chance = random.Random(path.parent.name)
        for _ in range(count):
            starts, end = random_subgraph(graph, chance)
            text, outcome = fuse(path, starts, end)
            if not outcome["applied"]:
                failures.append(f"{path} --from {','.join(starts)} --to {end}\n{text}{outcome}")
    assert not failures, "\n\n".join(failures)


def test_random_subgraphs(fuse, root):
    try_subgraphs(fuse, sorted(root.glob("tests/cases/exports/*/model.onnx")), SUBGRAPHS)


def test_random_subgraphs_of_more_models(fuse, cases):
    try_subgraphs(fuse, sorted(cases.glob("exports/*/model.onnx")), SUBGRAPHS // 6)


@pytest.fixture
def draft(fuse, moonfuse, tmp_path):
    """The draft of a text graph, which must rewrite it once and keep its numbers."""

    def run(graph, starts, end="y", runs=True):
        model = tmp_path / "model.onnxtxt"
        model.write_text(graph)
        text, outcome = fuse(model, starts, end)
        assert outcome["applied"] == 1, f"{text}{outcome}"
        if runs:
            moonfuse("verify", model, tmp_path / "out.onnx")
        return text

    return run


def test_views_become_notation_with_named_sizes(draft):
    text = draft(
        """g (float[batch, seq, 48] x) => (y) <int64[4] s = {0, 0, 6, 8}> {
          r = Reshape(x, s)  t = Transpose<perm = [0, 2, 1, 3]>(r)  y = Softmax<axis = 2>(t) }""",
        ["x"],
    )
    assert 'Softmax(view(x, "batch seq (c d) -> batch c seq d"), {axis = 2})' in text
    assert "c = 6, d = 8" in text
    assert "Reshape" not in text


def test_operators_keep_their_order_and_shared_terms_get_locals(draft):
    text = draft(
        """g (float[n] a, float[n] b) => (y) <float c = {-0.1}, float two = {2}> {
          d = Sub(a, b)  m = Neg(d)  k = Neg(m)  p = Pow(k, two)  q = Sub(a, d)  r = Mul(q, c)  s = Sub(p, r)
          y = Sub(b, s) }""",
        [],
    )
    assert "local sub = a - b\n" in text
    assert "return b - ((-(-sub)) ^ 2.0 - (a - sub) * -0.1)\n" in text


def test_several_outputs_and_an_old_opset(draft):
    text = draft(
        """<opset_import: ["" : 11]> g (float[n, 6] x) => (y) {
          a, b, c = Split<axis = 1>(x)  p = Mul(a, c)  y = ReduceMean<axes = [1]>(p) }""",
        ["x"],
    )
    assert "split * split[3]" in text


def test_a_split_is_replaced_whole_and_half_a_replacement_ends(draft, moonfuse, tmp_path):
    assert "{y, y[2]}" in draft("g (float[4] x) => (y, z) { y, z = Split<num_outputs = 2>(x) }", ["x"])
    half = tmp_path / "half.lua"
    half.write_text("function rule.half(x) return Split(x, {num_outputs = 2}), Slice(x, {0}, {2}) end")
    done = moonfuse("explain", tmp_path / "model.onnxtxt", "--no-builtin", "--rules", half, "--rule", "half")
    assert "matches 1 time" in done.stdout


def test_a_computed_shape_is_a_parameter_whose_sizes_the_definition_knows(draft):
    text = draft(
        """g (float[n, 3] x) => (y) {
          s = Shape(x)  c = ConstantOfShape<value = bool[1] {1}>(s)  y = Transpose(c) }""",
        [],
    )
    assert 'view(ConstantOfShape(s, {value = constant(1, "bool")}), "n c -> c n")' in text


def test_a_product_that_others_read_is_a_second_result(draft):
    text = draft("g (float[n, 4] x, float[4, 4] w) => (y, p) { p = MatMul(x, w)  y = Relu(p) }", ["x", "w"])
    assert "{y, y[2]}" in text


@pytest.mark.parametrize(
    "name", ["end", "view", "größe", "名前", "2nd", "my_attrs", "a,b", 'q"]]\n--', "Relu"]
)
def test_any_name_will_do(draft, name):
    quoted = '"' + name.replace('"', '\\"') + '"'
    draft(
        f"g (float[{quoted}, 3] x) => (y) {{ {quoted} = Abs(x)  r = Relu({quoted})  y = Add(r, x) }}", [name]
    )


def test_an_unknown_op_is_trusted(draft):
    text = draft('g (float[n] x) => (y) { a = com.acme.Foo<end = "x">(x)  y = Relu(a) }', ["x"], runs=False)
    assert 'domain("com.acme").Foo(x, {["end"] = "x"})' in text
    assert "trust" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--to", "resalt"], 'did you mean "result"'),
        (["--to", "x"], "which is an input"),
        (["--from", "result", "--to", "result"], "also in --from"),
        (["--to", "v299"], "more than 160"),
    ],
)
def test_refusals(moonfuse, tmp_path, flags, message):
    model = tmp_path / "model.onnxtxt"
    chain = " ".join(f"v{i + 1} = Relu(v{i})" for i in range(300))
    model.write_text(f"g (float[n] x) => (result) {{ v0 = Abs(x) {chain} result = Neg(v300) }}")
    done = moonfuse("draft", model, *flags, status=2)
    assert message in done.stderr
    assert not done.stdout
