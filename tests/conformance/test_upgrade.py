"""The ONNX project's own node tests of older opsets must still run, and agree, after the move to opset 23."""

import itertools
import re
import warnings

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper, version_converter
from onnx.backend.test.case import node as node_cases

import moonfuse

OPSETS = [7, 9, 10, 11, 12, 13, 17, 19, 22]
MOVE = """
local opsets = require "lower.opsets"
stage "lower"
function pass.move(model)
  local move = model.graph:opset() and opsets.plan(model, 23)
  if move then move() end
end
"""
RANDOM = re.compile("bernoulli|training_dropout|random")


def collect():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in node_cases.collect_testcases(None) if "_expanded" not in case.name]


def at_opset(model, opset):
    """The cases are written for the opset in which their op last changed. Many are valid in earlier ones too."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.ir_version = min(copy.ir_version, 10)
    own = next(entry for entry in copy.opset_import if entry.domain in ("", "ai.onnx"))
    if own.version > opset:
        try:
            return version_converter.convert_version(copy, opset)
        except Exception:  # it has no way down for most ops, and says so in several ways
            pass
    own.version = opset
    return copy


def run(model, feed):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), options).run(None, feed)


def assert_agree(found, expected):
    if isinstance(expected, list):
        for got, want in zip(found, expected, strict=True):
            assert_agree(got, want)
    elif isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        tolerance = 1e-2 if expected.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 10, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def test_node_cases_agree_after_the_upgrade(tmp_path):
    """An op's cases come in a row, and take the opsets in turn."""
    faults, upgraded = [], 0
    (rules := tmp_path / "move.lua").write_text(MOVE)
    for case, opset in zip(collect(), itertools.cycle(OPSETS)):
        graph = case.model.graph
        inputs = [
            numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in case.data_sets[0][0]
        ]
        feed = {
            port.name: np.asarray(x) if np.isscalar(x) else x
            for port, x in zip(graph.input, inputs, strict=True)
        }
        try:
            model = at_opset(case.model, opset)
            expected = run(model, feed)
        except Exception:  # only what onnxruntime runs at this opset counts
            continue
        try:
            rewritten, report = moonfuse.rewrite(model, "onnx", rules=[rules])
            upgraded += any(entry.version == 23 for entry in rewritten.opset_import)
            assert not any(rule["rejected"] for rule in report["rules"].values()), "a rule was rejected"
            found = run(rewritten, feed)
            if not RANDOM.search(case.name):
                assert_agree(found, expected)
        except Exception as error:
            faults.append(f"{case.name} at opset {opset}: {str(error).strip()[:300]}")
    assert not faults, "\n".join(faults)
    assert upgraded > 400
