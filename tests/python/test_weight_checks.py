"""Rules that compute new weights are held against all of the model's own, at real widths."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import pytest

WIDTH = 640
FAR = (600, 630)

MERGE = """function rule.r(x, w, a, b)
  return MatMul(x, constant(w)) + MatMul(MatMul(x, constant(a)), constant(b)), MatMul(x, w + MatMul(a, b))
end"""
FOLD_GAIN = """function rule.r(x, g, w)
  return MatMul(x * constant(g) "k", constant(w)), MatMul(x, Unsqueeze(g, {1}) * w)
end"""
SMOOTH = """function rule.r(x, g, w)
  return MatMul(x * constant(g) "k", constant(w)), Gemm(x * (g * g), w / Unsqueeze(g, {1}))
end"""
DROP_ZEROS = "function rule.r(x, w) return x + MatMul(x, constant(w)), x end"
INT8 = """function rule.r(x, w)
  need(function(m) return m.w.name == "w" end, "only once")
  tolerance(0.03)
  local step = %s
  return MatMul(x, constant(w)), MatMul(x, Cast(Cast(Clip(Round(w / step), -127, 127), {to = 3}), {to = 1}) * step)
end"""
FOUR_BITS = """function rule.r(x, w)
  tolerance(0.2)
  return MatMul(x, constant(w) "k n"), function(m)
    local blocks = reshape(Transpose(w), {m.n, m.k // 32, 32})
    local scale = ReduceMax(Abs(blocks), {-1}) / 7
    local steps = Round(blocks / scale) + 8
    local packed = Cast(Slice(steps, {%d}, {32}, {2}, {2}) + Slice(steps, {%d}, {32}, {2}, {2}) * 16, {to = "uint8"})
    return ms.MatMulNBits(x, packed, reshape(scale, {%s}), {K = m.k, N = m.n, bits = 4, block_size = 32})
  end
end"""
BY_COLUMN, FLAT = "m.n, m.k // 32", "m.n * m.k // 32"
PLAIN, GAINED = "y = MatMul(x, w)", "a = Mul(x, g) y = MatMul(a, w)"
ADAPTED = "h = MatMul(x, w) t = MatMul(x, a) u = MatMul(t, b) y = Add(h, u)"


def normal(*shape: int, dtype: Any = np.float32, times: float = 0.02) -> np.ndarray:
    return (times * np.random.default_rng(sum(shape)).standard_normal(shape)).astype(dtype)


def but(array: np.ndarray, at: Any, value: float) -> np.ndarray:
    array[at] = value
    return array


def square(dtype: Any = np.float32) -> np.ndarray:
    return normal(WIDTH, WIDTH, dtype=dtype)


def gain(dtype: Any = np.float32, value: float = 1.5) -> np.ndarray:
    return np.full(WIDTH, value, dtype)


def adapter(dtype: Any) -> dict[str, np.ndarray]:
    return {"w": square(dtype), "a": normal(WIDTH, 8, dtype=dtype), "b": normal(8, WIDTH, dtype=dtype)}


F16 = np.float16
CASES = {
    "an adapter": (True, MERGE, ADAPTED, lambda: adapter(np.float32)),
    "an adapter too wide to try whole": (
        True,
        MERGE,
        ADAPTED,
        lambda: {"w": normal(4096, 4096), "a": normal(4096, 8), "b": normal(8, 4096)},
    ),
    "an adapter in float16": (True, MERGE, ADAPTED, lambda: adapter(F16)),
    "a gain in float16": (True, FOLD_GAIN, GAINED, lambda: {"g": gain(F16), "w": square(F16)}),
    "a gain that overflows one weight": (
        False,
        FOLD_GAIN,
        GAINED,
        lambda: {"g": but(gain(F16), FAR[0], 1000), "w": but(square(F16), FAR, 900)},
    ),
    "a gain that overflows float32": (
        False,
        FOLD_GAIN,
        GAINED,
        lambda: {"g": but(gain(), FAR[0], 20), "w": but(square(), FAR, 1e38)},
    ),
    "a division by a gain": (True, SMOOTH, GAINED, lambda: {"g": gain(), "w": square()}),
    "a division by a gain with one zero": (
        False,
        SMOOTH,
        GAINED,
        lambda: {"g": but(gain(), FAR[0], 0), "w": square()},
    ),
    "dropped zeros": (True, DROP_ZEROS, "h = MatMul(x, w) y = Add(x, h)", lambda: {"w": 0 * square()}),
    "dropped zeros but one": (
        False,
        DROP_ZEROS,
        "h = MatMul(x, w) y = Add(x, h)",
        lambda: {"w": but(0 * square(), FAR, 1)},
    ),
    "a fixed step": (True, INT8 % "0.001", PLAIN, lambda: {"w": square()}),
    "a fixed step that clips one weight": (
        False,
        INT8 % "0.001",
        PLAIN,
        lambda: {"w": but(square(), FAR, 30)},
    ),
    "a step for each column": (
        True,
        INT8 % "ReduceMax(Abs(w), {0}) / 127",
        PLAIN,
        lambda: {"w": but(square(), FAR, 30)},
    ),
    "one step for all": (True, INT8 % "ReduceMax(Abs(w)) / 127", PLAIN, lambda: {"w": square()}),
    "four bits": (True, FOUR_BITS % (0, 1, BY_COLUMN), PLAIN, lambda: {"w": square()}),
    "four bits with flat scales": (True, FOUR_BITS % (0, 1, FLAT), PLAIN, lambda: {"w": square()}),
    "four bits in the wrong order": (False, FOUR_BITS % (1, 0, BY_COLUMN), PLAIN, lambda: {"w": square()}),
}


def outcome_of(moonfuse: Any, folder: Path, rule: str, nodes: str, weights: dict[str, np.ndarray]) -> Any:
    """Rewrites a model whose weights are in a file of their own, and gives the rule's part of the report."""
    kind, (rows, columns) = "float16" if weights["w"].dtype == F16 else "float", weights["w"].shape
    text = f"g ({kind}[B,{rows}] x) => ({kind}[B,{columns}] y) {{ {nodes} }}"
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> ' + text)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    onnx.save(model, folder / "model.onnx", save_as_external_data=True)
    (folder / "rule.lua").write_text(rule)
    flags = ["--no-builtin", "--rules", folder / "rule.lua", "--json"]
    report = json.loads(moonfuse("rewrite", folder / "model.onnx", "-o", folder / "out.onnx", *flags).stdout)
    return report["rules"]["r"]


@pytest.mark.parametrize("name", CASES)
def test_verdicts(moonfuse, tmp_path, name):
    is_right, rule, nodes, weights = CASES[name]
    outcome = outcome_of(moonfuse, tmp_path, rule, nodes, weights())
    assert (outcome["applied"], outcome["rejected"], outcome["trusted"]) == (is_right, not is_right, 0), (
        outcome
    )
    assert "unreached" not in outcome


def test_a_maximum_over_more_than_fits_is_reported(moonfuse, tmp_path):
    outcome = outcome_of(
        moonfuse, tmp_path, INT8 % "ReduceMax(Abs(w)) / 127", PLAIN, {"w": normal(2048, 1536)}
    )
    assert outcome["applied"] == 1
    assert "parts of an axis" in outcome["unreached"][0]["text"]
