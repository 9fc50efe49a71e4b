"""The commands run, verify and bench, on small graphs written as text."""

import json
import re
import zipfile

import numpy as np
import pytest

HEADER = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1, "local" : 1]>\n'
LAYER = """layer (float[batch, 3] x, float[batch, 3] skip) => (float[batch, 3] y)
<float[3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}, float c = {0.125}> {
  h = MatMul(x, w)
  scaled = Mul(h, c)
  active = Tanh(scaled)
  y = Add(active, skip)
}"""
ROWS = np.ones((2, 3), np.float32)


@pytest.fixture
def model(tmp_path):
    def write(text, name="model"):
        path = tmp_path / f"{name}.onnxtxt"
        path.write_text(HEADER + text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def layer(model):
    return model(LAYER)


@pytest.fixture
def run(moonfuse, tmp_path):
    def compute(path, feed, save=np.savez, status=0):
        if save:
            save(tmp_path / "x.npz", **feed)
        done = moonfuse("run", path, "--feed", tmp_path / "x.npz", "-o", tmp_path / "y.npz", status=status)
        return done.stderr if status else dict(np.load(tmp_path / "y.npz"))

    return compute


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("kind", "array"),
    [
        ("float[a, b, c]", np.asfortranarray(np.arange(24, dtype=np.float32).reshape(2, 3, 4))),
        ("double[a]", np.arange(3, dtype=">f8")),
        ("int64", np.array(-(2**62) - 1)),
        ("float16[a, b]", np.zeros((0, 3), np.float16)),
        ("bool[a]", np.array([True, False])),
        ("uint16[a]", np.arange(70000, dtype=np.uint32).astype(">u2")),
    ],
)
def test_arrays_come_back_as_they_went_in(model, run, save, kind, array):
    path = model(f'g ({kind} "past/0.k é") => ({kind} "/out.npy") {{ "/out.npy" = Identity("past/0.k é") }}')
    found = run(path, {"past/0.k é": array}, save)["/out.npy"]
    assert (found.shape, found.dtype) == (array.shape, array.dtype.newbyteorder("="))
    np.testing.assert_array_equal(found, array)


def test_bfloat16_travels_as_float32(model, run):
    path = model("g (bfloat16[2] x) => (bfloat16[2] y) { y = Add(x, x) }")
    assert run(path, {"x": np.float32([1.001, 3])})["y"].tolist() == [2, 6]


def test_a_default_may_be_overridden(model, run):
    path = model("g (float[1] x, float[1] c = {2}) => (float[1] y) { y = Mul(x, c) }")
    assert run(path, {"x": np.float32([3])})["y"] == 6
    assert run(path, {"x": np.float32([3]), "c": np.float32([5])})["y"] == 15


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, 'input "x" is missing'),
        ({"x": ROWS, "skips": ROWS}, 'no input "skips"; did you mean "skip"?'),
        ({"x": ROWS.astype(float)}, 'input "x" is float64[2,3], but the model takes float32[batch, 3]'),
        ({"x": ROWS.T, "skip": ROWS}, 'input "x" is float32[3,2]'),
        ({"x": ROWS[0], "skip": ROWS}, 'input "x" is float32[3]'),
        ({"x": np.array(["text"])}, "array \"x\": numpy's type '<U4' is not a number"),
    ],
)
def test_a_bad_input_is_named_and_nothing_is_written(layer, run, tmp_path, feed, message):
    (tmp_path / "y.npz").write_text("precious")
    assert message in run(layer, feed, status=2)
    assert (tmp_path / "y.npz").read_text() == "precious"


