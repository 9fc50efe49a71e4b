"""The rule files that come with moonfuse and are asked for by name."""

import re

import numpy as np
import onnx
import onnxruntime as ort
import pytest


def run(model, feed) -> dict[str, np.ndarray]:
    onnx.checker.check_model(model, full_check=True)
    session = ort.InferenceSession(model)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(np.load(feed))), strict=True))


@pytest.mark.parametrize("target", ["ort", "onnx"])
@pytest.mark.parametrize("name", ["bert-ts17", "gemma3-dynamo23", "llama-dynamo18"])
def test_float16_halves_the_weights(moonfuse, root, tmp_path, name, target):
    case, result = root / "tests/cases/exports" / name, tmp_path / "out.onnx"
    moonfuse(
        "rewrite", case / "model.onnx", "-o", result, "--rules", "float16", "--target", target, "--strict"
    )
    graph = onnx.load(result).graph
    assert {tensor.data_type for tensor in graph.initializer if np.prod(tensor.dims) > 1000} == {
        onnx.TensorProto.FLOAT16
    }
    for feed in (case / "feeds").iterdir():
        found = run(result, feed)
        # In float16 a mask's lowest number no longer swallows a score, which changes the rows of padding.
        is_whole = np.load(feed)["attention_mask"].all(axis=1)
        for output, wanted in run(case / "model.onnx", feed).items():
            assert found[output].dtype == wanted.dtype
            bound = 0.02 * np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(found[output][is_whole], wanted[is_whole], atol=bound)
            assert np.isfinite(found[output]).all()


@pytest.mark.parametrize("name", ["gemma3-dynamo23", "llama-dynamo18"])
def test_last_token_slices_before_the_vocabulary(moonfuse, root, tmp_path, name):
    case, result = root / "tests/cases/exports" / name, tmp_path / "out.onnx"
    moonfuse("rewrite", case / "model.onnx", "-o", result, "--rules", "last_token", "--strict")
    graph = onnx.load(result).graph
    assert graph.output[0].type.tensor_type.shape.dim[1].dim_value == 1
    producer = {output: node for node in graph.node for output in node.output}
    head = [node for node in graph.node if node.op_type == "MatMul"][-1]
    assert producer[head.input[0]].op_type == "Gather"
    for feed in (case / "feeds").iterdir():
        wanted = run(case / "model.onnx", feed)["logits"][:, -1:]
        np.testing.assert_allclose(run(result, feed)["logits"], wanted, atol=1e-4)


def test_float16_takes_attention_that_has_no_mask(moonfuse, root, tmp_path):
    model, result = root / "tests/cases/exports/llama-dynamo18/model.onnx", tmp_path / "out.onnx"
    said = moonfuse("rewrite", model, "-o", result, "--rules", "float16", "--assume", "no-padding").stdout
    assert re.search(r"2 +float16_attention +\S+/float16.lua:\d+", said)
    moonfuse("verify", model, result, "--runtime", "ort", "--rtol", "0.02")


def test_their_examples_pass(moonfuse):
    assert ", 0 failed" in moonfuse("test", "float16", "last_token", "--examples-only").stdout
