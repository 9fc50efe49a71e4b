"""The execution provider, held against onnxruntime alone. test_score.py does the same on whole cases."""

import concurrent.futures
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest

NAME = "MoonfuseExecutionProvider"
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def parse(text, **weights):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 18, "local" : 1, "moonfuse" : 1]>' + text
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


@pytest.fixture
def open_session(provider):
    if NAME not in ort.get_available_providers():
        ort.register_execution_provider_library(NAME, provider)

    def start(model, session_threads=1, **settings):
        options = ort.SessionOptions()
        options.intra_op_num_threads = session_threads
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        providers = [(NAME, {key: str(value) for key, value in settings.items()})]
        return ort.InferenceSession(source, options, providers=providers, enable_fallback=False)

    return start


def left_ops(session):
    parts = [part for part in session.get_provider_graph_assignment_info() if part.ep_name != NAME]
    return {node.op_type for part in parts for node in part.get_nodes()}


def assert_same_results(session, model, *feeds):
    plain = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    for feed in feeds:
        for got, wanted in zip(session.run(None, feed), plain.run(None, feed), strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
            else:
                np.testing.assert_array_equal(got, wanted)


# ---- Transparency ----

ATTEND = "kt = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, kt) p = Softmax(s) a = MatMul(p, v)"
QKV = "float[b, 2, n, 8] q, float[b, 2, n, 8] k, float[b, 2, n, 8] v"


def qkv(batch=2, queries=5, keys=5):
    return {"q": normal(batch, 2, queries, 8), "k": normal(batch, 2, keys, 8), "v": normal(batch, 2, keys, 8)}


def test_empty_inputs_and_names_that_lie(open_session):
    model = parse(f"g ({QKV}) => (float[?, 2, ?, 8] a) {{ {ATTEND} }}")
    session = open_session(model)
    assert not left_ops(session)
    broadcast = qkv(batch=1) | {"q": normal(3, 2, 5, 8)}
    assert_same_results(session, model, qkv(), qkv(keys=9), qkv(batch=0), qkv(queries=0), broadcast, qkv())


def test_the_guard_of_a_rewritten_model_still_fails(open_session, moonfuse, tmp_path):
    text = """g (float[b, 2, 4, 8] q, float[b, 1, 4, 4] m) => (float[b, 2, 4, 8] y) {
      t = Transpose<perm = [0, 1, 3, 2]>(q)  s = MatMul(q, t)  a = Add(s, m)  p = Softmax(a)  y = MatMul(p, q) }"""
    onnx.save(parse(text), tmp_path / "model.onnx")
    moonfuse("rewrite", tmp_path / "model.onnx", "-o", tmp_path / "fused.onnx")
    session = open_session(str(tmp_path / "fused.onnx"))
    assert_same_results(session, parse(text), {"q": normal(3, 2, 4, 8), "m": normal(3, 1, 4, 4)})
    with pytest.raises(Exception, match="size_guard_input_sizes"):
        session.run(None, {"q": normal(1, 2, 4, 8), "m": normal(3, 1, 4, 4)})


def test_the_guard_takes_over_a_shape_beside_a_node_that_stays(open_session):
    model = parse("""g (float[b, 2, 4, 8] q, float[b, 1, 4, 4] m) => (float[b, 2, 4, 8] y) {
      t = Transpose<perm = [0, 1, 3, 2]>(q)  s = MatMul(q, t)  a = Add(s, m)  p = Softmax(a)  o = MatMul(p, q)
      n = LRN<size = 1>(o)  sizes = Shape(m)  f = Cast<to = 1>(sizes)  total = ReduceSum(f)  y = Mul(n, total) }""")
    assert_same_results(open_session(model), model, {"q": normal(3, 2, 4, 8), "m": normal(3, 1, 4, 4)})


def test_weights_are_still_there_when_a_name_lies_after_they_were_packed(open_session):
    text = f"g ({QKV}) => (float[?, 2, ?, 1024] y) {{ {ATTEND} y = MatMul(a, w) }}"
    model = parse(text, w=normal(8, 1024))
    broadcast = qkv(batch=1) | {"q": normal(3, 2, 5, 8)}
    assert_same_results(open_session(model), model, qkv(), qkv(), broadcast, qkv())


def test_a_stale_annotation_between_two_parts(open_session):
    text = f"""g (float[b, 2, n, 8] x, float[b, 2, n, 8] k, float[b, 2, n, 8] v) => (float[?, 2, ?, 8] a)
      <float[1, 2, 5, 8] q> {{ q = LRN<size = 1>(x) {ATTEND} }}"""
    model = parse(text)
    session = open_session(model)
    assert left_ops(session) == {"LRN"}
    feeds = [{"x": feed.pop("q")} | feed for feed in [qkv(1, 5, 5), qkv(3, 7, 7)]]
    assert_same_results(session, model, *feeds)


def test_attention_in_branches_and_loops(open_session):
    text = f"""g (bool c, int64 turns, {QKV}) => (float[?, 2, ?, 8] y, float[?, 2, ?, 8] z) {{
      y = If(c) <then_branch = t () => (float[?, 2, ?, 8] o) {{ {ATTEND} o = MatMul(a, w) }},
                 else_branch = e () => (float[?, 2, ?, 8] n) {{ n = Neg(q) }}>
      z = Loop(turns, , y) <body = l (int64 i, bool go, float[?, 2, ?, 8] x) => (bool on, float[?, 2, ?, 8] next) {{
        on = Identity(go) h = MatMul(x, w) next = Softmax(h) }}>
    }}"""
    model = parse(text, w=normal(8, 8))
    session = open_session(model)
    assert left_ops(session) == {"If", "Loop"}
    assert_same_results(
        session, model, *(qkv() | {"c": np.array(c), "turns": np.array(3)} for c in [True, False])
    )


def test_functions_are_fused_where_they_are_called(open_session):
    text = f"""g ({QKV}) => (float[?, 2, ?, 8] y) {{ h = local.Attend(q, k, v) y = local.Attend(h, k, v) }}
      <domain: "local", opset_import: ["" : 18]> Attend (q, k, v) => (a) {{ {ATTEND} }}"""
    model = parse(text)
    session = open_session(model)
    assert not left_ops(session)
    assert_same_results(session, model, qkv())


def test_random_numbers_strings_and_sequences_stay(open_session):
    text = f"""g (float[b, 2, n, 8] x, float[b, 2, n, 8] k, float[b, 2, n, 8] v) =>
      (float[?, 2, ?, 8] y, string[] s2) {{
      r = RandomNormalLike<seed = 3.0>(x) q = Add(x, r) {ATTEND}
      list = SequenceConstruct(a, q) y = ConcatFromSequence<axis = 0>(list)
      size = Shape(a) s2 = Cast<to = 8>(size) }}"""
    model = parse(text)
    session = open_session(model)
    assert {"RandomNormalLike", "SequenceConstruct", "Cast"} <= left_ops(session)
    assert "Softmax" not in left_ops(session)
    feed = qkv()
    feed["x"] = feed.pop("q")
    assert_same_results(session, model, feed, feed)


def test_an_initializer_can_be_overridden(open_session):
    model = parse(
        "g (float[n, 80] x, float[80, 80] w) => (float[n, 80] y) { y = MatMul(x, w) }", w=normal(80, 80)
    )
    session = open_session(model)
    assert not left_ops(session)
    plain = {"x": normal(3, 80)}
    assert_same_results(session, model, plain, plain, plain | {"w": normal(80, 80)}, plain)


def test_a_weight_that_both_sides_read_and_an_output_that_repeats_an_input(open_session):
    text = """g (float[n, 80] x) => (float[n, 80] y, float[n, 80] same, float[?, 80] z) {
      y = MatMul(x, w) same = Identity(x) r = RandomUniformLike<seed = 1.0>(w) z = Concat<axis = 0>(r, w) }"""
    model = parse(text, w=normal(80, 80))
    assert_same_results(open_session(model), model, *[{"x": normal(3, 80)}] * 3)


def test_a_bad_input_is_an_error_and_the_session_goes_on(open_session):
    text = "g (int64[n] ids) => (float[n, 80] y) { x = Gather(table, ids) y = MatMul(x, w) }"
    model = parse(text, table=normal(100, 80), w=normal(80, 80))
    session = open_session(model)
    with pytest.raises(Exception, match="100"):
        session.run(None, {"ids": np.array([1, 100])})
    assert_same_results(session, model, {"ids": np.array([1, -1])})


@pytest.mark.usefixtures("open_session")
@pytest.mark.parametrize(("by_device", "with_plugin"), [(True, False), (True, True), (False, True)])
def test_a_model_that_was_rewritten_for_the_plugin(plugin, by_device, with_plugin):
    fused = parse(f"g ({QKV}) => (float[b, 2, n, 8] a) {{ a = moonfuse.SDPA<scale = 1.0>(q, k, v) }}")
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if with_plugin:
        options.register_custom_ops_library(plugin)
    if by_device:
        options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == NAME], {})
    session = ort.InferenceSession(fused.SerializeToString(), options, None if by_device else [NAME])
    assert not left_ops(session)
    assert_same_results(session, parse(f"g ({QKV}) => (float[b, 2, n, 8] a) {{ {ATTEND} }}"), qkv())