def test_a_damaged_archive_is_refused(layer, run, tmp_path):
    feed = tmp_path / "x.npz"
    np.savez(feed, x=ROWS, skip=ROWS)
    whole = feed.read_bytes()
    for damaged, message in [
        (whole.replace(ROWS.tobytes(), (2 * ROWS).tobytes()), 'array "x": CRC error'),
        (whole[:-30], "x.npz: Not a zip archive"),
        (b"", "not an .npz archive"),
    ]:
        feed.write_bytes(damaged)
        assert message in run(layer, None, save=None, status=2)
    with zipfile.ZipFile(feed, "w") as archive:
        archive.writestr("notes.txt", "hello")
    assert 'array "notes.txt": not a .npy array' in run(layer, None, save=None, status=2)


def test_an_op_without_an_evaluator_is_named(model, run):
    path = model("g (float[1] x) => (float[1] y) { y = com.microsoft.Mystery(x) }")
    assert 'cannot run com.microsoft.Mystery "y"' in run(path, {}, status=2)


def test_the_manual_shows_the_real_plan(moonfuse, layer, root):
    plan = moonfuse("run", layer, "--plan").stdout
    assert 'region     Mul "scaled", Tanh "active", Add "y"' in plan
    assert plan in (root / "docs" / "running.md").read_text()


def test_verify_names_where_models_part(moonfuse, model, layer):
    assert moonfuse("verify", layer, layer).stdout.count("agree") == 4
    other = model(LAYER.replace("0.125", "0.126"), "other")
    said = moonfuse("verify", layer, other, status=1).stdout
    assert re.search(
        r'output "y": .*\n  they part at "scaled": \d+ of 9 elements differ, first at \[0,0\]', said
    )
    moonfuse("verify", layer, other, "--rtol", 0.1)


def test_verify_holds_models_to_one_interface(moonfuse, model, layer):
    renamed = model(LAYER.replace(" y", " z"), "renamed")
    assert "only the first model has it" in moonfuse("verify", layer, renamed, status=1).stdout
    fixed = model(LAYER.replace("batch", "2"), "fixed")
    assert "the second model does not run" in moonfuse("verify", layer, fixed, status=1).stdout


def test_verify_takes_a_feed_or_sizes(moonfuse, layer, tmp_path):
    np.savez(tmp_path / "x.npz", x=ROWS, skip=ROWS)
    assert moonfuse("verify", layer, layer, "--feed", tmp_path / "x.npz").stdout.count("agree") == 1
    assert "batch=11" in moonfuse("verify", layer, layer, "--size", "batch=11").stdout
    assert 'did you mean "batch"' in moonfuse("verify", layer, layer, "--size", "bach=1", status=2).stderr
    assert "as in batch=2" in moonfuse("verify", layer, layer, "--size", "batch", status=2).stderr


def test_verify_never_passes_without_comparing(moonfuse, model):
    path = model("g (float[n] x) => (float y) <int64 i = {50}> { y = Gather(x, i) }")
    assert "no made-up inputs suit the model" in moonfuse("verify", path, path, status=2).stderr
    moonfuse("verify", path, path, "--size", "n=51")


WITH_OPERANDS = pytest.mark.parametrize(
    ("inputs", "nodes"),
    [
        ("int64[1] a", "s = ReduceSum <keepdims = 0> (x)  y = Unsqueeze(s, a)"),
        ("int64[2] a", "y = Unsqueeze(x, a)"),
        ("int64[1] a", "y = Squeeze(x, a)"),
        ("int64[3] a", "y = ReduceSum(x, a)"),
        ("int32[2] a", "wide = Cast <to = 7> (a)  y = ReduceMax(x, wide)"),
        ("int64 a", "flat = Flatten(x)  y = CumSum(flat, a)"),
        ("int64[2] a", "y = Reshape(x, a)"),
        ("int64[?] a", "y = Reshape(x, a)"),
        ("int64[2] a, float[3, 2] w", "rows = Reshape(x, a)  y = MatMul(rows, w)"),
        ("int64[1] a", "y = Expand(x, a)"),
        ("int64[?] a", "y = Tile(x, a)"),
        ("int64[2] a", "y, rest = Split <axis = -1> (x, a)"),
        ("int64[?] a", "y, second, third = Split <axis = -1> (x, a)"),
        ("int64[2] a, int64[2] b, int64[2] c, int64[2] d", "y = Slice(x, a, b, c, d)"),
        ("int64[?] a, int64[?] b", "y = Slice(x, a, b)"),
        ("int64[?] a", "y = Pad(x, a)"),
        ("int64[?] a, int64[2] b", 'y = Pad(x, a, "", b)'),
        ("int64[1] a", "y, places = TopK <axis = 1> (x, a)"),
        ("float a, float b, float c", "y = Range(a, b, c)"),
        ("int64[3] a", 'y = Resize <mode = "linear"> (x, "", "", a)'),
        ("float a", "y = Dropout(x, a)"),
    ],
)


