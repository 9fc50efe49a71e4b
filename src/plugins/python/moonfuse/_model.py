"""Models to load, walk, edit and save. docs/python.md describes them."""

from __future__ import annotations

import numbers
import os
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

from . import _native
from ._calls import Array, PathLike, Progress, decode, encode, from_array, interruptibly, to_array
from ._errors import ArgumentError

# The kinds of attribute, numbered as in ONNX.
_FLOAT, _INT, _STRING, _TENSOR, _GRAPH, _FLOATS, _INTS, _STRINGS, _TENSORS, _GRAPHS = range(1, 11)
_LARGEST_IN_MEMORY = 1 << 30


class Message(Protocol):
    """An onnx.ModelProto, described so that this package needs no onnx."""

    def SerializeToString(self) -> bytes: ...
    @classmethod
    def FromString(cls, data: bytes, /) -> Self: ...


class _IrModel(Protocol):
    """An onnx_ir.Model."""

    @property
    def opset_imports(self) -> Any: ...


class _Program(Protocol):
    """PyTorch's ONNXProgram."""

    @property
    def model(self) -> _IrModel: ...


class Model:
    """An ONNX model, with its types and shapes inferred. `moonfuse.load` and `moonfuse.parse` make one."""

    def __init__(self, handle: object, files: object = None) -> None:
        self._handle = handle
        self._files = files  # a temporary folder that holds its weights, or None
        self._lock = threading.Lock()  # the library lets one thread at a time use a model
        self._session: tuple[int, object] | None = None  # the threads and the session of the last run

    @property
    def graph(self) -> Graph:
        return Graph(self, _native.main_graph(self._handle))

    @property
    def nodes(self) -> list[Node]:
        """The main graph's, in running order."""
        return self.graph.nodes

    @property
    def inputs(self) -> list[Value]:
        return self.graph.inputs

    @property
    def outputs(self) -> list[Value]:
        return self.graph.outputs

    def value(self, name: str) -> Value:
        """The value of this name, or else the first output of the node of this name."""
        with self._lock:
            return Value(self, _native.find(self._handle, encode(name)))

    def opset(self, domain: str = "") -> int | None:
        with self._lock:
            return _native.opset(_native.main_graph(self._handle), encode(domain)) or None

    def set_opset(self, version: int, domain: str = "") -> None:
        """Changes the version only. To convert the nodes too, rewrite with `opset=`."""
        with self._lock:
            _native.set_opset(self._handle, encode(domain), version)

    def infer(self) -> None:
        """Brings all types and shapes up to date with the edits, as saving, rewriting and running do."""
        with self._lock:
            _native.infer(self._handle)

    def copy(self) -> Model:
        """A model that can be changed apart from this one. The two share their weights."""
        with self._lock:
            return Model(_native.copy(self._handle), self._files)

    __copy__ = copy

    def __deepcopy__(self, _: object) -> Model:
        return self.copy()

    def save(self, path: PathLike, *, progress: Progress | None = None) -> Path | None:
        """Replaces the file atomically. Returns the file of weights that was written beside it, if any."""
        data = interruptibly(
            lambda cancel: _native.save(self._handle, os.fsencode(path), (cancel, progress)), [self._lock]
        )
        return None if data is None else Path(os.fsdecode(data))

    def __bytes__(self) -> bytes:
        """The ONNX file with all its weights, which holds at most 2 GiB."""
        with self._lock:
            return _native.encode(self._handle)

    def text(self, most_elements: int = 0) -> str:
        """ONNX's text syntax. Unless `most_elements` is 0, larger constants are left out."""
        with self._lock:
            return decode(_native.text(self._handle, most_elements))

    def __str__(self) -> str:
        return self.text(most_elements=64)

    def __repr__(self) -> str:
        return f"<moonfuse.Model of {len(self.nodes)} nodes: {self.inputs} -> {self.outputs}>"

    def _repr_html_(self) -> str:
        from ._workbench import show

        return show(self)._repr_html_()


class _Part:
    """A graph, a node or a value. It keeps its model alive, and equals any other handle on the same thing."""

    def __init__(self, model: Model, address: int) -> None:
        self.model = model
        self._address = address

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Part) and other._address == self._address

    def __hash__(self) -> int:
        return hash(self._address)

    def _call(self, function: Any, *arguments: object) -> Any:
        with self.model._lock:
            return function(self._address, *arguments)

    def _values(self, addresses: Iterable[int | None]) -> list[Any]:
        return [address and Value(self.model, address) for address in addresses]

    def _own(self, value: Value) -> int:
        if not isinstance(value, Value):
            raise TypeError(
                f"expected a Value, not {type(value).__name__}; graph.constant makes one of numbers"
            )
        if value.model is not self.model:
            raise ArgumentError(f'value "{value.name}" belongs to another model')
        return value._address


