"""Random attention blocks and their near misses, rewritten for each target and compared in onnxruntime.

MOONFUSE_GRAPHS=10000 runs more of them. To look at one: onnx.save(random_block(SEED).model(), "m.onnx").
"""

import collections
import os

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from random_attention import random_block

import moonfuse

GRAPHS, BATCH = int(os.environ.get("MOONFUSE_GRAPHS", "300")), 50
TARGETS = ["ort", "onnx", "moonfuse"]


def open_session(model, plugin=None):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if plugin:
        options.register_custom_ops_library(plugin)
    return ort.InferenceSession(model, options)


def difference(expected, found, tolerance):
    for index, (want, got) in enumerate(zip(expected, found, strict=True)):
        if (want.shape, want.dtype) != (got.shape, got.dtype):
            return f"output {index} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        want, got = want.astype(float), got.astype(float)
        bound = tolerance * max(1, np.abs(want[np.isfinite(want)]).max(initial=0))
        if (wrong := ~np.isclose(got, want, rtol=0, atol=bound, equal_nan=True)).any():
            return f"output {index} has {got[wrong][0]} for {want[wrong][0]}, and {wrong.sum() - 1} more such"
    return None


def faults_of(seed, plugin, counts):
    """What is wrong with the rewrites of one graph."""
    graph = random_block(seed)
    model, feeds = graph.model().SerializeToString(), list(graph.feeds())
    original = open_session(model)
    expected = [original.run(None, feed) for feed in feeds]
    for target in TARGETS:
        rewritten, report = moonfuse.rewrite(model, target)
        for name, rule in report["rules"].items():
            counts[name] += rule["applied"] > 0
            for finding in rule.get("rejections", []):
                yield f"{target}: {name} was rejected: {finding['text']}"
        if target == "onnx" and b"com.microsoft" in rewritten:
            yield "onnx: an op is not standard"
        if target == "moonfuse" and graph.leaves_dead_rows_to_runtime:
            continue  # the plugin follows the specification there, and onnxruntime's releases do not
        try:
            session = open_session(rewritten, plugin if target == "moonfuse" else None)
            for want, feed in zip(expected, feeds, strict=True):
                if problem := difference(want, session.run(None, feed), graph.tolerance):
                    yield f"{target}: {problem}"
                    break
        except Exception as error:  # onnxruntime's errors have no other base
            yield f"{target}: {error}"


@pytest.mark.parametrize("first", range(0, GRAPHS, BATCH))
def test_a_rewritten_graph_computes_the_same(plugin, first):
    counts = collections.Counter()
    faults = [
        f"seed {seed}, {fault}"
        for seed in range(first, first + BATCH)
        for fault in faults_of(seed, plugin, counts)
    ]
    assert not faults, "\n".join(faults)
    assert counts["sdpa"] >= BATCH * len(TARGETS) / 4, "too few of the graphs are fused for this to test much"


def test_a_seed_always_gives_the_same_valid_graph():
    model = random_block(1).model()
    assert model == random_block(1).model()
    onnx.shape_inference.infer_shapes(model, strict_mode=True)