@pytest.mark.parametrize("attributes", ["", "<is_causal = 1>", "<softcap = 2.0>"])
@pytest.mark.parametrize("hidden", [False, -np.inf, np.finfo(np.float32).min])
@pytest.mark.parametrize(("queries", "keys"), [(5, 5), (1, 5)])
def test_the_standard_attention_gives_what_this_release_does(open_session, attributes, hidden, queries, keys):
    model = parse(f"""g (float[2, 2, {queries}, 8] q, float[2, 2, {keys}, 8] k,
                         {"bool" if hidden is False else "float"}[2, 1, {queries}, {keys}] mask)
                      => (float[2, 2, {queries}, 8] y) {{ y = Attention {attributes} (q, k, k, mask) }}""")
    model.opset_import[0].version = 23
    is_kept = np.broadcast_to(np.arange(keys) >= np.reshape([2, keys], (2, 1, 1, 1)), (2, 1, queries, keys))
    mask = is_kept.copy() if hidden is False else np.where(is_kept, 0, hidden).astype(np.float32)
    feed = {"q": normal(2, 2, queries, 8), "k": normal(2, 2, keys, 8), "mask": mask}
    (wanted,) = ort.InferenceSession(model.SerializeToString()).run(None, feed)
    np.testing.assert_allclose(open_session(model).run(None, feed)[0], wanted, atol=1e-5)


