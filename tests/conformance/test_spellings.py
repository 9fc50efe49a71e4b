"""Spellings of attention that the exported cases lack: each must fuse, and onnxruntime must see no change."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

SIZES = [{"B": 2, "S": 5, "T": 7, "N": 1}, {"B": 1, "S": 1, "T": 1, "N": 3}]
INPUTS = {
    "q": "float[B,4,S,8]",
    "k": "float[B,4,T,8]",
    "v": "float[B,4,T,8]",
    "k2": "float[B,2,T,8]",
    "v2": "float[B,2,T,8]",
    "mask": "float[B,1,S,T]",
    "keep": "bool[B,1,S,T]",
    "real": "bool[B,1,1,S]",
    "foreign": "float[N,1,1,T]",
    "heat": "float[4,1,1]",
    "states": "float[B,S,32]",
    "qh": "float16[B,4,S,8]",
    "kh": "float16[B,4,T,8]",
    "vh": "float16[B,4,T,8]",
    "kh2": "float16[B,2,T,8]",
    "vh2": "float16[B,2,T,8]",
}
CONSTANTS = {
    "c": "float c = {0.3}",
    "zero": "float zero = {0}",
    "lowest": "float lowest = {-3.4028235e38}",
    "hidden": "float hidden = {-inf}",
    "lowest_half": "float16 lowest_half = {64511}",
    "i0": "int64 i0 = {0}",
    "i1": "int64 i1 = {1}",
    "i2": "int64 i2 = {2}",
    "i3": "int64 i3 = {3}",
    "last": "int64[1] last = {-1}",
    "second": "int64[1] second = {1}",
    "third": "int64[1] third = {2}",
    "heads": "int64[4] heads = {0, 0, 4, 8}",
    "merged": "int64[4] merged = {0, 4, -1, 8}",
    "twice": "int64[5] twice = {1, 1, 2, 1, 1}",
    "grouped": "int64[4] grouped = {0, 0, 1, 1}",
    "tiled": "int64[4] tiled = {0, 1, 0, 1}",
    "scales": "float[4] scales = {1, 2, 1, 1}",
    "code": "uint8 code = {128}",
    "step": "float step = {0.03}",
    "codes": "uint8[32,32] codes = {" + ",".join(str(120 + i * i % 17) for i in range(1024)) + "}",
    "nibbles": "uint8[32,1,16] nibbles = {" + ",".join(str(i * 37 % 256) for i in range(512)) + "}",
    "steps": "float[32] steps = {" + ",".join(["0.03"] * 32) + "}",
}


def attention(steps="s = Mul(qk, c)", q="q", k="k", v="v", y="y"):
    return f"""kt = Transpose <perm = [0,1,3,2]> ({k})  qk = MatMul({q}, kt)  {steps}
               p = Softmax(s)  {y} = MatMul(p, {v}) """


def zeroed(steps, weights):
    return attention(steps).replace("y = MatMul(p,", f"w = {weights}  y = MatMul(w,")


def repeated(repeat):
    """Attention on keys and values that `repeat` makes from X, as Y."""
    return "".join(repeat.replace("X", f"{x}2").replace("Y", f"{x}4") for x in "kv") + attention(
        k="k4", v="v4"
    )


def projected(projection):
    """Self-attention on what `projection` makes from the states, as w."""
    split = " r = Reshape(w, heads)  x = Transpose <perm = [0,2,1,3]> (r) "
    return projection + split + attention(q="x", k="x", v="x")


def causal(mask, steps):
    """Self-attention, where `mask` may use the positions `row` and `column`."""
    positions = """sizes = Shape(q)  n = Gather(sizes, i2)  column = Range(i0, n, i1)
                   row = Unsqueeze(column, second) """
    return positions + mask + attention(steps, k="q", v="q")


VIEW_REPEAT = " Ya = Unsqueeze(X, third)  Yb = Expand(Ya, twice)  Y = Reshape(Yb, merged) "
HALF_REPEATS = "".join(VIEW_REPEAT.replace("X", f"{x}h2").replace("Y", f"{x}4") for x in "kv")
HALF_TAIL = " p = Softmax(s)  ph = Cast <to = 10> (p)  yh = MatMul(ph, V)  y = Cast <to = 1> (yh)"
HALF_HEAD = "kt = Transpose <perm = [0,1,3,2]> (kh)  qk = MatMul(qh, kt)  wide = Cast <to = 1> (qk) "
OUTER_REPEATS = "".join(VIEW_REPEAT.replace("X", f"{x}2").replace("Y", f"{x}4") for x in "kv")

SPELLINGS = {
    "einsum_ellipsis": """s = Einsum <equation = "...id,...jd->...ij"> (q, k)  p = Softmax(s)
        y = Einsum <equation = "...ij,...jd->...id"> (p, v)""",
    "einsum_swapped": """s = Einsum <equation = "bhjd,bhid->bihj"> (k, q)  p = Softmax(s)
        y = Einsum <equation = "bhjd,bihj->bihd"> (v, p)""",
    "einsum_implicit": """s = Einsum <equation = "...id,...jd"> (q, k)  p = Softmax(s)  y = MatMul(p, v)""",
    "fused_matmul": """s = com.microsoft.FusedMatMul <transB = 1, alpha = 0.3> (q, k)  p = Softmax(s)
        y = com.microsoft.FusedMatMul(p, v)""",
    "repeat_concat": repeated(" Y = Concat <axis = 1> (X, X) "),
    "repeat_stack": repeated(
        " Ya = Unsqueeze(X, third)  Yb = Concat <axis = 2> (Ya, Ya)  Y = Reshape(Yb, merged) "
    ),
    "repeat_gather": repeated(" Y = Gather <axis = 1> (X, grouped) "),
    "repeat_gather_tiled": repeated(" Y = Gather <axis = 1> (X, tiled) "),
    "repeat_resize": repeated(' Y = Resize <mode = "nearest"> (X, "", scales) '),
    "float32_mask_in_float16": HALF_HEAD + "s = Add(wide, mask)" + HALF_TAIL.replace("V", "vh"),
    "float32_fill_in_float16": HALF_HEAD + "s = Where(keep, wide, lowest)" + HALF_TAIL.replace("V", "vh"),
    "float16_fill": """kt = Transpose <perm = [0,1,3,2]> (kh)  qk = MatMul(qh, kt)
        s = Where(keep, qk, lowest_half)  p = Softmax(s)  yh = MatMul(p, vh)  y = Cast <to = 1> (yh)""",
    "widened_queries_and_keys": HALF_REPEATS
    + """qw = Cast <to = 1> (qh)  kw = Cast <to = 1> (k4)  kt = Transpose <perm = [0,1,3,2]> (kw)
        s = MatMul(qw, kt)"""
    + HALF_TAIL.replace("V", "v4"),
    "transposed_scores": """qt = Transpose <perm = [0,1,3,2]> (q)  kq = MatMul(k, qt)
        mt = Transpose <perm = [0,1,3,2]> (mask)  s = Add(kq, mt)  p = Softmax <axis = 2> (s)
        pt = Transpose <perm = [0,1,3,2]> (p)  y = MatMul(pt, v)""",
    "softmax_on_rows": """kt = Transpose <perm = [0,1,3,2]> (k)  qk = MatMul(q, kt)  sizes = Shape(qk)
        s = Flatten <axis = 3> (qk)  p = Softmax(s)  w = Reshape(p, sizes)  y = MatMul(w, v)""",
    "mask_on_merged_rows": attention("""sizes = Shape(qk)  rows = Flatten <axis = 3> (qk)
        whole = Expand(mask, sizes)  flat = Flatten <axis = 3> (whole)  sum = Add(rows, flat)
        s = Reshape(sum, sizes)"""),
    "scale_before_split": projected("w = Mul(states, c)"),
    "scale_from_sizes": attention("""sizes = Shape(k)  n = Gather(sizes, i2)  f = Cast <to = 1> (n)
        root = Sqrt(f)  s = Div(qk, root)"""),
    "scale_by_head": attention("x = Mul(qk, heat)  s = Add(x, mask)"),
    "softmax_by_exp": """kt = Transpose <perm = [0,1,3,2]> (k)  s = MatMul(q, kt)  top = ReduceMax(s, last)
        low = Sub(s, top)  e = Exp(low)  sum = ReduceSum(e, last)  p = Div(e, sum)  y = MatMul(p, v)""",
    "fill_of_shape": attention("""sizes = Shape(qk)  fill = ConstantOfShape <value = float[1] {-1e9}> (sizes)
        s = Where(keep, fill, qk)"""),
    "mask_of_another_batch": attention("s = Add(qk, foreign)"),
    "maximum_before_mask": attention(
        "top = ReduceMax(qk, last)  x = Sub(qk, top)  s = Where(keep, x, lowest)"
    ),
    "hidden_weights_zeroed": zeroed("s = Where(keep, qk, lowest)", "Where(keep, p, zero)"),
    "hidden_weights_zeroed_after_bias": zeroed(
        "x = Add(qk, mask)  s = Where(keep, hidden, x)", "Where(keep, zero, p)"
    ),
    "lowest_weights_zeroed_after_a_second_product": zeroed(
        "vt = Transpose <perm = [0,1,3,2]> (v)  by = MatMul(q, vt)  bias = Mul(by, c)  x = Add(qk, bias)"
        " s = Where(keep, lowest, x)",
        "Where(keep, zero, p)",
    ),
    "lowest_weights_zeroed_after_a_moved_product": zeroed(
        "qt = Transpose <perm = [0,1,3,2]> (q)  by = MatMul(v, qt)  bias = Transpose <perm = [0,1,3,2]> (by)"
        " x = Add(qk, bias)  s = Where(keep, lowest, x)",
        "Where(keep, zero, p)",
    ),
    "selection_by_factors": attention("""one = Cast <to = 1> (keep)  drop = Not(keep)  other = Cast <to = 1> (drop)
        a = Mul(one, qk)  b = Mul(lowest, other)  s = Add(a, b)"""),
    "scale_and_shift_by_zero": "a = Mul(q, c)  b = Add(a, zero) " + attention(q="b"),
    "mask_subtracted": attention("s = Sub(qk, mask)"),
    "mask_by_sum": attention("s = Sum(qk, mask)"),
    "fill_expanded": attention("sizes = Shape(qk)  fill = Expand(lowest, sizes)  s = Where(keep, qk, fill)"),
    "matmul_integer": projected("""bytes, unit, origin = DynamicQuantizeLinear(states)
        sums = MatMulInteger(bytes, codes, origin, code)  f = Cast <to = 1> (sums)
        both = Mul(unit, step)  w = Mul(f, both)"""),
    "quantize_pairs": projected("""matrix = DequantizeLinear(codes, step, code)  f = MatMul(states, matrix)
        bytes = QuantizeLinear(f, step, code)  w = DequantizeLinear(bytes, step, code)"""),
    "matmul_nbits": projected(
        "w = com.microsoft.MatMulNBits <K = 32, N = 32, bits = 4, block_size = 32> (states, nibbles, steps)"
    ),
    "after_unknown_op": "annotated = com.microsoft.SampleOp(q) " + attention(q="annotated"),
    "in_loop": OUTER_REPEATS
    + f"""y = Loop(i3, "", q) <body = g (int64 turn, bool go, float[B,4,S,8] x) => (bool on, float[B,4,S,8] z) {{
        on = Identity(go)  {attention(q="x", k="k4", v="v4", y="z")} }}>""",
    "in_scan": OUTER_REPEATS
    + f"""y = Scan <num_scan_inputs = 1, body = g (float[B,4,S,8] x, float[1,1] e) => (float[B,4,S,8] z) {{
        {attention("s = Mul(qk, e)", q="x", k="k4", v="v4", y="z")} }}> (q, heat)""",
    "causal_ranges": causal("seen = LessOrEqual(column, row)", "s = Where(seen, qk, lowest)"),
    "causal_window": causal(
        "back = Sub(row, column)  near = Less(back, i2)  past = GreaterOrEqual(back, i0)  seen = And(near, past)",
        "bias = Where(seen, zero, hidden)  s = Add(qk, bias)",
    ),
    "causal_with_dead_row": causal("seen = Less(column, row)", "s = Where(seen, qk, lowest)"),
    "causal_and_padding": causal(
        "before = LessOrEqual(column, row)  seen = And(before, real)", "s = Where(seen, qk, hidden)"
    ),
    "causal_and_padding_lowest": causal(
        "before = LessOrEqual(column, row)  seen = And(before, real)", "s = Where(seen, qk, lowest)"
    ),
    "pieces_of_sequence": """pieces = SplitToSequence <axis = 1> (q, i2)  a = SequenceAt(pieces, i0)
        b = SequenceAt(pieces, i1) """
    + attention(q="a", k="b", v="b"),
}


def write_case(folder, body):
    words = set(re.findall(r"\w+", body))
    inputs = ", ".join(f"{kind} {name}" for name, kind in INPUTS.items() if name in words)
    extras = [text for name, text in CONSTANTS.items() if name in words]
    extras += ["float[B,4,S,8] annotated"] if "annotated" in words else []
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
        g ({inputs}) => (float[?,?,?,?] y) <{", ".join(extras)}> {{ {body} }}""")
    (folder / "feeds").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    random = np.random.default_rng(0)
    for number, sizes in enumerate(SIZES):
        feed = {}
        for port in model.graph.input:
            tensor = port.type.tensor_type
            values = random.normal(size=[dim.dim_value or sizes[dim.dim_param] for dim in tensor.shape.dim])
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            feed[port.name] = values > 0.5 if dtype == np.bool_ else values.astype(dtype)
        np.savez(folder / "feeds" / f"{number}.npz", **feed)
    keeps = dict.fromkeys(words & {"MatMulInteger", "QuantizeLinear", "MatMulNBits"}, 1)
    case = {"attention": 1, "keeps": keeps, "rtol": 1e-2 if "yh" in words else 1e-4}
    case["repeat_ok"] = bool(words & {"foreign", "annotated"})  # their batch may be larger
    (folder / "case.json").write_text(json.dumps(case))


@pytest.fixture(scope="module")
def spellings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spellings")
    for name, body in SPELLINGS.items():
        write_case(folder / name, body)
    return folder


@pytest.mark.parametrize("target", ["ort", "onnx"])
def test_each_spelling_is_correct_and_fused(build, spellings, target):
    command = f"{shlex.quote(str(build / 'moonfuse'))} rewrite {{in}} -o {{out}} --strict --target {target}"
    score = Path(__file__).with_name("score.py")
    arguments = [sys.executable, score, spellings, "--command", command, "--require", "1"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