@WITH_OPERANDS
def test_verify_makes_up_axes_bounds_and_sizes(moonfuse, model, inputs, nodes):
    head = f"g (float[n, 1, 6] x, {inputs}) => (z) {{ {nodes}  "
    path, other = model(head + "z = Identity(y) }"), model(head + "z = Exp(y) }", "other")
    # An empty result would agree with anything.
    assert "agree" not in moonfuse("verify", path, other, status=1).stdout


@WITH_OPERANDS
def test_made_up_axes_bounds_and_sizes_are_valid_on_onnxruntime(moonfuse, model, inputs, nodes):
    path = model(f"g (float[n, 1, 6] x, {inputs}) => (z) {{ {nodes}  z = Identity(y) }}")
    assert "skipped" not in moonfuse("verify", path, path, "--runtime", "ort").stdout


def test_bench_folds_layers(moonfuse, model, layer):
    body = " ".join(f"h{i} = MatMul(x{i}, x0) x{i + 1} = Relu(h{i})" for i in range(30))
    deep = model(f"g (float[n, n] x0) => (float[n, n] x30) {{ {body} }}", "deep")
    report = json.loads(moonfuse("bench", deep, "--seconds", 0, "--size", "n=4", "--json").stdout)
    (only,) = report["models"]
    assert (report["inputs"], report["runs"]) == ("n=4", 3)
    assert {row["ops"]: row["count"] for row in only["segments"]} == {"MatMul": 30, "Relu": 30}
    assert 0 < sum(row["seconds"] for row in only["segments"]) <= only["seconds"]
    assert 'Relu "x30"' in moonfuse("bench", deep, "--seconds", 0, "--segments").stdout
    assert "times as fast as" in moonfuse("bench", layer, layer, "--seconds", 0).stdout


def test_random_ops_draw_their_distributions(model, run):
    path = model("""g (float[n] p) => (float[n] a, float[n] b, float[n] c, float[n] d) {
      a = RandomUniformLike<low = 2.0, high = 4.0>(p)
      b = RandomUniformLike<low = 2.0, high = 4.0>(p)
      c = RandomNormalLike<mean = 1.0, scale = 3.0, seed = 5.0>(p)
      d = Bernoulli(p)
    }""")
    a, b, c, d = run(path, {"p": np.full(40000, 0.25, np.float32)}).values()
    found = [a.min(), a.max(), np.corrcoef(a, b)[0, 1], c.mean(), c.std(), d.mean()]
    np.testing.assert_allclose(found, [2, 4, 0, 1, 3, 0.25], atol=0.05)


def test_verify_allows_for_a_model_that_magnifies_its_rounding(moonfuse, model):
    text = """g (float[n, 300] x, float[300, 50] w) => (float[n, 50] y) <float k = {K}, float far = {8}> {
      scaled = Mul(x, k) h = MatMul(scaled, w) back = Div(h, k) angle = Mul(back, far) y = Sin(angle) }"""
    first, second = (model(text.replace("K", k), k) for k in ("1", "3"))
    moonfuse("verify", first, second, "--size", "n=9", "--rtol", 1e-4, status=1)
    assert "with rounding" in moonfuse("verify", first, second, "--size", "n=9").stdout
    moonfuse("verify", first, model(text.replace("K", "3").replace("{8}", "{8.01}")), status=1)


