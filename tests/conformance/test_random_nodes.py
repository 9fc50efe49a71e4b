"""What moonfuse folds and infers, against what onnxruntime computes, on single nodes: see random_nodes.py.

MOONFUSE_NODES=5000 tries more of each kind.
"""

import os

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper
from random_nodes import MAKERS, Draw, code_of

import moonfuse

NODES = int(os.environ.get("MOONFUSE_NODES", "60"))
OUTPUT_COUNTS = {"TopK": 2, "DynamicQuantizeLinear": 3}


def model_of(op, inputs, attributes, data):
    """The data is a "constant", or an input of "fixed" or "open" sizes of whose results only the shape is read."""
    names = [f"x{i}" if x is not None else "" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(attributes.get("num_outputs", OUTPUT_COUNTS.get(op, 1)))]
    nodes = [helper.make_node(op, names, results, **attributes)]
    constants = [numpy_helper.from_array(np.asarray(x), n) for n, x in zip(names, inputs, strict=True) if n]
    ports = []
    if data != "constant":
        sizes = [size if data == "fixed" else None for size in np.shape(inputs[0])]
        ports = [helper.make_tensor_value_info(constants.pop(0).name, code_of(inputs[0].dtype), sizes)]
        nodes += [helper.make_node("Shape", [name], [f"read_{name}"]) for name in results]
    else:  # onnxruntime hands few types over as they are
        to = attributes.get("to", code_of(inputs[2].dtype) if op == "QuantizeLinear" else 0)
        is_exotic = to >= onnx.TensorProto.BFLOAT16
        widen = {"op_type": "Cast", "to": onnx.TensorProto.FLOAT} if is_exotic else {"op_type": "Identity"}
        nodes += [helper.make_node(inputs=[name], outputs=[f"read_{name}"], **widen) for name in results]
    outputs = [onnx.ValueInfoProto(name=f"read_{name}") for name in results]
    graph = helper.make_graph(nodes, "node", ports, outputs, constants)
    return helper.make_model(graph, ir_version=11, opset_imports=[helper.make_opsetid("", 25)])


def run(model, feed):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options).run(None, feed)


def agree(want, got):
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        return False
    if want.dtype.kind != "f":
        return np.array_equal(want, got)
    want, got, tolerance = want.astype(float), got.astype(float), 4e-3 if want.dtype == np.float16 else 1e-4
    bound = tolerance * max(1, np.abs(want[np.isfinite(want)]).max(initial=0))
    return np.allclose(got, want, rtol=0, atol=bound, equal_nan=True)


def reads_out_of_bounds(op, inputs, attributes):
    """onnxruntime 1.26 crashes on these, or gives what lies beside the tensor."""
    if op == "ConvTranspose":
        strides = attributes.get("strides", [1, 1])
        return any(
            pad >= step for pad, step in zip(attributes.get("output_padding", []), strides, strict=False)
        )
    return attributes.get("noop_with_empty_axes") and np.size(inputs[0]) == 0


def outcome_of(node, data):
    """None if onnxruntime does not run the node; else whether it is gone, and what is wrong, if anything."""
    op, inputs, attributes = node
    if ort.__version__.startswith("1.26.") and reads_out_of_bounds(*node):
        return None
    model, feed = model_of(*node, data).SerializeToString(), {} if data == "constant" else {"x0": inputs[0]}
    try:
        wanted = run(model, {name: np.asarray(x) for name, x in feed.items()})
    except Exception:  # onnxruntime's errors have no other base
        return None
    rewritten, _ = moonfuse.rewrite(model)
    is_gone = all(n.op_type != op for n in onnx.load_from_string(rewritten).graph.node)
    found = run(rewritten, {name: np.asarray(x) for name, x in feed.items()})
    for want, got in zip(wanted, found, strict=True):
        if not agree(want, got):
            given = [x if x is None else f"{x.dtype}{np.asarray(x).tolist()}" for x in inputs]
            return is_gone, f"{data} {op} {attributes} gives {got.tolist()} for {want.tolist()}, on {given}"
    return is_gone, None


@pytest.mark.parametrize("maker", MAKERS, ids=lambda maker: maker.__name__)
def test_a_node_keeps_its_results_and_sizes(maker):
    outcomes = [
        (seed, *outcome)
        for seed in range(NODES)
        for data in ("constant", "fixed", "open")
        if (outcome := outcome_of(maker(Draw(seed)), data))
    ]
    faults = [f"seed {seed}: {fault}" for seed, _, fault in outcomes if fault]
    assert not faults, "\n".join(faults)
    assert sum(is_gone for _, is_gone, _ in outcomes) > len(outcomes) / 6, (
        "too few are worked out to test much"
    )
