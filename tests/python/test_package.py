"""The Python package, as `make python` builds it."""

import concurrent.futures
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest

import moonfuse

POW = moonfuse.RuleText("function rule.pow(x) return x * x, x ^ 2 end")


@pytest.fixture
def model(root):
    return onnx.parser.parse_model((root / "examples/embed/own_op.onnxtxt").read_text())


def ops(model):
    return [node.op_type for node in model.graph.node]


def test_rewrite_takes_a_proto_bytes_or_a_path(model, tmp_path):
    fused, report = moonfuse.rewrite(model, rules=[POW], builtin=False)
    assert (ops(model)[0], ops(fused)[0]) == ("Mul", "Pow")
    assert report["rules"]["pow"]["applied"] == 1
    path = tmp_path / "modèle 1.onnx"
    onnx.save(model, path)
    for source in [path, str(path), path.read_bytes(), memoryview(path.read_bytes())]:
        data, same_report = moonfuse.rewrite(source, rules=POW, builtin=False)
        assert (onnx.load_from_string(data), same_report) == (fused, report)
    assert moonfuse.rewrite(path, rules=[POW], builtin=False, output=path)[0] == path
    assert onnx.load(path) == fused


@pytest.mark.parametrize(("target", "op"), [("onnx", "Attention"), ("moonfuse", "SDPA")])
def test_rewrite_fuses_for_a_target(root, target, op):
    data, _ = moonfuse.rewrite(root / "tests/cases/exports/llama-dynamo18/model.onnx", target=target)
    assert ops(onnx.load_from_string(data)).count(op) == 2


def test_rule_files_are_read_checked_and_may_print(model, tmp_path, capsys):
    (tmp_path / "wrong.lua").write_text("print('hello') function rule.wrong(x) return Sqrt(x), Abs(x) end")
    assert moonfuse.rewrite(model, rules=[tmp_path], builtin=False)[1]["rules"]["wrong"]["rejected"] == 1
    assert capsys.readouterr().err == "hello\n"
    assert "Abs" in ops(moonfuse.rewrite(model, rules=[tmp_path], builtin=False, check=False)[0])


def test_exceptions_carry_the_librarys_messages(model, tmp_path):
    with pytest.raises(moonfuse.FileError, match=r"missing\.onnx: No such file"):
        moonfuse.rewrite(tmp_path / "missing.onnx")
    with pytest.raises(moonfuse.ModelError, match="empty"):
        moonfuse.rewrite(b"")
    with pytest.raises(moonfuse.RuleError, match=r"mine\.lua:1:.*Sofmax"):
        moonfuse.rewrite(
            model, rules=[moonfuse.RuleText("function rule.r(x) return Sofmax(x), x end", "mine.lua")]
        )
    with pytest.raises(moonfuse.ArgumentError, match="gpu"):
        moonfuse.rewrite(model, target="gpu")
    with pytest.raises(TypeError, match="a path, bytes or a ModelProto"):
        moonfuse.rewrite(3)


def test_the_package_brings_the_command(build):
    done = subprocess.run(
        [sys.executable, "-m", "moonfuse", "--version"], cwd=build / "python", capture_output=True, check=True
    )
    assert done.stdout.decode() == f"moonfuse {moonfuse.__version__}\n"


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def attention(q, k, v, bias=0.0, scale=None, cap=None):
    q, k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1).astype(np.float64) for x in (q, k, v))
    scores = q @ k.swapaxes(2, 3) * (q.shape[3] ** -0.5 if scale is None else scale)
    scores = (cap * np.tanh(scores / cap) if cap else scores) + bias
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


Q, K, V = normal(2, 4, 5, 8), normal(2, 2, 7, 8), normal(2, 2, 7, 6)
CAUSAL = np.tri(5, 7, 2, bool)


def hiding(seen):
    return np.where(seen, 0, -np.inf)


