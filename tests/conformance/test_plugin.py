"""The onnxruntime plugin, on single nodes with every input and attribute, against float64 numpy."""

import concurrent.futures

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper

INPUTS = ["q", "k", "v", "mask", "past_key", "past_value"]
OUTPUTS = ["y", "logsumexp", "present_key", "present_value"]


def open_session(plugin, feed, outputs=OUTPUTS, threads=1, then=(), **attributes):
    inputs = [name if name in feed else "" for name in INPUTS]
    node = helper.make_node("SDPA", inputs, outputs, domain="moonfuse", **attributes)
    ports = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for n, x in feed.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in [node, *then][-1].output if name]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("moonfuse", 1)]
    model = helper.make_model(
        helper.make_graph([node, *then], "g", ports, results), ir_version=10, opset_imports=opsets
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.register_custom_ops_library(plugin)
    return ort.InferenceSession(model.SerializeToString(), options)


def make_feed(dtype=np.float32, queries=5, past=None, mask=None):
    rng = np.random.default_rng(0)
    shapes = {"q": (2, 4, queries, 8), "k": (2, 2, queries, 8), "v": (2, 2, queries, 6)}
    if past is not None:
        shapes |= {"past_key": (2, 2, past, 8), "past_value": (2, 2, past, 6)}
    feed = {name: rng.standard_normal(shape).astype(dtype) for name, shape in shapes.items()}
    if mask:
        values = rng.standard_normal((2, 1, queries, queries + (past or 0)))
        values[..., 0] = 1
        feed["mask"] = values > 0 if mask == "bool" else values.astype(dtype)
    return feed


def reference(feed, scale=8**-0.5, softcap=0, mask_fill=-np.inf, causal=0, align="start", offset=0, window=0):
    keys, values = (
        np.concatenate([feed[name] for name in pair if name in feed], axis=2)
        for pair in [("past_key", "k"), ("past_value", "v")]
    )
    scores = scale * feed["q"].astype(float) @ keys.repeat(2, axis=1).swapaxes(2, 3)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    if (mask := feed.get("mask")) is not None:
        scores = np.where(mask, scores, mask_fill) if mask.dtype == bool else scores + mask
    if causal:
        offset += scores.shape[3] - scores.shape[2] if align == "end" else 0
        behind = np.arange(scores.shape[2])[:, None] + offset - np.arange(scores.shape[3])
        scores = np.where((behind >= 0) & (behind < (window or np.inf)), scores, -np.inf)
    logsumexp = np.logaddexp.reduce(scores, axis=-1)
    return np.exp(scores - logsumexp[..., None]) @ values.repeat(2, axis=1), logsumexp, keys, values


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        ({}, {}),
        ({}, {"scale": 0.0}),
        ({"mask": "added"}, {"scale": -0.5, "softcap": 2.0}),
        ({"mask": "bool"}, {}),
        ({"mask": "bool", "past": 3}, {"mask_fill": -2.0}),
        ({"past": 0}, {"causal": 1}),
        ({"past": 9}, {"causal": 1, "offset": 2, "window": 4}),
        ({"past": 9}, {"causal": 1, "align": "end", "offset": -1, "window": 4}),
        ({"past": 700, "queries": 1}, {}),
        ({"past": 12000, "queries": 2}, {}),
        ({"queries": 150}, {"causal": 1}),
    ],
)
def test_every_input_and_attribute(plugin, dtype, inputs, attributes):
    feed = make_feed(dtype, **inputs)
    found = open_session(plugin, feed, threads=3, **attributes).run(None, feed)
    assert [x.dtype for x in found] == [dtype, np.float32, dtype, dtype]
    for got, wanted in zip(found, reference(feed, **attributes), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5 if dtype == np.float32 else 3e-3)


@pytest.mark.parametrize(("dead_row", "expected"), [("nan", np.nan), ("zero", 0), ("runtime", 0)])
def test_dead_rows(plugin, dead_row, expected):
    feed = make_feed(mask="bool")
    feed["mask"][:, :, 1] = False
    [y] = open_session(plugin, feed, ["y"], dead_row=dead_row).run(None, feed)
    np.testing.assert_array_equal(y[:, :, 1], expected)
    assert np.isfinite(y[:, :, 0]).all()


def test_outputs_may_be_skipped(plugin):
    feed = make_feed(past=3)
    y, values = open_session(plugin, feed, ["y", "", "", "present_value"]).run(None, feed)
    np.testing.assert_allclose(y, reference(feed)[0], atol=1e-5)
    np.testing.assert_array_equal(values, reference(feed)[3])


def test_onnxruntime_learns_the_results_shape(plugin):
    session = open_session(plugin, make_feed(past=3), then=[helper.make_node("Relu", ["y"], ["z"])])
    assert session.get_outputs()[0].shape == [2, 4, 5, 6]


def test_faults_are_errors_that_name_the_cause(plugin):
    feed = make_feed(mask="added")
    with pytest.raises(Exception, match="dead_row must be"):
        open_session(plugin, feed, dead_row="whatever takes your fancy")
    feed["mask"] = feed["mask"][..., :3]
    with pytest.raises(Exception, match=r"mask has shape \[2,1,5,3\]"):
        open_session(plugin, feed).run(None, feed)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"is_causal": 1}, "does not know the attribute is_causal"),
        ({"score": helper.make_graph([], "score", [], [])}, "does not know the attribute score"),
        ({"scale": 1}, "scale must be a float"),
        ({"causal": 1.0}, "causal must be an integer"),
        ({"align": 1}, "align must be start or end"),
    ],
)
def test_an_attribute_is_never_passed_over(plugin, attributes, message):
    with pytest.raises(Exception, match=message):
        open_session(plugin, make_feed(), **attributes)


def test_a_pinned_creator_does_not_cost_the_session_its_threads(plugin, busy_threads):
    feed = make_feed(queries=1500)
    assert busy_threads(lambda: open_session(plugin, feed, ["y"], threads=2), feed) == 2


def test_one_session_serves_several_threads(plugin):
    feed = make_feed(queries=70, past=100)
    session = open_session(plugin, feed, threads=2)
    feeds = [feed | {"q": feed["q"] * (i / 8)} for i in range(16)]
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        for given, found in zip(feeds, threads.map(lambda f: session.run(["y"], f), feeds), strict=True):
            np.testing.assert_allclose(found[0], reference(given)[0], atol=1e-5)
