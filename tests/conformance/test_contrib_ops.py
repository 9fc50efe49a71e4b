"""Holds the evaluators of onnxruntime's own ops against its CPU kernels: equal results, and equal refusals."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

LOWEST = np.finfo(np.float32).min
IN_STANDARD_DOMAIN = {"SimplifiedLayerNormalization", "LayerNormalization"}
random = np.random.default_rng(0)


def type_of(array):
    return helper.np_dtype_to_tensor_dtype(array.dtype)


@dataclass
class Node:
    """One node. `outputs` has a character for each output: x if the node names it, - if not."""

    op: str
    inputs: list
    outputs: str = "x"
    attributes: dict = field(default_factory=dict)

    def feed(self):
        return {f"in{i}": array for i, array in enumerate(self.inputs) if array is not None}

    def output_names(self):
        return [f"out{i}" if mark == "x" else "" for i, mark in enumerate(self.outputs)]

    def model(self, fixed=True):
        """Unless its sizes are `fixed`, only running the node can refuse them."""
        domain = "" if self.op in IN_STANDARD_DOMAIN else "com.microsoft"
        names = ["" if array is None else f"in{i}" for i, array in enumerate(self.inputs)]
        node = helper.make_node(self.op, names, self.output_names(), domain=domain, **self.attributes)
        inputs = [
            helper.make_tensor_value_info(name, type_of(array), array.shape if fixed else [None] * array.ndim)
            for name, array in self.feed().items()
        ]
        kind = type_of(self.inputs[1 if self.op in IN_STANDARD_DOMAIN else 0])
        outputs = [helper.make_tensor_value_info(name, kind, None) for name in self.output_names() if name]
        opsets = [helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(
            helper.make_graph([node], "one", inputs, outputs), opset_imports=opsets, ir_version=8
        )

    def cast(self, dtype):
        inputs = [a.astype(dtype) if a is not None and a.dtype == np.float32 else a for a in self.inputs]
        return Node(self.op, inputs, self.outputs, self.attributes)


def node(op, *inputs, outputs="x", **attributes):
    inputs = list(inputs)
    while inputs[-1] is None:
        inputs.pop()
    return Node(op, inputs, outputs, attributes)


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def ints(values):
    return np.array(values, np.int32)


def bits(*shape):
    return random.integers(0, 2, shape, np.int32)


def octets(*shape):
    return random.integers(0, 256, shape, np.uint8)


def with_dead_row(bias, fill):
    bias[..., 1, :] = fill
    return bias


def mha(s=3, keys=3, dv=4, split=False, past=None, bias=None, padding=None, scores=None, **options):
    """Two batches of two heads of size 4."""
    key, value = (floats(2, 2, keys, d) if split else floats(2, keys, 2 * d) for d in (4, dv))
    pasts = [None if past is None else floats(2, 2, past, d) for d in (4, dv)]
    inputs = [
        floats(2, s, 8),
        options.pop("key", key),
        options.pop("value", value),
        bias,
        padding,
        scores,
        *pasts,
    ]
    return node(
        "MultiHeadAttention",
        *inputs,
        **{"num_heads": 2, "outputs": "x" if past is None else "xxx", **options},
    )


def projected(mask=None, past=None, scores=None, width=24, **options):
    inputs = [floats(2, 3, 8), floats(8, width), floats(width), mask, past, scores]
    return node("Attention", *inputs, num_heads=2, **options)


def gqa(b=1, s=3, past=0, d=16, packed=False, last=None, total=None, table=None, **options):
    """Four query heads and two key heads."""
    total = total or past + s
    heads = [floats(b, s, 8 * d), None, None] if packed else [floats(b, s, h * d) for h in (4, 2, 2)]
    heads[1] = options.pop("key", heads[1])
    pasts = [floats(b, 2, past, d) if past else None for _ in "kv"]
    tables = [None if table is None else floats(*table) for _ in "cs"]
    rest = [options.pop(name, None) for name in ("positions", "scores", "sinks")]
    inputs = [*heads, *pasts, ints(last or [total - 1] * b), ints(total), *tables, *rest]
    return node(
        "GroupQueryAttention", *inputs, **{"outputs": "xxx", "num_heads": 4, "kv_num_heads": 2, **options}
    )


def rotary(x, positions, width=4, **options):
    return node(
        "RotaryEmbedding", x, np.array(positions, np.int64), floats(9, width), floats(9, width), **options
    )


def skip(x, other, op="SkipLayerNormalization", vectors=1, **options):
    return node(op, floats(*x), floats(*other), *(floats(x[-1]) for _ in range(vectors)), **options)


def n_bits(zeros=None, bias=None, k=40, width=4, block=16):
    blocks = -(-k // block)
    inputs = [
        floats(2, 3, k),
        octets(5, blocks, block * width // 8),
        floats(5, blocks) / 2**width,
        zeros,
        None,
        bias,
    ]
    return node("MatMulNBits", *inputs, K=k, N=5, bits=width, block_size=block)


POSITIONS = [[4, 0, 2], [1, 8, 3]]
RMS_SKIP = "SkipSimplifiedLayerNormalization"

COMPUTED = {
    "mha": mha(),
    "mha_float16": mha().cast(np.float16),
    "mha_cross": mha(keys=5, dv=6),
    "mha_split_heads": mha(keys=5, split=True),
    "mha_split_heads_present": mha(keys=5, split=True, outputs="xxx"),
    "mha_bias": mha(dv=6, bias=floats(28)),
    "mha_bias_of_split_heads_is_ignored": mha(split=True, bias=floats(24)),
    "mha_scale": mha(scale=-0.7),
    "mha_scale_zero_is_the_default": mha(scale=0.0),
    "mha_scores": mha(keys=5, scores=floats(2, 2, 3, 5)),
    "mha_scores_broadcast": mha(scores=floats(1, 1, 3, 3)),
    "mha_dead_row_infinite": mha(scores=with_dead_row(floats(2, 1, 3, 3), -np.inf)),
    "mha_dead_row_lowest": mha(scores=with_dead_row(floats(2, 1, 3, 3), LOWEST)),
    "mha_lengths": mha(keys=5, padding=ints([2, 4])),
    "mha_lengths_and_starts": mha(keys=5, padding=ints([2, 4, 0, 3, 6, 0, 2, 6])),
    "mha_key_mask": mha(keys=5, padding=bits(2, 5), mask_filter_value=-2.0),
    "mha_full_mask": mha(keys=5, padding=bits(2, 3, 5), scores=floats(1, 2, 3, 5), mask_filter_value=-2.0),
    "mha_causal": mha(unidirectional=1),
    "mha_causal_more_keys": mha(keys=5, unidirectional=1),
    "mha_causal_one_query": mha(s=1, keys=5, unidirectional=1),
    "mha_causal_past": mha(past=4, unidirectional=1),
    "mha_causal_dead_row": mha(unidirectional=1, scores=with_dead_row(floats(2, 1, 3, 3), LOWEST)),
    "mha_past": mha(past=4, scores=floats(2, 1, 3, 7)),
    "mha_past_split_heads": mha(past=4, split=True),
    "mha_past_empty": mha(past=0),
    "mha_qk": mha(past=4, scores=floats(2, 1, 3, 7), outputs="xxxx"),
    "attention": projected(),
    "attention_float16": projected().cast(np.float16),
    "attention_sizes": projected(width=28, qkv_hidden_sizes=[8, 8, 12], scale=0.3),
    "attention_lengths": projected(ints([1, 2])),
    "attention_ends_and_starts": projected(ints([3, 2, 1, 0])),
    "attention_key_mask": projected(bits(2, 3), mask_filter_value=-2.0),
    "attention_full_mask": projected(bits(2, 3, 3), scores=floats(1, 2, 3, 3), mask_filter_value=-2.0),
    "attention_past": projected(past=floats(2, 2, 2, 5, 4), outputs="xx", unidirectional=1),
    "attention_present": projected(outputs="xx"),
    "gqa": gqa(b=2),
    "gqa_float16": gqa(b=2).cast(np.float16),
    "gqa_packed": gqa(b=2, packed=True, scale=0.4),
    "gqa_decode": gqa(b=2, s=1, past=5),
    "gqa_decode_short_row": gqa(b=2, s=1, past=5, last=[2, 5]),
    "gqa_decode_in_buffer": gqa(s=1, past=8, total=4),
    "gqa_chunk": gqa(past=4),
    "gqa_softcap_and_scores": gqa(b=2, softcap=1.5, scores=floats(1, 4, 3, 3)),
    "gqa_window": gqa(s=5, past=2, local_window_size=3),
    "gqa_smooth": gqa(smooth_softmax=1),
    "gqa_sinks": gqa(b=2, sinks=floats(4)),
    "gqa_rotary": gqa(b=2, table=(9, 8), do_rotary=1),
    "gqa_rotary_part": gqa(
        b=2, s=1, past=5, d=32, last=[2, 5], table=(9, 8), do_rotary=1, rotary_interleaved=1
    ),
    "gqa_rotary_positions": gqa(past=2, table=(9, 8), do_rotary=1, positions=np.array(POSITIONS[:1])),
    "gqa_rotary_prompt_positions": gqa(b=2, table=(9, 8), do_rotary=1, positions=np.array(POSITIONS)),
    "rotary": rotary(floats(2, 2, 3, 8), POSITIONS),
    "rotary_float16": rotary(floats(2, 2, 3, 8), POSITIONS).cast(np.float16),
    "rotary_packed": rotary(floats(2, 3, 16), POSITIONS, interleaved=1),
    "rotary_offset": rotary(floats(2, 2, 3, 8), [2]),
    "rotary_part": rotary(floats(2, 3, 16), POSITIONS, width=2, rotary_embedding_dim=4, num_heads=2),
    "skip": skip((2, 3, 8), (2, 3, 8), vectors=3, outputs="x--x"),
    "skip_float16": skip((2, 3, 8), (2, 3, 8), vectors=2).cast(np.float16),
    "skip_matrix": skip((3, 8), (3, 8), epsilon=0.1),
    "skip_one_batch": skip((2, 3, 8), (1, 3, 8)),
    "skip_no_batch": skip((2, 3, 8), (3, 8)),
    "skip_larger_is_cut": skip((1, 3, 8), (2, 3, 8)),
    "skip_rms": skip((2, 3, 8), (2, 3, 8), RMS_SKIP, vectors=2, outputs="x--x"),
    "rms": node("SimplifiedLayerNormalization", floats(2, 3, 8), floats(8), epsilon=0.1),
    "rms_float64": node("SimplifiedLayerNormalization", floats(2, 3, 8), floats(3, 8), axis=1).cast(
        np.float64
    ),
    "rms_mixed_types": node("SimplifiedLayerNormalization", floats(2, 8).astype(np.float16), floats(8)),
    "fast_gelu_float64": node("FastGelu", floats(2, 8)).cast(np.float64),
    "layer_norm_before_17": node("LayerNormalization", floats(2, 3, 8), floats(8), floats(8), outputs="xxx"),
    "gelu": node("Gelu", floats(2, 8)),
    "gelu_float16": node("Gelu", floats(2, 8)).cast(np.float16),
    "bias_gelu": node("BiasGelu", floats(2, 8), floats(8)),
    "fast_gelu": node("FastGelu", floats(2, 8)),
    "fast_gelu_bias": node("FastGelu", floats(2, 8), floats(8)),
    "quick_gelu": node("QuickGelu", floats(2, 8)),
    "quick_gelu_alpha": node("QuickGelu", floats(2, 8), alpha=1.0),
    "fused_matmul": node("FusedMatMul", floats(2, 4, 3), floats(5, 4), alpha=0.5, transA=1, transB=1),
    "fused_matmul_float64": node("FusedMatMul", floats(3, 4), floats(4)).cast(np.float64),
    "fused_matmul_batch": node(
        "FusedMatMul", floats(3, 2, 6, 4), floats(5, 2, 6, 4), transBatchA=1, transBatchB=1, transB=1
    ),
    "n_bits": n_bits(),
    "n_bits_zeros_and_bias": n_bits(octets(5, 2), floats(5)),
    "n_bits_float_zeros": n_bits(floats(5, 3)),
    "n_bits_8": n_bits(octets(5, 2), k=64, width=8, block=32),
    "n_bits_2": n_bits(width=2),
}

# Newer releases give garbage for the first, and zeros for the dead row of the second. moonfuse follows 1.26.
if onnxruntime.__version__.startswith("1.26."):
    COMPUTED |= {
        "mha_past_without_present_is_ignored": mha(past=4, outputs="x"),
        "gqa_dead_row_lowest": gqa(scores=with_dead_row(floats(1, 1, 3, 3), LOWEST)),
    }

REFUSED = {
    "mha_float64": mha().cast(np.float64),
    "mha_packed": node("MultiHeadAttention", floats(2, 3, 2, 3, 4), num_heads=2),
    "mha_heads_do_not_divide": mha(num_heads=3),
    "mha_grouped_heads": mha(key=floats(2, 1, 3, 4), value=floats(2, 1, 3, 4)),
    "mha_key_batch": mha(key=floats(1, 3, 8), value=floats(1, 3, 8)),
    "mha_mixed_ranks": mha(key=floats(2, 2, 3, 4)),
    "mha_split_value_size": mha(split=True, dv=6),
    "mha_past_value_size": mha(past=2, dv=6),
    "mha_bias_length": mha(bias=floats(8)),
    "mha_scores_rank": mha(scores=floats(3, 3)),
    "mha_scores_one_query": mha(scores=floats(2, 1, 1, 3)),
    "mha_scores_one_key": mha(scores=floats(2, 1, 3, 1)),
    "mha_mask_int64": mha(padding=bits(2, 3).astype(np.int64)),
    "mha_mask_batch": mha(padding=bits(1, 3)),
    "mha_mask_ends_and_starts": mha(padding=ints([3, 2, 1, 0])),
    "attention_float64": projected().cast(np.float64),
    "attention_mask_rank": projected(bits(2, 1, 3, 3)),
    "attention_rotary": projected(do_rotary=1),
    "attention_past_and_scores": projected(
        past=floats(2, 2, 2, 5, 4), scores=floats(2, 2, 3, 8), outputs="xx"
    ),
    "attention_past_without_present": projected(past=floats(2, 2, 2, 5, 4)),
    "gqa_float64": gqa().cast(np.float64),
    "gqa_head_size": gqa(d=4),
    "gqa_more_keys": gqa(key=floats(1, 4, 32)),
    "gqa_batched_chunk": gqa(b=2, past=4),
    "gqa_scores_one_query": gqa(scores=floats(1, 1, 1, 3)),
    "gqa_length_too_large": gqa(last=[7]),
    "gqa_short_table": gqa(table=(2, 8), do_rotary=1),
    "gqa_narrow_table": gqa(table=(9, 4), do_rotary=1),
    "rotary_float64": rotary(floats(2, 2, 3, 8), POSITIONS).cast(np.float64),
    "rotary_one_batch_of_positions": rotary(floats(2, 2, 3, 8), POSITIONS[:1]),
    "rotary_past_the_table": rotary(floats(1, 2, 3, 8), [[0, 1, 9]]),
    "rotary_full_width_table": rotary(floats(2, 2, 3, 8), POSITIONS, width=8),
    "rotary_part_without_heads": rotary(floats(2, 2, 3, 8), POSITIONS, width=2, rotary_embedding_dim=4),
    "skip_float64": skip((2, 3, 8), (2, 3, 8)).cast(np.float64),
    "skip_rank_4": skip((2, 2, 3, 8), (2, 2, 3, 8)),
    "skip_vector": skip((2, 3, 8), (8,)),
    "skip_one_position": skip((2, 3, 8), (2, 1, 8)),
    "skip_higher_rank": skip((3, 8), (1, 3, 8), RMS_SKIP),
    "gelu_float64": node("Gelu", floats(2, 8)).cast(np.float64),
    "bias_gelu_float64": node("BiasGelu", floats(2, 8), floats(8)).cast(np.float64),
    "bias_gelu_matrix": node("BiasGelu", floats(2, 8), floats(1, 8)),
    "fast_gelu_short_bias": node("FastGelu", floats(2, 8), floats(1)),
    "fused_matmul_batch_of_matrices": node("FusedMatMul", floats(3, 4), floats(4, 5), transBatchA=1),
    "n_bits_3": n_bits(width=3),
    "n_bits_short_zeros": n_bits(octets(5, 1)),
}


def run_onnxruntime(case):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(case.model().SerializeToString(), options)
    return session.run(None, case.feed())


@pytest.fixture(params=["fixed", "open"])
def run(request, moonfuse, tmp_path):
    def run_moonfuse(case, status=0):
        onnx.save(case.model(fixed=request.param == "fixed"), tmp_path / "model.onnx")
        np.savez(tmp_path / "feed.npz", **case.feed())
        return moonfuse(
            "run", "model.onnx", "--feed", "feed.npz", "-o", "result.npz", status=status, cwd=tmp_path
        )

    return run_moonfuse


@pytest.mark.parametrize("case", COMPUTED.values(), ids=COMPUTED)
def test_computes_what_onnxruntime_does(case, run, tmp_path):
    wanted = run_onnxruntime(case)
    run(case)
    with np.load(tmp_path / "result.npz") as results:
        for name, want in zip(filter(None, case.output_names()), wanted, strict=True):
            tolerance = 2e-2 if want.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(results[name], want, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("case", REFUSED.values(), ids=REFUSED)
def test_refuses_what_onnxruntime_does(case, run):
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run_onnxruntime(case)
    assert case.op in run(case, status=2).stderr


def test_attention_needs_its_optional_bias(run):
    """onnxruntime 1.26 crashes on this node, so it is not asked."""
    assert "bias" in run(node("Attention", floats(2, 3, 8), floats(8, 24), num_heads=2), status=2).stderr
