"""Single nodes with seeded attributes and inputs, which favour the corners where runtimes stray from the standard.

Each maker gets a Draw and returns the op, its inputs and its attributes. The first input is the data.
"""

import math
import random

import ml_dtypes
import numpy as np
from onnx import helper

FLOATS = [np.float32, np.float32, np.float64, np.float16]
INTEGERS = [np.int64, np.int64, np.int32, np.int8, np.uint8, np.int16, np.uint32, np.uint64]
SMALL_INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
SMALL_FLOATS = [
    ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e8m0fnu, ml_dtypes.float4_e2m1fn,
]  # fmt: skip
PLAIN = [0, 1, -1, 2, -2, 3, -3, 5, 7, -7, 0.5, -0.5, 1.5, 2.5, -2.5, 0.3, 2.7, -1.7]
EXTREME = [
    math.nan,
    math.inf,
    -math.inf,
    -0.0,
    17,
    127,
    128,
    255,
    300,
    -300,
    465,
    65504,
    7e4,
    2**24 + 1,
    1e20,
]
LAST = 2**63 - 1


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Draw(random.Random):
    def pick(self, *options):
        return self.choice(options)

    def some(self, **options):
        """Each attribute with a chance of one half; its value is one of those listed."""
        return {name: self.choice(values) for name, values in options.items() if self.random() < 0.5}

    def ints(self, count, *options):
        return [self.choice(options) for _ in range(count)]

    def tensor(self, shape, dtype=np.float32, extreme=None):
        extreme = self.random() < 0.4 if extreme is None else extreme
        pool = PLAIN + EXTREME * extreme
        if np.issubdtype(dtype, np.integer):
            limits = np.iinfo(dtype)
            pool = [int(x) for x in pool if math.isfinite(x) and limits.min <= int(x) <= limits.max]
            pool += [limits.max, limits.max - 2, limits.min + 1] * extreme
            return np.array(self.choices(pool, k=math.prod(shape)), dtype).reshape(shape)
        with np.errstate(all="ignore"):
            return np.array(self.choices(pool, k=math.prod(shape)), float).reshape(shape).astype(dtype)

    def numbers(self, shape):
        return self.tensor(shape, self.choice(FLOATS + INTEGERS))

    def shape(self, rank):
        return self.ints(rank, 1, 2, 2, 3, 3, 4, 5, self.pick(0, 7, 7))


