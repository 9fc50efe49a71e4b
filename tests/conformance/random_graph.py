"""A graph under construction, which spells each step in a way that its seed picks."""

import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

# The opset from which an op takes its axes as an input.
AXES_AS_INPUT = {"Squeeze": 13, "Unsqueeze": 13, "ReduceSum": 13, "ReduceMean": 18, "ReduceMax": 18}
END = 2**63 - 1


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Values are names. A size is an integer or one of "B", "S", "T" and "P" (batch, queries, keys, past).

    g.Add(x, 1.0) adds a node; a number among the inputs becomes a constant of the graph's float type.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.random.randint(11, 24)
        self.dtype = self.pick(*[np.float32] * 8, np.float16, np.float16, np.float64)
        self.tolerance = {np.float16: 3e-2, np.float32: 1e-4, np.float64: 1e-9}[self.dtype]
        self.fixed = {name: self.random.randint(1, 4) for name in "BSTP" if self.chance(0.2)}
        self.home = self.pick(*["graph"] * 7, "If", "Loop", "function")
        self.leaves_dead_rows_to_runtime = False
        self.nodes, self.initializers, self.inputs, self.outputs = [], [], {}, []

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def mostly(self, usual, *slips):
        """What a real model has, or now and then what makes it a near miss."""
        return self.pick(*slips) if self.chance(0.06) else usual

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *inputs, **attributes: self.node(op, inputs, **attributes)

    def node(self, op, inputs, outputs=1, **attributes):
        if "axes" in attributes and self.opset >= AXES_AS_INPUT[op]:
            inputs = [*inputs, attributes.pop("axes")]
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        if op in ("Add", "Mul") and self.chance(0.3):
            inputs.reverse()
        names = [f"{op}_{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, values, dtype=None):
        """A list holds int64, and a number is a float, unless `dtype` says otherwise."""
        dtype = dtype or getattr(values, "dtype", np.int64 if isinstance(values, list) else self.dtype)
        with np.errstate(over="ignore"):
            tensor = numpy_helper.from_array(np.asarray(values).astype(dtype), f"w{len(self.initializers)}")
        if self.home == "function" or self.chance(0.3):
            return self.Constant(value=tensor)
        self.initializers.append(tensor)
        return tensor.name

    def weight(self, *shape, scale=1.0):
        return self.constant(self.numbers.standard_normal(shape) * scale, self.dtype)

    def input(self, shape, dtype=None, make=None):
        """`make(numbers, sizes)` gives a feed's values. A size may be a sum, such as "P+S"."""
        name = f"x{len(self.inputs)}"
        self.inputs[name] = (
            shape,
            dtype or self.dtype,
            make or (lambda numbers, sizes: numbers.normal(size=sizes)),
        )
        return name

    def expose(self, value, probability=0.03):
        """Now and then gives an inner value another reader."""
        if self.chance(probability):
            self.outputs.append(self.pick(self.Shape, self.Identity, lambda x: x)(value))
        return value

    def size(self, size):
        """A size as int64[1], read from an input."""
        if not isinstance(size, str):
            return self.constant([size])
        if "+" in size:
            return self.Add(*map(self.size, size.split("+")))
        name, shape = self.pick(
            *[(name, shape) for name, (shape, *_) in self.inputs.items() if size in shape]
        )
        axis = shape.index(size)
        if self.opset >= 15 and self.chance(0.5):
            return self.Shape(name, start=axis, end=axis + 1)
        return self.Unsqueeze(self.Gather(self.Shape(name), np.int64(axis)), axes=[0])

    def shape(self, *sizes):
        """A tuple among the sizes is a product."""
        parts = [self.Mul(*map(self.size, s)) if isinstance(s, tuple) else self.size(s) for s in sizes]
        return self.Concat(*parts, axis=0)

    def reshape(self, x, *sizes):
        sizes = list(sizes)
        if self.chance(0.3):
            sizes[self.random.randrange(len(sizes))] = -1
        return self.Reshape(x, self.shape(*sizes))

    def cast(self, x, dtype):
        return self.Cast(x, to=element_type(dtype))

    def slice(self, x, start, end, step=1, axis=-1):
        return self.Slice(x, [start], [end], [axis], *([[step]] if step != 1 or self.chance(0.5) else []))

    def split(self, x, sizes):
        if self.chance(0.5):
            return [self.slice(x, sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))]
        if self.opset < 13:
            return self.node("Split", [x], len(sizes), axis=-1, split=sizes)
        return self.node("Split", [x, sizes], len(sizes), axis=-1)

    def declared(self, size):
        parts = [self.fixed.get(part, part) for part in size.split("+")] if isinstance(size, str) else [size]
        return sum(parts) if all(isinstance(part, int) for part in parts) else size

    def model(self):
        results = list(dict.fromkeys(self.outputs))
        ports = [
            helper.make_tensor_value_info(name, element_type(dtype), [self.declared(size) for size in shape])
            for name, (shape, dtype, _) in self.inputs.items()
        ]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("local", 1)]
        nodes, functions, names = self.nodes, [], [f"y{i}" for i in range(len(results))]

        def untyped(values):
            return [onnx.ValueInfoProto(name=name) for name in values]

        def flag(name, value):
            return numpy_helper.from_array(np.array(value), name)

        if self.home == "graph":
            names = results
        elif self.home == "function":
            functions = [helper.make_function("local", "Block", self.inputs, results, nodes, opsets[:1])]
            nodes = [helper.make_node("Block", self.inputs, names, domain="local")]
        elif self.home == "If":
            branch = helper.make_graph(nodes, "branch", [], untyped(results))
            nodes = [helper.make_node("If", ["flag"], names, then_branch=branch, else_branch=branch)]
            self.initializers.append(flag("flag", True))
        else:
            state = [
                helper.make_tensor_value_info(n, element_type(t), [])
                for n, t in [("i", np.int64), ("on", bool)]
            ]
            again = helper.make_node("Identity", ["on"], ["again"])
            body = helper.make_graph([*nodes, again], "body", state, untyped(["again", *results]))
            nodes = [helper.make_node("Loop", ["trips", "flag"], names, body=body)]
            self.initializers += [flag("trips", 2), flag("flag", True)]
        graph = helper.make_graph(nodes, "random", ports, untyped(names), self.initializers)
        return helper.make_model(graph, ir_version=10, opset_imports=opsets, functions=functions)

    def feeds(self):
        """Sizes that all differ, sizes of 1, an empty past, and sizes that are all the same."""
        for chosen in [(2, 3, 5, 4), (1, 1, 1, 3), (3, 4, 2, 0), (2, 2, 2, 2)]:
            sizes = dict(zip("BSTP", chosen, strict=True)) | self.fixed
            yield {
                name: np.asarray(make(self.numbers, [self.resolve(size, sizes) for size in shape])).astype(
                    dtype
                )
                for name, (shape, dtype, make) in self.inputs.items()
            }

    @staticmethod
    def resolve(size, sizes):
        return sum(sizes[part] for part in size.split("+")) if isinstance(size, str) else size
