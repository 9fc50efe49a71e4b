"""The ONNX project's own node tests, through `moonfuse run`."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case import node as node_cases

# The standard ops without an evaluator. A case that holds any other op must pass.
NOT_EVALUATED = set(
    """
    Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike
    AffineGrid BitCast BlackmanWindow CausalConvWithState CenterCropPad Col2Im
    DFT DeformConv DequantizePacked Det GridSample GroupedMatMul HammingWindow HannWindow
    ImageDecoder LRN LinearAttention MaxRoiPool MaxUnpool MeanVarianceNormalization MelWeightMatrix
    NegativeLogLikelihoodLoss NonMaxSuppression Optional OptionalGetElement OptionalHasElement Pack
    RegexFullMatch RoiAlign STFT
    SequenceMap SoftmaxCrossEntropyLoss StringConcat
    StringNormalizer StringSplit TfIdfVectorizer Unique Unpack Upsample
    """.split()  # noqa: SIM905
)
# The cases of those ops that are left out, by a pattern for their whole name.
LEFT_OUT = {
    r"training_dropout(_default)?(_mask)?": "expects the random numbers of numpy",
    r"cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?": "casts floats out of range, which is undefined",
    r"logsoftmax_small_log_probability_float64_.*_expanded.*": "expects more than Log of ReduceSum can give",
    r"scan_sum": "holds the Scan of opset 8",
}
if onnx.__version__.startswith("1.22."):
    LEFT_OUT[r"cast(like)?_FLOAT(16)?_to_FLOAT4E2M1(_expanded)?"] = "later releases expect another NaN"
    LEFT_OUT[r"resize_downsample_scales_\w+_align_corners"] = "later releases expect other values"
else:
    LEFT_OUT["averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"] = "see docs/ops.md"


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def is_evaluated(case):
    graph = case.model.graph
    types = [value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]]
    return not {TensorProto.UNDEFINED, TensorProto.STRING} & set(types) and all(
        node.domain in ("", "ai.onnx.preview") and node.op_type not in NOT_EVALUATED
        for node in nodes_of(graph)
    )


def collect():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in node_cases.collect_testcases(None) if is_evaluated(case)]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def fits_npz(array):
    return array.dtype.isbuiltin == 1


def prepare(case, inputs, outputs):
    """The model and its feed. Types that .npz lacks go in as initializers, and come out through a Cast."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph, feed = model.graph, {}
    for value, array in zip(case.model.graph.input, inputs, strict=True):
        if fits_npz(array):
            feed[value.name] = array
        else:
            graph.input.remove(value)
            graph.initializer.append(numpy_helper.from_array(array, value.name))
    for value, array in zip(graph.output, outputs, strict=True):
        if not fits_npz(array):
            graph.node.append(
                helper.make_node("Cast", [value.name], [value.name + "_wide"], to=TensorProto.FLOAT)
            )
            value.name += "_wide"
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    return model, feed


def tolerances(case, want):
    """The expected values were computed in their own type, and carry its rounding errors."""
    epsilon = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23}.get(want.dtype.name, 0)
    return {"rtol": max(case.rtol, 4 * epsilon), "atol": max(case.atol, 2 * epsilon)}


@pytest.mark.parametrize("case", collect(), ids=lambda case: case.name.removeprefix("test_"))
def test_node_case(case, moonfuse, tmp_path):
    for pattern, reason in LEFT_OUT.items():
        if re.fullmatch(pattern, case.name.removeprefix("test_")):
            pytest.skip(reason)
    paths = [tmp_path / name for name in ("model.onnx", "feed.npz", "result.npz")]
    command = ["run", paths[0], "--feed", paths[1], "-o", paths[2]]
    for data_set in case.data_sets:
        inputs, outputs = ([as_array(value) for value in values] for values in data_set)
        model, feed = prepare(case, inputs, outputs)
        onnx.save(model, paths[0])
        np.savez(paths[1], **feed)
        moonfuse(*command)
        with np.load(paths[2]) as results:
            for value, want in zip(model.graph.output, outputs, strict=True):
                got = results[value.name]
                assert got.shape == want.shape
                assert got.dtype == (want.dtype if fits_npz(want) else np.float32)
                if got.dtype.kind == "f":
                    np.testing.assert_allclose(got, want.astype(got.dtype), **tolerances(case, want))
                else:
                    np.testing.assert_array_equal(got, want)
