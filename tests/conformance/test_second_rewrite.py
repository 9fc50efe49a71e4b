"""One rewrite does all that two do, and what it guards stays guarded."""

import collections
import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from test_promise import TARGETS, normal, op_types, run

CASES = Path(__file__).parents[1] / "cases"
MODELS = sorted(
    p for kind in ["exports", "gpu", "reports", "traps"] for p in CASES.glob(f"{kind}/*/model.onnx")
)


@pytest.fixture
def rewrite_twice(moonfuse, tmp_path):
    def results(source, target):
        paths = [source, tmp_path / "once.onnx", tmp_path / "twice.onnx"]
        for before, after in itertools.pairwise(paths):
            moonfuse("rewrite", before, "-o", after, "--strict", "--target", target)
        return paths[1:]

    return results


def count_ops(path):
    return collections.Counter(op_types(onnx.load(path).graph))


def guard_names(path):
    return [node.name for node in onnx.load(path).graph.node if node.name.startswith("size_guard_")]


@pytest.mark.parametrize("target", [*TARGETS, "moonfuse"])
@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.parent.name)
def test_a_second_rewrite_finds_nothing(rewrite_twice, model, target):
    once, twice = rewrite_twice(model, target)
    assert guard_names(once) == guard_names(twice)
    # Attention that the target has no op for is written out anew each time, in no fixed layout.
    if count_ops(once)["Softmax"]:
        assert count_ops(twice)["Softmax"] == count_ops(once)["Softmax"]
    else:
        assert count_ops(twice) == count_ops(once)


def layers_with_own_masks(count):
    """Each layer has a mask whose batch is only called the same as that of the queries."""
    masks = ", ".join(f"float[B, 1, 4, 4] m{i}" for i in range(count))
    layers = "".join(
        f"""s{i} = MatMul(q{i}, kt)  a{i} = Add(s{i}, m{i})  p{i} = Softmax <axis = 3> (a{i})
            q{i + 1} = MatMul(p{i}, q0) """
        for i in range(count)
    )
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18]>
      g (float[B, 2, 4, 8] q0, {masks}) => (float[B, 2, 4, 8] q{count}) {{
        kt = Transpose <perm = [0, 1, 3, 2]> (q0)  {layers}
      }}""")


def test_the_guard_is_reported_like_a_rule(moonfuse, tmp_path):
    onnx.save(layers_with_own_masks(1), source := tmp_path / "model.onnx")
    report = json.loads(moonfuse("rewrite", source, "-o", tmp_path / "out.onnx", "--json").stdout)
    guard = report["rules"]["size_guard"]
    assert (guard["file"], guard["line"], guard["applied"]) == ("", 0, 1)


@pytest.mark.parametrize("count", [1, 40])
def test_a_guard_holds_for_any_number_of_sizes(moonfuse, rewrite_twice, tmp_path, count):
    source, feed_file = tmp_path / "model.onnx", tmp_path / "feed.npz"
    onnx.save(layers_with_own_masks(count), source)
    once, twice = rewrite_twice(source, "onnx")
    assert count_ops(once) == count_ops(twice)
    feed = {"q0": normal(3, 2, 4, 8)} | {f"m{i}": normal(3, 1, 4, 4) for i in range(count)}
    np.testing.assert_allclose(run(twice, feed)[0], run(source, feed)[0], rtol=1e-3, atol=1e-4)
    for odd_one in {0, count // 2, count - 1}:
        lying = feed | {f"m{odd_one}": normal(1, 1, 4, 4)}
        with pytest.raises(Exception, match=r"size_guard_input_sizes|re-use buffer"):  # whichever runs first
            run(twice, lying)
        np.savez(feed_file, **lying)
        failure = moonfuse("run", twice, "--feed", feed_file, "-o", tmp_path / "out.npz", status=2)
        assert "size_guard_input_sizes" in failure.stderr
