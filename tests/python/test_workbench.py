"""The Python workbench, beyond what the examples of docs/python.md show."""

import gc

import numpy as np
import onnx
import pytest

import moonfuse

LAYERS = """g (float[n, 4] x) => (float[n, 4] y) <float two = {2}> {
  a = Mul(x, two)  b = Tanh(a)  c = Softmax <axis = 0> (b)  y = Add(c, x) }"""


@pytest.fixture
def layers():
    return moonfuse.parse(LAYERS)


def ops(model):
    return [node.op for node in moonfuse.load(model).nodes]


def test_every_call_takes_every_kind_of_model(layers, tmp_path):
    layers.save(tmp_path / "secret.onnx")
    for source in [tmp_path / "secret.onnx", bytes(layers), onnx.load(tmp_path / "secret.onnx"), layers]:
        assert ops(moonfuse.rewrite(source)[0]) == ["Mul", "Tanh", "Softmax", "Add"]
        assert moonfuse.run(source, {"x": np.zeros((2, 4), np.float32)})["y"].tolist() == [[0.5] * 4] * 2
        assert moonfuse.verify(source, source)
        assert moonfuse.bench(source, seconds=0.01).speedup is None
        assert "Tanh" in moonfuse.draft(source, "a", "b")
        assert str(tmp_path) not in moonfuse.show(source, source)._repr_html_()


def test_an_edit_shows_in_the_next_run_but_not_in_a_copy(layers):
    feed, copy = {"x": np.zeros((2, 4), np.float32)}, layers.copy()
    assert moonfuse.run(layers, feed)["y"][0, 0] == 0.5
    layers.value("c").producer.set_attr("axis", 1)
    assert moonfuse.run(layers, feed)["y"][0, 0] == 0.25
    verdict = moonfuse.verify(copy, layers)
    assert not verdict
    assert verdict["runs"][-1]["parts_at"] == "c"


def test_a_value_keeps_its_model_alive():
    value = moonfuse.parse(LAYERS).value("two")
    gc.collect()
    assert value.numpy() == 2
    assert [reader.op for reader in value.readers] == ["Mul"]


def test_bad_edits_change_nothing(layers):
    before = layers.text()
    with pytest.raises(moonfuse.ArgumentError, match="another model"):
        layers.value("b").replace_with(layers.copy().value("a"))
    with pytest.raises(moonfuse.Error):
        layers.value("a").replace_with(layers.value("c"))  # a cycle
    with pytest.raises(moonfuse.Error):
        layers.value("b").producer.remove()
    with pytest.raises(moonfuse.Error):
        layers.graph.add("Tanhh", [layers.value("a")])
    assert layers.text() == before


def test_a_refused_input_leaves_the_types_inside_a_loop():
    model = moonfuse.parse("""g (float[n] x, int64 turns, bool go) => (sizes) {
      y = Loop(turns, go, x) <body = turn (int64 i, bool c, s) => (bool c2, t) { c2 = Identity(c)  t = Neg(s) }>
      sizes = Shape(y) }""")
    loop = model.value("y").producer
    before = repr(model.value("t"))
    assert "float32" in before
    with pytest.raises(moonfuse.Error, match="cycle"):
        loop.set_input(2, model.value("sizes"))
    assert repr(model.value("t")) == before


def test_a_broken_reload_keeps_the_last_good_rules(layers, tmp_path):
    rules = tmp_path / "rules.lua"
    rules.write_text("function rule.twice(x) return x * 2, x + x end")
    engine = moonfuse.Engine(rules)
    rules.write_text("function rule.twice(x")
    with pytest.raises(moonfuse.RuleError):
        engine.reload()
    assert ops(engine.rewrite(layers)[0])[0] == "Add"
    assert ops(layers)[0] == "Mul"


def test_a_model_is_cut_and_resized(layers):
    part, _ = moonfuse.rewrite(layers, inputs="a", outputs=["c"])
    assert (ops(part), part.inputs[0].name, part.outputs[0].name) == (["Tanh", "Softmax"], "a", "c")
    assert moonfuse.rewrite(layers, sizes={"n": 3})[0].outputs[0].shape == (3, 4)
    assert moonfuse.rewrite(layers, shapes={"x": ["rows", 4]})[0].outputs[0].shape == ("rows", 4)
    with pytest.raises(moonfuse.ArgumentError, match="no input has an open size"):
        moonfuse.rewrite(layers, sizes={"m": 3})


@pytest.mark.parametrize("option", [{"sizes": {"k": 3}}, {"shapes": {"gain": [3]}}])
def test_an_input_keeps_the_sizes_of_its_default(option):
    model = moonfuse.parse("g (float[k] gain) => (y) <float[2] gain = {1, 2}> { y = Neg(gain) }")
    with pytest.raises(moonfuse.ArgumentError, match=r'"gain" has a default of shape \[2\]'):
        moonfuse.rewrite(model, **option)
    assert moonfuse.rewrite(model, sizes={"k": 2})[0].outputs[0].shape == (2,)


def test_fixed_sizes_leave_no_shape_arithmetic(root):
    sizes = {"batch": 1, "sequence": 3, "past": 4, "total": 7}
    fused, _ = moonfuse.rewrite(root / "tests/cases/exports/llama-dynamo18/model.onnx", sizes=sizes)
    assert not {"Shape", "Range"} & set(ops(fused))


@pytest.mark.parametrize("runtime", [None, "ort"])
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("dropped", "all = MatMul(x, w)  y = Gather <axis = 0> (all, first)"),
        ("expanded", "row = ReduceMax(w, first)  s = Shape(x)  all = Expand(row, s)  y = MatMul(all, w)"),
        ("fusion", "a = Mul(x, x)  b = Tanh(a)  y = Add(b, x)"),
    ],
)
def test_suggest_finds_waste(kind, body, runtime):
    model = moonfuse.parse(
        f"g (float[512, 256] x, float[256, 256] w) => (y) <int64[1] first = {{0}}> {{ {body} }}"
    )
    found = {it["kind"]: it for it in moonfuse.suggest(model, seconds=0.05, runtime=runtime)}
    _, report = moonfuse.rewrite(model, rules=found[kind]["rule"])
    assert report["rules"][found[kind]["name"]]["applied"] == 1


def test_suggest_takes_a_reader_whose_sizes_depend_on_the_data():
    model = moonfuse.parse("""g (float[1, 256] x, float[2] r) => (y)
      <int64[2] wide = {2048, 256}, int64[2] other = {512, 1024}, float zero = {0}> {
      all = Expand(x, wide)  a = Mul(r, zero)  b = Cast <to = 7> (a)  sizes = Add(other, b)
      v = Reshape(all, sizes)  y = Softmax(v) }""")
    found = {it["kind"]: it for it in moonfuse.suggest(model, seconds=0.05)}
    assert 0 < found["expanded"]["gain"] <= found["expanded"]["share"]


def test_a_feed_is_narrowed_to_a_type_that_numpy_lacks():
    for narrow in ["bfloat16", "int4", "int2", "uint2"]:
        text = (
            f'<ir_version: 13, opset_import: ["" : 25]> g ({narrow}[2] x) => (y) {{ y = Cast <to = 1> (x) }}'
        )
        assert moonfuse.run(moonfuse.parse(text), {"x": np.int8([0, 1])})["y"].tolist() == [0, 1]


def test_the_provider_refuses_rules_that_are_no_files(layers):
    with pytest.raises(moonfuse.ArgumentError, match="from files"):
        moonfuse.bench(layers, runtime="ort", provider=moonfuse.RuleText("-- nothing"))
