"""Inferred shapes against those that onnxruntime produces: on the exports, and on random graphs."""

import ast
import random
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

REFUSALS = (errors.Fail, errors.InvalidArgument, errors.RuntimeException, errors.NotImplemented)
FUNCTIONS = {"min": min, "div": lambda a, b: a // b, "broadcast": lambda a, b: b if a == 1 else a}
LAST = 2**63 - 1


def identifier(name):
    return re.sub(r"[@.]", "_", name)


def split_sizes(text):
    """The sizes as Python expressions."""
    text = re.sub(r"@[\w.]+", lambda place: identifier(place[0]), text.replace("?", "fresh"))
    return [ast.unparse(size) for size in ast.parse(f"[{text}]", mode="eval").body.elts]


def inferred(moonfuse, path):
    """For each output of a node that prints as one line: its type, and the text of its sizes or None."""
    claims = {}
    for line in moonfuse("lua", Path(__file__).with_name("shapes.lua"), path).stdout.splitlines():
        if found := re.fullmatch(r"  (?:\[.*?\] )?([^ ].*?) = .*  # (.*)", line):
            names = [name.strip('"') for name in found[1].split(", ")]
            for name, (kind, sizes) in zip(names, re.findall(r"(\w+)\[(.*?)\]", found[2]), strict=True):
                claims[name] = kind, None if sizes == "..." else split_sizes(sizes)
    return claims


def session_with_all_values(model):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    del model.graph.output[:], model.graph.value_info[:]
    model.graph.output.extend(
        onnx.ValueInfoProto(name=name) for node in model.graph.node for name in node.output
    )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_mem_reuse = False
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(session, feed):
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


def check(model, claims, feed, values):
    """A symbol that the inputs do not give takes the value with which it is first seen."""
    symbols = dict(FUNCTIONS)
    for value in model.graph.input:
        sizes = np.shape(feed.get(value.name, 0))
        for axis, (dim, size) in enumerate(zip(value.type.tensor_type.shape.dim, sizes, strict=False)):
            for place in ("", f"@{value.name}", f"@{value.name}.{axis}"):
                symbols.setdefault(identifier(dim.dim_param + place), size)
    for name in filter(claims.__contains__, values):
        (kind, sizes), value = claims[name], values[name]
        assert kind in (value.dtype.name, "undefined"), name
        if sizes is None:
            continue
        assert len(sizes) == value.ndim, name
        for size, real in zip(sizes, value.shape, strict=True):
            if re.fullmatch(r"fresh\d+", size):
                symbols.setdefault(size, real)
        claimed = tuple(eval(size, symbols) for size in sizes)
        assert claimed == value.shape, (name, sizes, {key: np.shape(feed[key]) for key in feed})


def check_case(moonfuse, folder):
    model, claims = onnx.load(folder / "model.onnx"), inferred(moonfuse, folder / "model.onnx")
    assert claims or any(node.op_type == "If" for node in model.graph.node)
    session = session_with_all_values(model)
    for path in sorted(folder.glob("feeds/*.npz")):
        feed = dict(np.load(path))
        check(model, claims, feed, run(session, feed))
    return claims


def check_export(moonfuse, folder):
    for name, (kind, sizes) in check_case(moonfuse, folder).items():
        closed = kind != "undefined" and sizes is not None and "fresh" not in "".join(sizes)
        assert closed, (folder.name, name)


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parents[1].glob("cases/exports/*")), ids=lambda f: f.name
)
def test_every_size_of_an_export_follows_from_its_inputs(moonfuse, folder):
    check_export(moonfuse, folder)


def test_an_image_that_is_padded_to_windows_and_shifted_keeps_its_sizes(moonfuse, tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 18]> g (float[1, 1, height] x) => (float[?, ?] y)
      <float[1, 1, 2] w = {1, 2}, int64[1] four = {4}, int64[1] two = {2}, int64[1] zero = {0},
       int64[1] end = {9999999999}, int64[2] windows = {-1, 4}> {
        patches = Conv <strides = [2]> (x, w)  n = Shape <start = 2> (patches)
        rest = Mod(n, four)  lack = Sub(four, rest)  more = Mod(lack, four)  pads = Concat <axis = 0> (zero, more)
        padded = Pad(patches, pads, "", two)  back = Slice(padded, two, end, two)  front = Slice(padded, zero, two, two)
        rolled = Concat <axis = 2> (back, front)  y = Reshape(rolled, windows)
      }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    (tmp_path / "feeds").mkdir()
    for height in range(2, 12):
        np.savez(tmp_path / "feeds" / f"{height}.npz", x=np.ones((1, 1, height), np.float32))
    assert "min" not in check_case(moonfuse, tmp_path)["y"][1][0]
    check_export(moonfuse, tmp_path)


def test_the_larger_set_of_cases(moonfuse, cases):
    for folder in sorted(cases.glob("exports/*")):
        check_export(moonfuse, folder)
    for folder in sorted(cases.glob("traps/*")):
        check_case(moonfuse, folder)


