"""Weights that rules compute or share: their values, the size of the file, and the memory that saving takes."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic

NUMBERS = np.random.default_rng(0)


def normal(*shape: int, dtype: type = np.float32) -> np.ndarray:
    return (NUMBERS.standard_normal(shape, np.float32) / 32).astype(dtype)


def save(
    path: Path, graph: str, weights: dict[str, np.ndarray], external: bool = False, opset: int = 21
) -> Path:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")
    return path


def ops_of(path: Path) -> Counter[str]:
    return Counter(node.op_type for node in onnx.load(path, load_external_data=False).graph.node)


def bytes_of(path: Path) -> int:
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))


def error_between(before: Path, after: Path, **feed: np.ndarray) -> float:
    onnx.checker.check_model(after, full_check=True)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    wanted, found = (ort.InferenceSession(path, options).run(None, feed) for path in (before, after))
    return max(np.abs(np.float64(a) - b).max() / np.abs(a).max() for a, b in zip(wanted, found, strict=True))


@pytest.fixture
def rewrite(moonfuse, root, tmp_path):
    def run(source: Path, example: str | None = None) -> Path:
        rules = ["--rules", root / f"examples/rules/{example}.lua"] if example else []
        moonfuse("rewrite", source, "-o", tmp_path / "out.onnx", "--strict", *rules)
        return tmp_path / "out.onnx"

    return run


# Each computes c from w[600, 700] and v[700]. The sizes make several slabs, of which the last is thinner.
FOLDS = {
    "transposed": "c = Transpose(w)",
    "scaled columns": "c = Mul(w, v)",
    "along the cut": "c = Softmax <axis = 0> (w)",
    "running sum": "a = Constant <value_int = 0> ()  c = CumSum(w, a)",
    "reversed": "a = Constant <value_ints = [-1]> ()  b = Constant <value_ints = [-601]> ()"
    "  z = Constant <value_ints = [0]> ()  c = Slice(w, a, b, z, a)",
    "column scales": "a = Constant <value_ints = [0]> ()  m = ReduceMax(w, a)  c = Div(w, m)",
    "one scale": "m = ReduceMax(w)  c = Div(w, m)",
    "regrouped": "s = Constant <value_ints = [35, 20, 600]> ()  t = Transpose(w)  r = Reshape(t, s)"
    "  p = Transpose <perm = [1, 0, 2]> (r)  c = Flatten <axis = 2> (p)",
    "other rows": "s = Constant <value_ints = [7, 60000]> ()  t = Neg(w)  c = Reshape(t, s)",
    "halves swapped": "a, b = Split <axis = 0, num_outputs = 2> (w)  c = Concat <axis = 0> (b, a)",
    "sides swapped": "a, b = Split <axis = 1, num_outputs = 2> (w)  c = Concat <axis = 1> (b, a)",
    "picked": "i = Constant <value_ints = [599, 0, -3]> ()  c = Gather(w, i)",
    "spread": "s = Constant <value_ints = [600, 700]> ()  e = Expand(v, s)  c = Sub(w, e)",
    "with itself": "t = Transpose(w)  c = MatMul(w, t)",
}


@pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])
@pytest.mark.parametrize("name", FOLDS)
def test_large_weights_are_folded(rewrite, tmp_path, name, external):
    graph = f"g (float x) => (float[m, n] y) {{ {FOLDS[name]}  y = Add(x, c) }}"
    source = save(tmp_path / "in.onnx", graph, {"w": normal(600, 700), "v": normal(700)}, external)
    result = rewrite(source)
    assert ops_of(result) == {"Add": 1}
    assert (tmp_path / "out.onnx.data").exists() == external
    assert error_between(source, result, x=np.zeros((), np.float32)) < 1e-5


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("t = Transpose(h)  c = Cast <to = 1> (t)", "Cast"),
        ("s = Constant <value_ints = [200, 200]> ()  k = Constant <value_float = 2.0> ()  c = Expand(k, s)", "Expand"),
        ("t = Transpose(w)  u = Add(x, w)  c = Mul(u, t)", "Transpose Add Mul"),
        ("k = Constant <value_float = 0.01> ()  q = QuantizeLinear(w, k)  c = DequantizeLinear(q, k)",
         "QuantizeLinear DequantizeLinear"),
        ("p = MatMul(a, b)  s = Add(h, p)  c = Cast <to = 1> (s)", "Cast"),
    ],
)  # fmt: skip
def test_folding_stops_where_the_file_would_grow(rewrite, tmp_path, body, left):
    halves = {"h": (200, 200), "a": (200, 4), "b": (4, 200)}
    weights = {name: normal(*shape, dtype=np.float16) for name, shape in halves.items()} | {
        "w": normal(200, 200)
    }
    used = {name: array for name, array in weights.items() if f"({name}" in body or f" {name})" in body}
    source = save(tmp_path / "in.onnx", f"g (float x) => (float[m, n] y) {{ {body}  y = Sub(x, c) }}", used)
    result = rewrite(source)
    assert ops_of(result) == Counter([*left.split(), "Sub"])
    assert bytes_of(result) < bytes_of(source) + 1000
    assert error_between(source, result, x=np.ones((), np.float32)) < 1e-3


def test_an_index_out_of_range_is_left_to_the_runtime(rewrite, tmp_path):
    graph = "g (float x) => (float[m, n] y) <int64[1] i = {600}> { c = Gather(w, i)  y = Add(x, c) }"
    assert "Gather" in ops_of(rewrite(save(tmp_path / "in.onnx", graph, {"w": normal(600, 700)})))


ADAPTED = "h = MatMul(x, w)  t = MatMul(x, a)  u = MatMul(t, b)  d = Mul(u, c)  y = Add(h, d)"


@pytest.mark.parametrize(("element", "dtype"), [("float", np.float32), ("float16", np.float16)])
@pytest.mark.parametrize(
    ("example", "left", "bits", "error"),
    [
        ("merge_adapter", "MatMul", None, 3e-3),
        ("quantize_8_bits", "DequantizeLinear", 8.1, 0.02),
        ("quantize_4_bits", "MatMulNBits", 5.1, 0.15),
    ],
)
def test_the_examples_save_their_weights(rewrite, tmp_path, element, dtype, example, left, bits, error):
    k, n = 2048, 1536
    weights = {"w": normal(k, n, dtype=dtype)}
    weights["w"][:, 5] = 0
    if not bits:
        weights |= {"a": normal(k, 16, dtype=dtype), "b": normal(16, n, dtype=dtype), "c": np.array(2, dtype)}
    graph = (
        f"g ({element}[m, {k}] x) => ({element}[m, {n}] y) {{ {'y = MatMul(x, w)' if bits else ADAPTED} }}"
    )
    source = save(tmp_path / "in.onnx", graph, weights, external=True)
    result = rewrite(source, example)
    assert ops_of(result)[left] == 1
    assert bytes_of(result) < (k * n * bits / 8 if bits else weights["w"].nbytes) + 8000
    assert error_between(source, result, x=normal(3, k, dtype=dtype)) < error


def test_a_weight_is_folded_without_being_held(build, tmp_path):
    def peak(rows: int) -> int:
        graph = "g (float x) => (float[m, n] y) { t = Transpose(w)  c = Mul(t, v)  y = Add(x, c) }"
        model = onnx.load(save(tmp_path / "in.onnx", graph, {"v": normal(rows)}))
        weights = model.graph.initializer.add(name="w", data_type=1, dims=[rows, 8192], data_location=1)
        weights.external_data.add(key="location", value="weights")
        (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
        with (tmp_path / "weights").open("wb") as file:
            file.truncate(rows * 8192 * 4)
        command = [build / "moonfuse", "rewrite", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx"]
        _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
        assert status == 0
        assert ops_of(tmp_path / "out.onnx") == {"Add": 1}
        return usage.ru_maxrss << 10

    assert peak(4) + (64 << 20) > peak(4096)  # 128 MB of weights
    for data in tmp_path.glob("out.onnx*data"):
        data.unlink()


@pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])
def test_equal_weights_are_stored_once(rewrite, tmp_path, external):
    w = normal(200, 200)
    nearly, also_nearly = w.copy(), w.copy()
    nearly[-1, -1] = also_nearly[-1, -1] = 9
    weights = {"a": w, "b": nearly, "c": w.copy(), "d": also_nearly, "e": w.copy(), "f": w.copy()}
    graph = """g (float[200, 200] x) => (float[200, 200] y) {
      p = MatMul(x, a)  q = MatMul(p, b)  r = MatMul(q, c)  s = MatMul(r, d)
      et = Transpose(e)  t = MatMul(s, et)  ft = Transpose(f)  y = MatMul(t, ft) }"""
    source = save(tmp_path / "in.onnx", graph, weights, external)
    result = rewrite(source)
    assert len(onnx.load(result).graph.initializer) == 3
    assert error_between(source, result, x=normal(200, 200)) < 1e-5


def test_inlined_calls_and_branches_share_their_weights(rewrite, tmp_path):
    table = ", ".join(map(str, range(2000)))
    graph = f"""g (float[2000] x, bool c) => (float[2000] y) {{
      a = local.F(x)  b = local.F(a)
      y = If(c) <then_branch = yes () => (float[2000] p) <float[2000] u = {{{table}}}> {{ p = Mul(b, u) }},
                 else_branch = no () => (float[2000] q) <float[2000] v = {{{table}}}> {{ q = Sub(b, v) }}> }}
      <domain: "local", opset_import: ["": 21]>
      F (x) => (y) {{ w = Constant <value = float[2000] {{{table}}}> ()  s = Softmax(x)  y = Add(s, w) }}"""
    source = save(tmp_path / "in.onnx", graph, {})
    result = rewrite(source)
    assert bytes_of(result) < 2000 * 4 + 2000
    for taken in (True, False):
        assert error_between(source, result, x=normal(2000), c=np.array(taken)) == 0


def test_a_branch_shares_a_constant_that_comes_after_it(rewrite, tmp_path):
    """Before IR version 4 a Constant node cannot become an initializer, so its place matters."""
    table = f"Constant <value = float[2000] {{{', '.join(map(str, range(2000)))}}}> ()"
    model = onnx.parser.parse_model(f"""<ir_version: 3, opset_import: ["": 8]>
      g (float[2000] x, bool c) => (float[2000] y) {{
        a = If(c) <then_branch = yes () => (float[2000] p) {{ u = {table}  p = Mul(x, u) }},
                   else_branch = no () => (float[2000] q) {{ q = Neg(x) }}>
        w = {table}  y = Add(a, w) }}""")
    onnx.save(model, source := tmp_path / "in.onnx")
    result = rewrite(source)
    assert bytes_of(result) < 2000 * 4 + 2000
    assert error_between(source, result, x=normal(2000), c=np.array(True)) == 0


@pytest.mark.parametrize("target", ["ort", "cpu"])
def test_onnxruntimes_quantizer_finds_every_product(moonfuse, root, tmp_path, target):
    result = tmp_path / "out.onnx"
    moonfuse("rewrite", root / "tests/cases/exports/bert-ts17/model.onnx", "-o", result, "--target", target)
    graph = onnx.load(result).graph
    joined = [node.input[1] for node in graph.node if node.op_type == "Attention"]
    assert bool(joined) == (target == "cpu")
    assert set(joined) <= {tensor.name for tensor in graph.initializer}
    quantize_dynamic(result, tmp_path / "quantized.onnx")
    ops = ops_of(tmp_path / "quantized.onnx")
    assert (ops["MatMul"], ops["MatMulInteger"]) == (0, ops_of(result)["MatMul"])