HALVES = {
    "squares": "s = Mul(x, x)  t = ReduceSum(s, last)  r = Sqrt(t)  y = Div(x, r)",
    "products": "t = Transpose <perm = [0, 1, 3, 2]> (x)  p = MatMul(x, t)  y = Div(p, big)",
    "masks": """q = Div(x, big)  kt = Transpose <perm = [0, 1, 3, 2]> (q)  s = MatMul(q, kt)  both = Add(low, low)
                masked = Add(s, both)  w = Softmax(masked)  y = MatMul(w, x)""",
    "scores": """q = Div(x, big)  kt = Transpose <perm = [0, 1, 3, 2]> (q)  s = MatMul(q, kt)  a = Sub(s, big)
                 t = Abs(a)  n = Neg(t)  masked = Add(n, low)  w = Softmax(masked)  y = MatMul(w, x)""",
}


@pytest.mark.parametrize("name", HALVES)
def test_float16_has_the_range_that_onnxruntime_gives_it(open_session, name):
    model = parse(
        f"g (float16[1, 2, 8, 8] x, float16[8, 8] low) => (float16[1, 2, 8, 8] y) {{ {HALVES[name]} }}",
        last=np.int64([-1]),
        big=np.float16(128),
    )
    feed = {
        "x": (100 + 10 * normal(1, 2, 8, 8)).astype(np.float16),
        "low": np.full((8, 8), -65504, np.float16),
    }
    (wanted,) = ort.InferenceSession(model.SerializeToString()).run(None, feed)
    assert np.isfinite(wanted).all()
    np.testing.assert_allclose(open_session(model).run(None, feed)[0], wanted, rtol=1e-2)


def test_it_says_what_it_left_and_why(open_session, capfd):
    text = """g (float[1, 2, 5, 8] x) => (float[1, 2, 5, 8] a) {
      [mixing] c = Conv(x, w) q = Relu(c) k = Neg(q) v = Abs(q) """
    session = open_session(parse(f"{text} {ATTEND} }}", w=normal(2, 2, 1, 1)), explain=1)
    assert left_ops(session) == {"Conv", "Relu"}
    log = capfd.readouterr().err
    assert 'left 1 Conv (such as "mixing"): moonfuse has no kernel' in log
    assert "onnxruntime fuses it with a node that it keeps" in log