class RandomGraph:
    """Grows by steps that reshape, cut and join tensors by sizes computed from other tensors' shapes."""

    INPUTS = (("x", ("a", "b", 4)), ("y", ("a", "c", 4)), ("z", ("c", "b")), ("w", (6, "a")))

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes, self.constants = [], []
        self.ranks = {name: len(shape) for name, shape in self.INPUTS}
        self.usual = {symbol: self.random.choice([2, 2, 3, 4]) for symbol in "abc"}

    def feed(self, sizes):
        shapes = {name: [sizes.get(size, size) for size in shape] for name, shape in self.INPUTS}
        return {name: np.arange(np.prod(shape), dtype="f").reshape(shape) for name, shape in shapes.items()}

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in self.INPUTS
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in list(self.ranks)[len(inputs) :]]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 19)])

    def add(self, op, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        inputs = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return self.random.choice(names)

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.array(value, np.int64), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def size(self, of=None):
        """A one-element tensor."""
        pick = self.random.choice
        if not of and self.random.random() < 0.3:
            return [pick([-2, -1, 0, 1, 2, 3])]
        name = of or pick([name for name, rank in self.ranks.items() if rank])
        size = self.add("Gather", self.add("Shape", name), [self.random.randrange(self.ranks[name])])
        if of or self.random.random() < 0.5:
            return size
        op = pick(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Neg", "Where"])
        if op == "Where":
            return self.add(op, self.add(pick(["Equal", "Less"]), size, self.size()), self.size(), size)
        return self.add(
            op, size, *([] if op == "Neg" else [[pick([2, 3])]] if op in ("Div", "Mod") else [self.size()])
        )

    def sizes(self, sizes):
        return self.add("Concat", *sizes, axis=0)

    def target(self, x):
        sizes = [self.size(self.random.choice([x, x, None])) for _ in range(self.random.randint(1, 3))]
        if self.random.random() < 0.6:
            sizes.insert(self.random.randint(0, len(sizes)), [-1])
        return self.sizes(sizes)

    def bound(self):
        return self.size() if self.random.random() < 0.6 else [self.random.choice([0, LAST])]

    def scalar(self):
        return self.add("Squeeze", self.size())

    def step(self, kind):
        pick = self.random.choice
        x, other = (pick([name for name, rank in self.ranks.items() if 0 < rank < 5]) for _ in range(2))
        rank = self.ranks[x]
        axis = self.random.randrange(-rank, rank)
        return random.Random(kind).choice(
            [
                lambda: self.add("Reshape", x, self.target(x)),
                lambda: self.add("Reshape", x, self.target(x)),
                lambda: self.add("Reshape", x, self.target(x), allowzero=1),
                lambda: self.add("Slice", x, self.bound(), self.bound(), [axis], [pick([1, 1, 2])]),
                lambda: self.add(
                    "Slice", x, self.bound(), pick([self.size(), [-LAST]]), [axis], [pick([-1, -2])]
                ),
                lambda: self.add("Transpose", x, perm=self.random.sample(range(rank), rank)),
                lambda: self.add("Expand", x, self.sizes([self.size() for _ in range(pick([1, 2, 3]))])),
                lambda: self.add("Tile", x, self.sizes([pick([[1], [1], self.size()]) for _ in range(rank)])),
                lambda: self.add("Concat", x, other, axis=axis),
                lambda: self.add("Split", x, axis=axis, num_outputs=2, outputs=2),
                lambda: self.add("Add", x, other),
                lambda: self.add("Add", x, other),
                lambda: self.add("MatMul", x, other),
                lambda: self.add("Unsqueeze", x, [axis]),
                lambda: self.add("Flatten", x, axis=axis),
                lambda: self.add("Gather", x, pick([0, [-1, 0]]), axis=axis),
                lambda: self.add("Pad", x, self.sizes([self.size(), self.size()]), "", [axis]),
                lambda: self.add(
                    "Cast", self.add("Range", self.scalar(), self.scalar(), pick([1, 2, -1])), to=1
                ),
            ]
        )()

    def grow(self, steps):
        """Tries each kind of step until onnxruntime accepts one at the usual sizes."""
        for _ in range(steps):
            kind = self.random.random()
            for _ in range(12):
                kept = len(self.nodes), len(self.constants)
                name = self.step(kind)
                try:
                    value = run(session_with_all_values(self.model()), self.feed(self.usual))[name]
                except REFUSALS:
                    value = np.zeros(0)
                if 0 < value.size < 2000:
                    self.ranks[name] = value.ndim
                    break
                del self.nodes[kept[0] :], self.constants[kept[1] :]


def is_exempt(model, values):
    """The empty tensors of which docs/shapes.md says that their sizes are the ones that were meant."""
    return any(
        (node.op_type == "Reshape" and 0 in values.get(node.input[1], ()) and values[node.input[0]].size == 0)
        or (
            node.op_type == "Concat" and any(name in values and values[name].size == 0 for name in node.input)
        )
        for node in model.graph.node
    )


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph(moonfuse, tmp_path, seed):
    graph = RandomGraph(seed)
    graph.grow(6)
    model, path = graph.model(), tmp_path / "model.onnx"
    onnx.save(model, path)
    claims, session = inferred(moonfuse, path), session_with_all_values(model)
    for sizes in [graph.usual, *(dict(zip("abc", sizes, strict=True)) for sizes in np.ndindex(5, 5, 5))]:
        feed = graph.feed(sizes)
        try:
            values = run(session, feed)
        except REFUSALS:
            continue
        if not is_exempt(model, feed | values):
            check(model, claims, feed, values)


@pytest.mark.parametrize("seed", range(40, 60))
def test_a_random_graph_runs_as_in_onnxruntime(moonfuse, tmp_path, seed):
    graph = RandomGraph(seed)
    graph.grow(8)
    model, feed = graph.model(), graph.feed(graph.usual)
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "feed.npz", **feed)
    moonfuse("run", tmp_path / "model.onnx", "--feed", tmp_path / "feed.npz", "-o", tmp_path / "out.npz")
    wanted, found = run(session_with_all_values(model), feed), np.load(tmp_path / "out.npz")
    for output in model.graph.output:
        np.testing.assert_allclose(found[output.name], wanted[output.name], rtol=1e-5, strict=True)