def _attribute(name: str, value: Any) -> tuple[bytes, int, list[Any]]:
    """Its kind follows from its Python type."""
    if value is None:
        return encode(name), 0, []
    is_list = isinstance(value, list | tuple)
    items = list(value) if is_list else [value]
    if all(isinstance(item, numbers.Integral) for item in items):
        return encode(name), _INTS if is_list else _INT, [int(item) for item in items]
    if all(isinstance(item, numbers.Real) for item in items):
        return encode(name), _FLOATS if is_list else _FLOAT, [float(item) for item in items]
    if all(isinstance(item, str) for item in items):
        return encode(name), _STRINGS if is_list else _STRING, [encode(item) for item in items]
    return encode(name), _TENSOR, [from_array(value)]


class Graph(_Part):
    """The main graph, or the body of an If, a Loop or a Scan."""

    @property
    def nodes(self) -> list[Node]:
        """In running order. The list is a copy, so the graph may be edited while it is walked."""
        return [Node(self.model, address) for address in self._call(_native.graph_nodes)]

    @property
    def inputs(self) -> list[Value]:
        return self._values(self._call(_native.graph_ends)[0])

    @property
    def outputs(self) -> list[Value]:
        return self._values(self._call(_native.graph_ends)[1])

    def add(
        self,
        op: str,
        inputs: Sequence[Value | None] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        domain: str = "",
        name: str | None = None,
        outputs: int | Sequence[str] = (),
    ) -> Node:
        """Adds a node as the model's opset spells it. `outputs` is a count or a list of names."""
        names: list[bytes | None] = [None] * outputs if isinstance(outputs, int) else [*map(encode, outputs)]
        address = self._call(
            _native.new_node,
            encode(op),
            encode(domain),
            None if name is None else encode(name),
            [None if value is None else self._own(value) for value in inputs],
            names,
            [_attribute(key, value) for key, value in (attrs or {}).items()],
            [],
        )
        return Node(self.model, address)

    def constant(self, values: Any, type: str | None = None, name: str | None = None) -> Value:
        """Adds an initializer: a copy of an array, a number or a nested list. Python's floats give float32."""
        array, type = from_array(values, type)
        if not type and not hasattr(values, "dtype") and getattr(array, "dtype", None) == "float64":
            type = "float32"
        return Value(
            self.model, self._call(_native.new_constant, (name and encode(name)) or None, (array, type), [])
        )

    def add_input(self, name: str, type: str, shape: Sequence[int | str | None]) -> Value:
        sizes = [
            (-1, (size and encode(size)) or None) if isinstance(size, str | None) else (size, None)
            for size in shape
        ]
        return Value(self.model, self._call(_native.new_input, encode(name), type, sizes))

    def add_output(self, value: Value) -> None:
        self._call(_native.new_output, self._own(value))

    def __repr__(self) -> str:
        return f"<moonfuse.Graph of {len(self.nodes)} nodes>"


class Node(_Part):
    def _get(self, field: str) -> Any:
        return self._call(_native.describe_node)[field]

    @property
    def op(self) -> str:
        return decode(self._get("op"))

    @property
    def domain(self) -> str:
        return decode(self._get("domain"))

    @property
    def name(self) -> str:
        return decode(self._get("name"))

    @property
    def made_by(self) -> str | None:
        """The rule that made it, if this model is a rewrite's result."""
        rule = self._get("made_by")
        return None if rule is None else decode(rule)

    @property
    def is_removed(self) -> bool:
        return bool(self._get("is_removed"))

    @property
    def graph(self) -> Graph:
        return Graph(self.model, self._get("graph"))

    @property
    def inputs(self) -> list[Value | None]:
        """None where one is absent."""
        return self._values(self._get("inputs"))

    @property
    def outputs(self) -> list[Value | None]:
        return self._values(self._get("outputs"))

    @property
    def output(self) -> Value:
        """The first output that is not absent."""
        return next(value for value in self.outputs if value)

    @property
    def attrs(self) -> dict[str, Any]:
        """As the node has them written: numbers, strings, lists, arrays and graphs. The dict is a copy."""

        def graph(address: int) -> Graph:
            return Graph(self.model, address)

        readers: dict[int, Any] = {
            _STRING: decode,
            _STRINGS: decode,
            _TENSOR: to_array,
            _GRAPH: graph,
            _GRAPHS: graph,
        }
        found = {}
        for name, kind, items in self._call(_native.attributes):
            values = [*map(readers[kind], items)] if kind in readers else items
            found[decode(name)] = values if kind >= _FLOATS else next(iter(values), None)
        return found

    def set_attr(self, name: str, value: Any) -> None:
        """None takes the attribute away."""
        self._call(_native.set_attribute, _attribute(name, value), [])

    def set_input(self, index: int, value: Value | None) -> None:
        self._call(_native.set_input, index, None if value is None else self._own(value))

    def remove(self) -> None:
        """Removes a node whose outputs nothing reads."""
        self._call(_native.remove_node)

    def __repr__(self) -> str:
        def names(values: list[Value | None]) -> str:
            return ", ".join(value.name if value else "" for value in values)

        return f"<{names(self.outputs)} = {self.op}({names(self.inputs)})>"