def window(d, rank):
    padding = d.pick("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    attributes = d.some(strides=[d.ints(rank, 1, 2, 3, 4)], dilations=[d.ints(rank, 1, 2, 3)])
    if padding == "NOTSET" or d.random() < 0.1:
        attributes |= d.some(pads=[d.ints(2 * rank, 0, 0, 1, 2)])
    return attributes | {"auto_pad": padding, "kernel_shape": d.ints(rank, 1, 2, 3, 4)}


def image(d, rank):
    return d.tensor([1, 2, *d.ints(rank, 1, 2, 3, 4, 5, 6, 7, 8, 9)], extreme=d.random() < 0.1)


def pool(d):
    op, rank = d.pick("MaxPool", "AveragePool", "LpPool"), d.pick(1, 1, 2)
    counts = d.some(count_include_pad=[1]) if op == "AveragePool" else {}
    return op, [image(d, rank)], window(d, rank) | d.some(ceil_mode=[1]) | counts


def convolution(d):
    op, rank = d.pick("Conv", "ConvTranspose", "ConvTranspose"), d.pick(1, 1, 2)
    attributes = window(d, rank)
    if op == "ConvTranspose":
        attributes |= d.some(output_padding=[d.ints(rank, 0, 1, 2)])
        attributes |= {"output_shape": d.ints(rank, *range(1, 20))} if d.random() < 0.25 else {}
    return op, [image(d, rank), d.tensor([2, 2, *attributes["kernel_shape"]], extreme=False)], attributes


def resize(d):
    attributes = d.some(
        mode=["linear", "cubic"],
        nearest_mode=["round_prefer_ceil", "floor", "ceil"],
        coordinate_transformation_mode=[
            "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"
        ],
    )  # fmt: skip
    attributes |= d.some(antialias=[0, 1], exclude_outside=[0, 1]) if "mode" in attributes else {}
    crops = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    roi = np.float32([0, 0, 0.2, 0, 1, 1, 0.7, 1.2]) if crops else None
    x = d.tensor([1, 1, *d.ints(2, 1, 2, 3, 5, 7, 10)], d.pick(*[np.float32] * 4, np.uint8, np.int32), False)
    if d.random() < 0.5:
        return (
            "Resize",
            [x, roi, np.float32([1, 1, *d.ints(2, 1, 2, 3, 0.5, 0.7, 1.5, 1 / 3, 1.1)])],
            attributes,
        )
    sizes = d.ints(2, 1, 2, 3, 4, 7, 9, 15)
    if d.random() < 0.4 and not crops:
        attributes |= {"axes": [2, 3], "keep_aspect_ratio_policy": d.pick("not_larger", "not_smaller")}
        return "Resize", [x, roi, None, np.int64(sizes)], attributes
    return "Resize", [x, roi, None, np.int64([1, 1, *sizes])], attributes


def cut(d):
    x = d.numbers(d.shape(2))
    bound = [0, 1, 2, 9, -1, -2, -9, LAST, -LAST, -LAST - 1, 2**31 - 1, -(2**31)]
    pads = np.int64(d.ints(4, 0, 0, 1, 2, 4, -1, -2))
    return d.pick(
        (
            "Slice",
            [x, *np.int64([[d.choice(bound)], [d.choice(bound)], [1], [d.pick(1, 2, -1, -2, LAST)]])],
            {},
        ),
        ("Slice", [x, *np.int64([[d.choice(bound)], [d.choice(bound)], [0], [d.pick(1, 3, -1, -3)]])], {}),
        ("Split", [x], {"axis": d.pick(0, -1), "num_outputs": d.pick(2, 3, 4)}),
        ("Pad", [x, pads], d.some(mode=["edge", "reflect", "wrap"])),
        ("Trilu", [x, np.int64(d.pick(0, 1, -2, 9))], d.some(upper=[0])),
        ("Concat", [x, d.tensor(d.shape(2), x.dtype)], {"axis": d.pick(0, 1)}),
    )


def rearrange(d):
    x = d.numbers(d.shape(d.pick(1, 2, 3)))
    sizes = np.int64(d.ints(d.pick(1, 2, 3), 0, -1, 1, 2, *x.shape))
    return d.pick(
        ("Reshape", [x, sizes], d.some(allowzero=[1])),
        ("Expand", [x, sizes], {}),
        ("Tile", [x, np.int64(d.ints(x.ndim, 0, 1, 2))], {}),
        ("Squeeze", [x, d.pick(None, np.int64([]), np.int64([0]))], {}),
        ("Flatten", [x], d.some(axis=[0, -1, x.ndim])),
        ("Shape", [x], d.some(start=[-9, -1, 1, 9], end=[-9, -1, 0, 1, 9])),
    )


def count(d):
    dtype = d.pick(np.int64, np.int32, np.float32, np.float64)
    start, limit, step = (dtype(d.pick(*PLAIN, 0.1, 10, 100)) for _ in range(3))
    offset = dtype(d.pick(0, 0, 0, 2**24))
    return "Range", [start + offset, limit + offset, step], {}


def cast(d):
    every = [*FLOATS, *INTEGERS, *SMALL_INTEGERS, *SMALL_FLOATS, np.bool_]
    attributes = {"to": code_of(d.choice(every))} | d.some(saturate=[0], round_mode=["down", "nearest"])
    return "Cast", [d.tensor([d.pick(1, 2, 4)], d.choice(every))], attributes


def arithmetic(d):
    op = d.pick("Add", "Sub", "Mul", "Div", "Div", "Mod", "Mod", "Pow", "Pow", "Min", "Max", "Mean", "PRelu",
                "BitShift", "Equal", "Less", "GreaterOrEqual", "Clip")  # fmt: skip
    a = d.numbers([d.pick(1, 4)])
    b = d.tensor(d.pick([], a.shape), d.choice(FLOATS + INTEGERS) if op == "Pow" else a.dtype)
    if op in ("Div", "Mod") and a.dtype.kind != "f":
        b = np.where(b == 0, 3, b).astype(b.dtype)  # older releases trap
    if op == "Clip":
        return op, [a, d.tensor([], a.dtype), d.tensor([], a.dtype)], {}
    attributes = {"Mod": {"fmod": d.pick(0, 1)}, "BitShift": {"direction": d.pick("LEFT", "RIGHT")}}
    return op, [a, b], attributes.get(op, {})


def function(d):
    names = """Abs Neg Sign Floor Ceil Round Sqrt Reciprocal Exp Log Erf Sin Cos Tanh Asin Acosh Atanh Sigmoid Relu
        LeakyRelu Elu Selu Celu Softplus Softsign HardSigmoid HardSwish Mish Gelu ThresholdedRelu Shrink IsNaN IsInf
        BitwiseNot Softmax LogSoftmax Hardmax LpNormalization NonZero"""
    return d.choice(names.split()), [d.tensor([2, 3], d.choice(FLOATS * 3 + INTEGERS))], {}


def reduction(d):
    x = d.numbers(d.shape(2))
    kind = d.pick("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")
    axes = d.pick(None, np.int64([]), np.int64([0]), np.int64([-1]), np.int64([0, 1]))
    return d.pick(
        *[(f"Reduce{kind}", [x, axes], d.some(keepdims=[0], noop_with_empty_axes=[1]))] * 4,
        (d.pick("ArgMax", "ArgMin"), [x], d.some(axis=[-1], keepdims=[0], select_last_index=[1])),
        ("CumSum", [x, np.int64(d.pick(0, -1))], d.some(exclusive=[1], reverse=[1])),
        ("TopK", [x, np.int64([d.pick(0, 1, 2)])], d.some(axis=[0], largest=[0], sorted=[0])),
        ("MatMul", [x, d.tensor([x.shape[1], 2], x.dtype)], {}),
        (
            "Gemm",
            [x, d.tensor([x.shape[1], 2], x.dtype), d.tensor([2], x.dtype)],
            d.some(alpha=[0.0], beta=[0.0]),
        ),
    )


def look_up(d):
    x = d.numbers([3, 3])
    indices = np.int64(d.ints(6, 0, 1, 2, -1, -3)).reshape(2, 3)
    updates, reduce = d.tensor([2, 3], x.dtype), d.some(reduction=["add", "mul", "max", "min"])
    places = d.tensor([4], d.pick(np.int64, np.float32), False)
    return d.pick(
        (d.pick("Gather", "GatherElements"), [x, indices], d.some(axis=[1])),
        ("ScatterElements", [x, indices, updates], reduce),
        ("ScatterND", [x, indices[:, :1], updates], reduce),
        ("OneHot", [places, d.pick(np.int64(3), np.float32(3.5)), np.float32([0, 1])], d.some(axis=[0])),
        ("Compress", [x, d.tensor([d.pick(2, 3, 4)], np.bool_)], d.some(axis=[0, -1])),
        ("Where", [d.tensor([3], np.bool_), x, d.tensor([3, 3], x.dtype)], {}),
    )


def quantization(d):
    dtype = d.pick(np.int8, np.uint8, np.int16, *SMALL_INTEGERS, *SMALL_FLOATS[1:5])
    scale, x = np.float32(d.pick(1, 0.5, 0.2, 2)), d.tensor([6])
    zero = d.tensor([], dtype, False) if np.issubdtype(dtype, np.integer) else np.zeros([], dtype)
    return d.pick(
        ("QuantizeLinear", [x, scale, zero], d.some(saturate=[0])),
        ("DynamicQuantizeLinear", [d.pick(x, 0 * x)], {}),
    )


MAKERS = [
    pool, convolution, resize, cut, rearrange, count, cast, arithmetic, function, reduction, look_up, quantization
]  # fmt: skip
