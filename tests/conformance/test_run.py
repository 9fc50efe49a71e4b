"""`moonfuse run` against onnxruntime on every feed of every case, as it is and as each target rewrites it."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import score

ROOT = Path(__file__).resolve().parents[2]
MORE = Path(os.environ.get("MOONFUSE_CASES", ROOT.parent / "shared" / "cases"))
SETS = MORE if MORE.is_dir() else ROOT / "tests" / "cases"
CASES = sorted(path.parent for kind in ("exports", "traps") for path in SETS.glob(f"{kind}/*/case.json"))

# Feeds on which this release's Attention departs from the specification, which moonfuse and later ones follow.
DEPARTURES = {
    "1.26.0": {
        ("gemma3-dynamo23", "padded"),  # a query whose keys are all masked gets the values' mean, not zeros
        ("llama-dynamo23", "padded"),
        ("causal_cache_concat", "1"),  # is_causal is dropped for a single query
    }
}.get(ort.__version__, set())

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@each_case
def test_agrees_with_onnxruntime(moonfuse, case, tmp_path):
    source, bounds = case / "model.onnx", json.loads((case / "case.json").read_text())
    names = [port.name for port in onnx.load(source, load_external_data=False).graph.output]
    feeds = sorted(feed for feed in case.glob("feeds/*.npz") if (case.name, feed.stem) not in DEPARTURES)
    session = score.open_session(source, optimize=False)
    wanted = [session.run(None, dict(np.load(feed))) for feed in feeds]
    ways = {"exported": [source], "reference": [source, "--reference"]}
    for target in ("moonfuse", "ort"):
        ways[target] = [tmp_path / f"{target}.onnx"]
        moonfuse("rewrite", source, "-o", *ways[target], "--target", target)

    assert feeds
    for way, arguments in ways.items():
        for feed, outputs in zip(feeds, wanted, strict=True):
            moonfuse("run", *arguments, "--feed", feed, "-o", tmp_path / "found.npz")
            found = np.load(tmp_path / "found.npz")
            assert set(found) == set(names)
            for name, output in zip(names, outputs, strict=True):
                assert found[name].dtype == output.dtype
                score.compare(np.asarray(output), found[name], bounds, f"{way}/{feed.stem}/{name}")


@each_case
def test_verify_makes_inputs_that_the_model_takes(moonfuse, case, tmp_path):
    moonfuse("rewrite", case / "model.onnx", "-o", tmp_path / "fused.onnx", "--target", "moonfuse")
    lines = moonfuse("verify", case / "model.onnx", tmp_path / "fused.onnx").stdout.splitlines()
    assert len(lines) >= 4, lines  # a model with a window gets more
    assert {line.split()[0] for line in lines} == {"agree"}, lines