class Value(_Part):
    def _get(self, field: str) -> Any:
        return self._call(_native.describe_value)[field]

    @property
    def name(self) -> str:
        return decode(self._get("name"))

    @property
    def type(self) -> str | None:
        """Such as "float32"; None if it is not known, or this is no tensor."""
        known: str | None = self._get("type")
        return known

    @property
    def shape(self) -> tuple[int | str, ...] | None:
        """A size that is not fixed is a formula, such as "past + seq". None if the rank is not known."""
        sizes = self._get("shape")
        return (
            None
            if sizes is None
            else tuple(size if isinstance(size, int) else decode(size) for size in sizes)
        )

    @property
    def graph(self) -> Graph:
        return Graph(self.model, self._get("graph"))

    @property
    def producer(self) -> Node | None:
        address = self._get("producer")
        return None if address is None else Node(self.model, address)

    @property
    def readers(self) -> list[Node]:
        return [Node(self.model, address) for address in dict.fromkeys(self._call(_native.readers))]

    @property
    def is_input(self) -> bool:
        return bool(self._get("is_input"))

    @property
    def is_output(self) -> bool:
        return bool(self._get("is_output"))

    @property
    def is_constant(self) -> bool:
        return bool(self._get("is_constant"))

    def numpy(self) -> Array:
        """A copy of a constant's elements. A type that numpy lacks is widened."""
        return to_array(self._call(_native.tensor))

    def replace_with(self, other: Value) -> None:
        """Makes all readers read `other`, and removes what that leaves unread. An output keeps its name."""
        self._call(_native.replace, self._own(other))

    def __repr__(self) -> str:
        sizes = "" if self.shape is None else f"[{', '.join(map(str, self.shape))}]"
        return f"<{self.name}: {self.type or '?'}{sizes}>"


File = PathLike | bytes | bytearray | memoryview
InMemory = Model | _IrModel | _Program
Source = File | Message | InMemory


def _load_ir(model: Any) -> Model:
    """Large weights go through a temporary file, since one message holds only 2 GiB."""
    import onnx_ir  # type: ignore[import-not-found, unused-ignore]

    weights = [value.const_value for graph in model.graphs() for value in graph.initializers.values()]
    weights = [tensor for tensor in weights if tensor is not None]
    is_external = any(isinstance(tensor, onnx_ir.ExternalTensor) for tensor in weights)
    if not is_external and sum(tensor.nbytes for tensor in weights) < _LARGEST_IN_MEMORY:
        return load(onnx_ir.to_proto(model))
    folder = tempfile.TemporaryDirectory(prefix="moonfuse-")
    path = Path(folder.name, "model.onnx")
    onnx_ir.save(model, path, external_data="model.onnx.data")
    return Model(load(path)._handle, folder)


def load(source: Source) -> Model:
    """Loads a path, bytes, a ModelProto, an onnx_ir.Model or PyTorch's ONNXProgram. A Model is given back as it is."""
    if isinstance(source, Model):
        return source
    if isinstance(source, str | os.PathLike):
        path = os.fsencode(source)
        return Model(interruptibly(lambda _: _native.load(path, None)))
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(_native.load(None, bytes(source)))
    if hasattr(source, "SerializeToString"):
        return load(source.SerializeToString())
    inner = getattr(source, "model", source)
    if hasattr(inner, "opset_imports") and hasattr(inner, "graphs"):
        return _load_ir(inner)
    raise TypeError(
        "a model must be a path, bytes or a ModelProto, or else a moonfuse.Model, an onnx_ir.Model or an "
        f"ONNXProgram, not {type(source).__name__}"
    )


def parse(text: str, name: str = "text") -> Model:
    """Loads a graph in ONNX's text syntax. Messages call it `name`."""
    return Model(_native.parse(text, encode(name)))
