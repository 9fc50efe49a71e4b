"""`moonfuse explain` points at the real cause, and `moonfuse test` fails for each way an example can be wrong."""

import json

import pytest

CHAIN = "g (float[n] x) => (y) { [inner] a = Abs(x)  [outer] y = Neg(a) }"


@pytest.fixture
def explain(moonfuse, tmp_path):
    def run(rules, model=CHAIN, *flags, **options):
        (tmp_path / "r.lua").write_text(rules)
        (tmp_path / "m.onnxtxt").write_text(model)
        arguments = ["m.onnxtxt", "--no-builtin", "--rules", "r.lua", *flags]
        return moonfuse("explain", *arguments, "--rule", "it", cwd=tmp_path, **options)

    return run


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ("function rule.it(x) return -Abs(x), Abs(x) * -1 end", "matches 1 time:\n    outer"),
        (
            "function rule.it(x)\nreturn -Exp(x), x end",
            "r.lua:2: expected Exp, found Abs, float32[n]\n    at inner",
        ),
        ("function rule.it(x) return -(Exp(x) | Log(x) | Exp(-x)), x end", "expected Exp or Log, found Abs"),
        ("function rule.it(x) return -domain('com.acme').Abs(x), x end", "expected com.acme.Abs, found Abs"),
        ("function rule.it(n) return -Abs(n 'n'), reshape(n, {n}) end", "the parameter hides the size"),
        ("function rule.it(x) return Erf(x), x end", "ends in Erf, and the graph has none"),
        ("function rule.it(x) return -Abs(x), x end", "the rewrite was rejected"),
        (
            "function rule.it(x) need(function(m) return m.k == 4 end, 'four') return -(x 'k'), x end",
            "r.lua:1: four",
        ),
        (
            "function rule.thief(x) return -x, x * -1 end\nstage 'raise'\nfunction rule.it(x) return -x, 0 - x end",
            "rule thief ran earlier and took this Neg",
        ),
        (
            "function rule.it(x) return -Exp(x), x end\nstage 'raise'\nfunction rule.later(x) return -x, 0 - x end",
            "expected Exp, found Abs",
        ),
    ],
)
def test_the_cause_is_named(explain, rules, said):
    assert said in explain(rules).stdout


def test_layers_that_fail_alike_share_an_entry(explain):
    layers = " ".join(f"a{i} = Abs(y{i})  y{i + 1} = Neg(a{i})" for i in range(5))
    model, rules = f"g (float[n] y0) => (y5) {{ {layers} }}", "function rule.it(x) return -Exp(x), x end"
    assert "at a0, a1, a2 and 2 more" in explain(rules, model).stdout
    assert "at a4" in explain(rules, model, "--all").stdout
    (miss,) = json.loads(explain(rules, model, "--json").stdout)["rules"]["it"]["misses"]
    assert miss["nodes"] == [f"a{i}" for i in range(5)]


def test_a_view_is_given_as_the_graph_has_it(moonfuse, root):
    done = moonfuse(
        "explain", root / "tests/cases/traps/gqa_tile_order/model.onnx", "--rule", "gqa", "--json"
    )
    assert (
        'found "b hkv t d -> b (g hkv) t d"' in json.loads(done.stdout)["rules"]["gqa"]["misses"][0]["text"]
    )


def test_a_rule_that_took_every_layer_has_no_misses(moonfuse, root):
    done = moonfuse("explain", root / "tests/cases/exports/llama-dynamo18/model.onnx", "--rule", "gqa")
    assert "matches 2 times" in done.stdout
    assert "misses" not in done.stdout


def test_a_mistyped_rule(explain):
    assert 'did you mean "its"' in explain("function rule.its(x) return -x, x end", status=2).stderr


# ---- moonfuse test ----

RULE = "function rule.it(x, z) return Softmax(x - -z), Softmax(x + z * 1) end"
HEAD = "g (float[n, 3] x, float[n, 3] z) => (y)"
BEFORE = HEAD + "{ m = Neg(z)  d = Sub(x, m)  y = Softmax(d) }"
AFTER = HEAD + "<float one = {1}> { p = Mul(z, one)  s = Add(x, p)  y = Softmax(s) }"


@pytest.fixture
def example(moonfuse, tmp_path):
    def run(after, status, before=BEFORE, rule=RULE):
        (tmp_path / "r.lua").write_text(rule)
        fields = f"before = [[{before}]]" + (f", after = [[{after}]]" if after else "")
        (tmp_path / "r_test.lua").write_text(f"example.it {{{fields}}}")
        return moonfuse("test", tmp_path / "r.lua", status=status).stdout

    return run


@pytest.mark.parametrize(
    "after",
    [
        AFTER,
        AFTER.replace("x", "u").replace("Softmau", "Softmax"),
        AFTER.replace("Add(x, p)", "Add(p, x)"),
        AFTER.replace("Softmax", "Softmax<axis = 1>"),
        HEAD + "{ y = Softmax(s)  s = Add(x, p)  p = Mul(z, one)  one = Constant<value_float = 1.0>() }",
    ],
)
def test_spelling_does_not_matter(example, after):
    assert "1 passed, 0 failed" in example(after, 0)


@pytest.mark.parametrize(
    ("after", "said"),
    [
        (AFTER.replace("{1}", "{2}"), "- mul = Mul(float32{2}, z)\n        + mul = Mul(float32{1}, z)"),
        (AFTER.replace("Softmax", "Softmax<axis = 0>"), "- softmax = Softmax<axis = 0>(add)"),
        (AFTER.replace("Mul(z", "Mul(x"), "the result is not `after`"),
        (AFTER.replace("y =", "dead = Abs(x)  y ="), "- abs = Abs(x)"),
        (AFTER.replace("Add(", "Add(("), "after:1:"),
        (None, "must not match"),
    ],
)
def test_structure_does(example, after, said):
    assert said in example(after, 1)


def test_other_failures(example):
    assert "expected Neg, found Abs" in example(AFTER, 1, before=BEFORE.replace("Neg", "Abs"))
    assert "unknown or not valid" in example(None, 1, before=BEFORE.replace("Neg", "Negg"))
    assert "was rejected" in example(None, 1, rule=RULE.replace("z * 1", "z * 2"))
    trusted = RULE.replace("z * 1", "z * 2").replace("return", "trust 'me' return")
    assert "computes other numbers" in example(AFTER.replace("{1}", "{2}"), 1, rule=trusted)


def test_rules_without_examples_are_listed(example):
    said = example(AFTER, 0, rule=RULE + "\nfunction rule.bare(x) return -(-x), x end")
    assert "r.lua:2: rule bare has no example" in said
    assert "rule it has" not in said