@pytest.mark.parametrize(
    ("options", "meaning"),
    [
        ({}, {}),
        ({"scale": 0}, {"scale": 0}),
        ({"scale": 0.7, "threads": 3}, {"scale": 0.7}),
        ({"causal": True, "threads": 1}, {"bias": hiding(CAUSAL)}),
        ({"mask": CAUSAL}, {"bias": hiding(CAUSAL)}),
        ({"mask": normal(2, 1, 1, 7)}, {"bias": normal(2, 1, 1, 7)}),
        ({"causal": True, "window": 2}, {"bias": hiding(CAUSAL & ~np.tri(5, 7, 0, bool))}),
        ({"softcap": 1.5}, {"cap": 1.5}),
    ],
)
def test_sdpa(options, meaning):
    y = moonfuse.sdpa(Q, K, V, **options)
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, attention(Q, K, V, **meaning), atol=1e-5)


def test_sdpa_dead_rows():
    assert np.isnan(moonfuse.sdpa(Q, K, V, np.zeros(7, bool))).all()
    assert not moonfuse.sdpa(Q, K, V, np.zeros(7, bool), dead_row="zero").any()


def test_sdpa_in_half_precision():
    q, k, v = (x.astype(np.float16) for x in (Q, K, V))
    y = moonfuse.sdpa(q, k, v)
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, attention(q, k, v), atol=2e-3)


class Foreign:
    """A tensor that speaks only DLPack, as torch's do."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self):
        return self.array.__dlpack__()

    def new_empty(self, shape):
        return Foreign(np.empty(shape, self.array.dtype))


def test_sdpa_takes_any_strides_by_either_protocol():
    q, k, v = (
        normal(2, 5, 4, 8).swapaxes(1, 2),
        normal(2, 2, 14, 8)[:, :, ::-2],
        normal(2, 2, 6, 7).swapaxes(2, 3),
    )
    expected = attention(q, k, v, hiding(CAUSAL))
    np.testing.assert_allclose(
        moonfuse.sdpa(q, k, v, np.broadcast_to(CAUSAL, (2, 4, 5, 7))), expected, atol=1e-5
    )
    np.testing.assert_allclose(moonfuse.sdpa(*map(Foreign, (q, k, v, CAUSAL))).array, expected, atol=1e-5)


def test_sdpa_neither_copies_nor_keeps_its_inputs():
    q, cache = normal(1, 2, 1, 64), normal(1, 4096, 2, 64).swapaxes(1, 2)
    references = sys.getrefcount(cache)
    tracemalloc.start()
    moonfuse.sdpa(q, cache, Foreign(cache))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cache.nbytes / 10
    assert sys.getrefcount(cache) == references


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"q": Q[0]}, ValueError, "q has shape"),
        ({"k": K[..., :4]}, ValueError, "k has shape"),
        ({"v": V.astype(np.float64)}, ValueError, "v is float64"),
        ({"v": V.astype(">f4")}, ValueError, "byte order"),
        (
            {"v": np.frombuffer(b"x" + V.tobytes(), np.float32, offset=1).reshape(V.shape)},
            ValueError,
            "aligned",
        ),
        ({"mask": np.ones((3, 7), bool)}, ValueError, "does not broadcast"),
        ({"mask": [1]}, TypeError, "mask must be a numpy array"),
        ({"threads": -1}, ValueError, "threads"),
        ({"scale": "big"}, TypeError, "real number"),
        ({"dead_row": "one"}, ValueError, "dead_row"),
    ],
)
def test_sdpa_refuses(change, error, message):
    with pytest.raises(error, match=message):
        moonfuse.sdpa(**{"q": Q, "k": K, "v": V, **change})


def test_sdpa_from_many_threads():
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda scale: moonfuse.sdpa(Q, K, V, scale=scale / 50), range(50)))
    for scale, y in enumerate(results):
        np.testing.assert_allclose(y, attention(Q, K, V, scale=scale / 50), atol=1e-5)


def test_rewrite_releases_the_gil(model, tmp_path):
    """The rewrite reads its model from a pipe, which only another Python thread can fill."""
    script = (
        "import os, sys, threading, moonfuse\n"
        "os.mkfifo(pipe := sys.argv[1])\n"
        "threading.Thread(target=lambda: open(pipe, 'wb', 0).write(sys.stdin.buffer.read()), daemon=True)"
        ".start()\n"
        "print(moonfuse.rewrite(pipe, builtin=False)[1]['nodes']['before'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "pipe"],
        input=model.SerializeToString(),
        cwd=moonfuse.__path__[0] + "/..",
        capture_output=True,
        timeout=30,
        check=True,
    )
    assert done.stdout == b"6\n"