def test_verify_tries_large_values_too(moonfuse, model):
    text = "g (float[n, 9] x) => (float[n, 9] y) <float top = {TOP}> { y = Min(x, top) }"
    first, second = (model(text.replace("TOP", top), top) for top in ("6", "7"))
    assert "6 became" in moonfuse("verify", first, second, status=1).stdout


def test_each_call_gives_a_function_its_own_attributes(moonfuse, model, run):
    path = model("""g (float[2] x) => (float[2] y) { h = local.Outer<a = 0.5>(x) y = local.Outer<a = 3.0>(h) }
      <domain: "local", opset_import: ["local" : 1]> Outer <a> (p) => (q) { q = local.Inner<b: float = @a>(p) }
      <domain: "local", opset_import: ["" : 21]> Inner <b> (p) => (q) {
        twice = Add(p, p) q = LeakyRelu<alpha: float = @b>(twice) }""")
    assert run(path, {"x": np.float32([-1, 1])})["y"].tolist() == [-6, 4]
    assert 'region     Add "twice"' in moonfuse("run", path, "--plan").stdout


@pytest.mark.parametrize("cache", [False, True])
def test_verify_reaches_past_a_window(moonfuse, model, cache):
    text = """g (float[1, past] old, float[1, seq] x) => (y) <int64 zero = {0}, int64 one = {1}, int64 w = {%d}> {
      all = %s  sizes = Shape(all)  n = Gather(sizes, one)  at = Range(zero, n, one)
      seen = Less(at, w)  none = Sub(all, all)  y = Where(seen, all, none) }"""
    text = text if cache else text.replace("float[1, past] old, ", "")
    joined = "Concat <axis = 1> (old, x)" if cache else "Identity(x)"
    short, long, huge = (model(text % (window, joined), str(window)) for window in (300, 301, 100_000))
    assert re.search(r"differ .*=303", moonfuse("verify", short, long, status=1).stdout)
    assert "not tried lengths past 100000" in moonfuse("verify", huge, huge).stdout


def test_verify_tries_other_sizes_where_they_have_no_name(moonfuse, model):
    line = model(
        "g (float[n, ?] x) => (y) { s = Mul(x, x)  h = Shape <end = 1> (x)  k = Abs(h)  y = Reshape(s, k) }"
    )
    said = moonfuse("verify", line, line).stdout
    assert said.count("agree") == 4
    assert "skipped" not in said


def test_verify_seeds_random_ops_on_onnxruntime(moonfuse, model):
    noisy = model("g (float[n] x) => (y) { r = RandomNormalLike(x)  y = Add(x, r) }")
    louder = model(
        "g (float[n] x) => (y) { r = RandomNormalLike <scale = 2.0> (x)  y = Add(x, r) }", "louder"
    )
    moonfuse("verify", noisy, noisy, "--runtime", "ort")
    assert 'they part at "r"' in moonfuse("verify", noisy, louder, "--runtime", "ort", status=1).stdout


def test_verify_on_onnxruntime_leaves_activations_unrounded_without_a_tolerance(moonfuse, model):
    text = """g (float[n, 32] x) => (y) <uint8[4, 1, 16] w = {%s}, float[4] scales = {1, 2, 3, 4}> {
      y = com.microsoft.MatMulNBits <K = 32, N = 4, bits = 4, block_size = 32, accuracy_level = %d> (x, w, scales) }"""
    codes = ", ".join(map(str, range(0, 256, 4)))
    rounded, exact = model(text % (codes, 4)), model(text % (codes, 0), "exact")
    assert "without accuracy_level" in moonfuse("verify", rounded, exact, "--runtime", "ort").stdout
    moonfuse("verify", rounded, exact, "--runtime", "ort", "--rtol", "1e-4", status=1)