@pytest.mark.parametrize(
    ("layer", "left"),
    [
        (
            "i, step, zero = DynamicQuantizeLinear(x) sums = MatMulInteger(i, w, zero) both = Mul(step, scale)"
            " floats = Cast<to = 1>(sums) scaled = Mul(floats, both) z = Add(scaled, bias)",
            {"DynamicQuantizeLinear", "MatMulInteger", "Cast", "Mul", "Add"},
        ),
        ("z = Dropout(x, scale, training)", {"Dropout"}),
    ],
)
def test_it_leaves_what_onnxruntime_fuses_or_draws(open_session, layer, left):
    text = f"""g (float[1, 2, 5, 8] x, bool training) => (float[1, 2, 5, 8] a) {{
      {layer} q = Sin(z) k = Neg(q) v = Abs(q) {ATTEND} }}"""
    model = parse(text, w=RANDOM.integers(-9, 9, (8, 8), np.int8), scale=np.float32(0.1), bias=normal(8))
    session = open_session(model)
    assert left_ops(session) == left
    assert_same_results(session, model, {"x": normal(1, 2, 5, 8), "training": np.array(False)})


# ---- Threads, buffers and memory ----


def test_one_session_serves_several_threads(open_session):
    model = parse(f"g ({QKV}) => (float[b, 2, n, 600] y) {{ {ATTEND} y = MatMul(a, w) }}", w=normal(8, 600))
    session = open_session(model, session_threads=2)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        feeds = [qkv(1 + i % 3, 10 * i + 1, 10 * i + 1) for i in range(16)]
        list(threads.map(lambda feed: assert_same_results(session, model, feed, feed), feeds))


def test_it_uses_the_sessions_threads_and_starts_none(open_session, busy_threads):
    model = parse(f"g ({QKV}) => (float[b, 2, n, 8] a) {{ {ATTEND} }}")
    feed = qkv(queries=1000, keys=1000)
    assert busy_threads(lambda: open_session(model, session_threads=2), feed) == 2
    before = len(os.listdir("/proc/self/task"))
    session = open_session(model, session_threads=1)
    session.run(None, feed)
    assert len(os.listdir("/proc/self/task")) == before


def test_outputs_go_to_the_hosts_buffers(open_session):
    model = parse(f"g ({QKV}) => (float[b, 2, n, 8] a) {{ {ATTEND} }}")
    session, feed, result = open_session(model), qkv(), np.zeros((2, 2, 5, 8), np.float32)
    binding = session.io_binding()
    for name, x in feed.items():
        binding.bind_cpu_input(name, x)
    binding.bind_output("a", "cpu", 0, np.float32, result.shape, result.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(result, session.run(None, feed)[0])


MEASURE_MEMORY = """
import re, sys, numpy, onnxruntime
def resident(): return int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
onnxruntime.register_execution_provider_library(sys.argv[1], sys.argv[2])
before = resident()
session = onnxruntime.InferenceSession(sys.argv[3], providers=[(sys.argv[1], {"watch": sys.argv[4]})])
for _ in range(3): session.run(None, {"x0": numpy.ones((1, 1024), "f")})
print(resident() - before)
"""


@pytest.mark.parametrize(("is_external", "watch"), [(False, "0"), (True, "0"), (False, "1")])
def test_there_is_one_copy_of_the_weights(provider, tmp_path, is_external, watch):
    layers = 24
    nodes = " ".join(f"h{i} = MatMul(x{i}, w{i}) x{i + 1} = Tanh(h{i})" for i in range(layers))
    weights = {f"w{i}": normal(1024, 1024) for i in range(layers)}
    model = parse(f"g (float[n, 1024] x0) => (float[n, 1024] x{layers}) {{ {nodes} }}", **weights)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=is_external)
    command = [sys.executable, "-c", MEASURE_MEMORY, NAME, provider, tmp_path / "model.onnx", watch]
    assert int(subprocess.check_output(command)) < 1.5 * sum(w.nbytes for w in weights.values())


# ---- Rules ----

DOUBLING = "g (float[n, 4] x) => (float[n, 4] y) { y = Add(x, x) }"
X = {"x": np.ones((2, 4), np.float32)}


def scaling_rule(factor):
    """Close enough to pass its check, and far enough that a result shows which rule is in force."""
    return f"function rule.scale(x) tolerance(0.1) return x + x, x * {factor} end"


def factor_of(session):
    return pytest.approx(session.run(None, X)[0][0, 0])


