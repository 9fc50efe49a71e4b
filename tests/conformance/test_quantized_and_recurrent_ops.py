"""Holds the evaluators of quantized, activated, recurrent and sequence ops against onnxruntime."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper

random = np.random.default_rng(0)
MS = "com.microsoft."


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def codes(*shape, dtype=np.uint8):
    return (
        random.integers(-60, 60, shape).astype(dtype)
        if dtype == np.int8
        else random.integers(0, 256, shape, dtype)
    )


def step(scale=0.05, zero=120, dtype=np.uint8):
    return [np.array(scale, np.float32), np.array(zero, dtype)]


def quantized(*shape, **how):
    return [codes(*shape), *step(**how)]


def by_channel(count, *shape):
    return [
        codes(*shape, dtype=np.int8),
        np.linspace(0.01, 0.02, count, dtype=np.float32),
        np.zeros(count, np.int8),
    ]


def nibbles(array):
    return array.astype(helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4))


def recurrent(gates, ways=1):
    """X, W, R, B, sequence_lens and initial_h, for 5 steps of 3 items and a hidden size of 4."""
    weights = [floats(ways, gates * 4, 6), floats(ways, gates * 4, 4), floats(ways, gates * 8)]
    return [floats(5, 3, 6), *weights, np.array([5, 2, 0], np.int32), floats(ways, 3, 4)]


BIAS = np.array([100, -2000, 0, 700], np.int32)
ROWS = np.array([[4, -1], [0, 2]])
IMAGE = {"pads": [1, 1, 1, 1], "strides": [2, 1]}
BOTH_WAYS = {"hidden_size": 4, "direction": "bidirectional"}
NODES = {
    "conv": ("QLinearConv", [*quantized(2, 3, 6, 6), *by_channel(4, 4, 3, 3, 3), *step(0.2), BIAS], IMAGE),
    "integer conv": ("ConvInteger", [codes(2, 3, 6, 6), codes(4, 3, 3, 3), step()[1], step()[1]], IMAGE),
    "add": (MS + "QLinearAdd", [*quantized(2, 5), *quantized(5, scale=0.03), *step(0.07)], {}),
    "mul": (MS + "QLinearMul", [*quantized(2, 5), *quantized(5), *step(0.3)], {}),
    "sigmoid": (MS + "QLinearSigmoid", [*quantized(4, 5), *step(1 / 256, 0)], {}),
    "leaky relu": (MS + "QLinearLeakyRelu", [*quantized(4, 5), *step()], {"alpha": 0.2}),
    "softmax": (MS + "QLinearSoftmax", [*quantized(2, 3, 5), *step(1 / 256, 0)], {"opset": 13}),
    "old softmax": (
        MS + "QLinearSoftmax",
        [*quantized(2, 3, 5), *step(1 / 256, 0)],
        {"opset": 11, "axis": 1},
    ),
    "global pool": (
        MS + "QLinearGlobalAveragePool",
        [*quantized(2, 4, 5, 3), *step(0.02)],
        {"channels_last": 1},
    ),
    "pool": (MS + "QLinearAveragePool", [*quantized(2, 3, 6, 6), *step()], {"kernel_shape": [3, 3], **IMAGE}),
    "concat": (
        MS + "QLinearConcat",
        [*step(0.06), *quantized(2, 3), *quantized(2, 4, scale=0.02)],
        {"axis": 1},
    ),
    "where": (
        MS + "QLinearWhere",
        [floats(4, 5) > 0, *quantized(4, 5), *quantized(5, scale=0.02), *step()],
        {},
    ),
    "gemm": (
        MS + "QGemm",
        [*quantized(3, 8), *by_channel(4, 4, 8), BIAS, *step(0.1)],
        {"transB": 1, "alpha": 0.5},
    ),
    "gemm to floats": (MS + "QGemm", [*quantized(3, 8), *by_channel(4, 8, 4), BIAS], {}),
    "to floats": (
        MS + "MatMulIntegerToFloat",
        [codes(2, 3, 8), codes(8, 4), step()[0], floats(4), step()[1]],
        {},
    ),
    "dynamic": (MS + "DynamicQuantizeMatMul", [floats(2, 3, 8), *by_channel(4, 8, 4), floats(4)], {}),
    "conv with a clip": (
        MS + "FusedConv",
        [floats(2, 3, 6, 6), floats(4, 3, 3, 3), floats(4), floats(2, 4, 3, 6)],
        {"activation": "Clip", "activation_params": [0.0, 6.0], **IMAGE},
    ),
    "conv with a hard sigmoid": (
        MS + "FusedConv",
        [floats(2, 4, 6, 6), floats(4, 1, 3, 3)],
        {"activation": "HardSigmoid", "activation_params": [0.1, 0.4], "group": 4},
    ),
    "gemm with a leaky relu": (
        MS + "FusedGemm",
        [floats(3, 8), floats(4, 8), floats(4)],
        {"activation": "LeakyRelu", "activation_alpha": 0.3, "transB": 1, "alpha": 2.0},
    ),
    "packed rows": (MS + "GatherBlockQuantized", [codes(5, 24), ROWS, floats(5, 3)], {"block_size": 16}),
    "packed rows with zeros": (
        MS + "GatherBlockQuantized",
        [codes(5, 24), ROWS, floats(5, 3), codes(5, 2)],
        {"block_size": 16},
    ),
    "rows of int4": (
        MS + "GatherBlockQuantized",
        [nibbles(codes(3, 5, 20) % 8), ROWS, floats(3, 5, 2), nibbles(codes(3, 5, 2) % 8)],
        {"block_size": 16, "gather_axis": 1, "quantize_axis": 2},
    ),
    "rnn": ("RNN", recurrent(1, 2), {"activations": ["Relu", "Tanh"], **BOTH_WAYS}),
    "gru": ("GRU", recurrent(3, 2), BOTH_WAYS),
    "gru that resets late": (
        "GRU",
        recurrent(3),
        {"hidden_size": 4, "linear_before_reset": 1, "direction": "reverse"},
    ),
    "lstm": ("LSTM", [*recurrent(4, 2), floats(2, 3, 4), floats(2, 12)], BOTH_WAYS),
    "lstm with options": (
        "LSTM",
        recurrent(4),
        {
            "hidden_size": 4,
            "clip": 1.5,
            "input_forget": 1,
            "activations": ["HardSigmoid", "Tanh", "LeakyRelu"],
            "activation_alpha": [0.3, 0.1],
            "activation_beta": [0.4],
        },
    ),
}
if onnxruntime.__version__.startswith("1.26."):  # it does not pad an odd number of zero points to whole bytes
    del NODES["packed rows with zeros"]
OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]


def assert_same_results(model, feed, moonfuse, folder):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    wanted = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "feed.npz", **feed)
    moonfuse("run", "model.onnx", "--feed", "feed.npz", "-o", "result.npz", cwd=folder)
    with np.load(folder / "result.npz") as results:
        for output, want in zip(model.graph.output, wanted, strict=True):
            found = results[output.name]
            assert (found.dtype, found.shape) == (want.dtype, want.shape)
            # A code may fall on the other side of a half.
            allowed = 1 if want.itemsize == 1 else 0 if want.dtype.kind == "i" else 2e-4
            np.testing.assert_allclose(found.astype(float), want.astype(float), atol=allowed, rtol=1e-5)


@pytest.mark.parametrize("name", NODES)
def test_computes_what_onnxruntime_does(name, moonfuse, tmp_path):
    op, arrays, attributes = NODES[name]
    domain, _, op = op.rpartition(".")
    names = [f"in{i}" for i in range(len(arrays))]
    outputs = ["y", "h", "c"][: {"LSTM": 3, "GRU": 2, "RNN": 2}.get(op, 1)]
    node = helper.make_node(op, names, outputs, domain=domain, **attributes)
    stored = [numpy_helper.from_array(array, key) for key, array in zip(names, arrays, strict=True)]
    graph = helper.make_graph([node], "one", [], [onnx.ValueInfoProto(name=key) for key in outputs], stored)
    assert_same_results(helper.make_model(graph, opset_imports=OPSETS, ir_version=10), {}, moonfuse, tmp_path)


SEQUENCES = """<ir_version: 10, opset_import: ["": 21]>
g (float[5,4] x) => (float[] stacked, float[] last, int64 count) <int64 two = {2}, int64 back = {-1}, bool yes = {1}> {
  rows = SplitToSequence <keepdims = 0> (x)
  fewer = SequenceErase(rows, two)
  none = SequenceEmpty()
  count = SequenceLength(fewer)
  squares = Loop <body = b (int64 i, bool c, seq(float[4]) before) => (bool d, seq(float[4]) after) {
    d = Identity(c) row = SequenceAt(fewer, i) square = Mul(row, row) after = SequenceInsert(before, square)
  }> (count, yes, none)
  stacked = ConcatFromSequence <axis = -1, new_axis = 1> (squares)
  pairs = SplitToSequence(x, two)
  last = SequenceAt(pairs, back)
}"""


def test_sequences_pass_through_a_loop(moonfuse, tmp_path):
    assert_same_results(onnx.parser.parse_model(SEQUENCES), {"x": floats(5, 4)}, moonfuse, tmp_path)


def test_a_sequence_is_no_output(moonfuse, tmp_path):
    text = '<ir_version: 10, opset_import: ["": 21]> g (float[5] x) => (seq(float[1]) y) { y = SplitToSequence(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    np.savez(tmp_path / "feed.npz", x=floats(5))
    done = moonfuse("run", "model.onnx", "--feed", "feed.npz", "-o", "result.npz", cwd=tmp_path, status=2)
    assert 'output "y" is a sequence' in done.stderr