def test_the_hosts_rules_apply(open_session, tmp_path, capfd):
    (tmp_path / "some rules").mkdir()
    (tmp_path / "some rules/a.lua").write_text(scaling_rule(2.01))
    (tmp_path / "b.lua").write_text("print 'hello from b'")
    session = open_session(parse(DOUBLING), rules=f"{tmp_path}/b.lua:{tmp_path}/some rules")
    assert factor_of(session) == 2.01
    assert "hello from b" in capfd.readouterr().err


def test_a_users_op_runs_beside_nodes_that_stay(open_session, tmp_path, capfd):
    (tmp_path / "mine.lua").write_text(
        "function op.Gate(a, b) return a * Sigmoid(b) end\n"
        "function rule.gate(a, b) return a * Sigmoid(b), fused.Gate(a, b) end"
    )
    text = "g (float[1, 2, 5, 8] x) => (float[1, 2, 5, 8] y) { c = Conv(x, w) s = Sigmoid(c) y = Mul(x, s) }"
    model = parse(text, w=normal(2, 2, 1, 1))
    session = open_session(model, explain=1, rules=tmp_path / "mine.lua")
    assert left_ops(session) == {"Conv"}
    assert "gate" in capfd.readouterr().err
    assert_same_results(session, model, {"x": normal(1, 2, 5, 8)})


def test_a_wrong_rule_is_left_out_and_logged(open_session, tmp_path, capfd):
    (tmp_path / "mine.lua").write_text(scaling_rule(3))
    assert factor_of(open_session(parse(DOUBLING), rules=tmp_path / "mine.lua")) == 2
    assert "mine.lua:1" in capfd.readouterr().err


def test_a_rule_whose_op_cannot_run_changes_nothing(open_session, tmp_path):
    (tmp_path / "mine.lua").write_text("function rule.mine(x) return x + x, domain('com.acme').Twice(x) end")
    assert factor_of(open_session(parse(DOUBLING), rules=tmp_path / "mine.lua")) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rules": "/no/such.lua"}, "/no/such.lua"),
        ({"threads": "many"}, "must be a number"),
        ({"watch": "perhaps"}, "must be 0 or 1"),
        ({"rule": "mine.lua"}, "none of rules, watch, threads and explain"),
    ],
)
def test_bad_options_are_refused(open_session, settings, message):
    with pytest.raises(Exception, match=message):
        open_session(parse(DOUBLING), **settings)


def test_watch_takes_up_good_rules_and_logs_bad_ones(open_session, tmp_path, capfd, monkeypatch):
    rules = tmp_path / "mine.lua"
    rules.write_text(scaling_rule(2.01))
    monkeypatch.chdir(tmp_path)
    session, unwatched = (open_session(parse(DOUBLING), rules="mine.lua", watch=watch) for watch in [1, 0])
    monkeypatch.chdir("/")
    assert factor_of(session) == 2.01
    rules.write_text(scaling_rule(2.02))
    assert (factor_of(session), factor_of(unwatched)) == (2.02, 2.01)

    for spoil in [
        lambda: rules.write_text("function ("),
        lambda: rules.write_text(scaling_rule(3)),
        rules.unlink,
    ]:
        spoil()
        assert factor_of(session) == 2.02
        assert "mine.lua" in capfd.readouterr().err
        assert factor_of(session) == 2.02
        assert not capfd.readouterr().err

    (tmp_path / "new").write_text(scaling_rule(2.03))
    (tmp_path / "new").rename(rules)
    assert factor_of(session) == 2.03


def test_watch_sees_new_files_and_modules_while_threads_run(open_session, tmp_path):
    model = parse("g (float[n, 4] x) => (float[n, 4] y, float[n, 2048] z) { y = Add(x, x) z = MatMul(x, w) }",
                  w=normal(4, 2048))  # fmt: skip
    session = open_session(model, rules=tmp_path, watch=1)
    product = session.run(None, X)[1]

    def run_often(_):
        for _ in range(200):
            np.testing.assert_array_equal(session.run(None, X)[1], product)

    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        runs = threads.map(run_often, range(2))
        (tmp_path / "a.lua").write_text(scaling_rule("require 'factor'"))
        for factor in [2.01, 2.02, 2.03]:
            (tmp_path / "factor.lua").write_text(f"return {factor}")
            assert factor_of(session) == factor
        list(runs)
