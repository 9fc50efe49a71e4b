"""Each fault in a model ends in one message that names it, with OUT as it was."""

import json
import struct

import pytest
from models import adder, model_of, tensor_info
from onnx import TensorProto, helper

node = helper.make_node


def with_tensor(**fields):
    return model_of([node("Add", ["x", "w"], ["y"])], [TensorProto(name="w", **fields)])


def calling(*bodies):
    """Functions F0, F1 ..., each a chain of calls to the numbered functions, or else one Neg."""
    functions = []
    for number, callees in enumerate(bodies):
        nodes = [
            node(f"F{callee}", [f"v{i}"], [f"v{i + 1}"], domain="local") for i, callee in enumerate(callees)
        ]
        nodes = nodes or [node("Neg", ["v0"], ["v1"])]
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
        functions.append(helper.make_function("local", f"F{number}", ["v0"], nodes[-1].output, nodes, opsets))
    return model_of([node("F0", ["x"], ["y"], domain="local")], functions=functions)


def field(number, payload):
    length, size = b"", len(payload)
    while size > 0x7F:
        length, size = length + bytes([size & 0x7F | 0x80]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def nested(depth):
    """Built on the wire, since protobuf itself refuses to go so deep."""
    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"Custom") + field(5, field(1, b"body") + field(6, graph)))
    return b"\x08\x0a" + field(7, graph) + field(8, b"\x10\x12")


def cycle_through_a_subgraph():
    branch = helper.make_graph([node("Neg", ["y"], ["r"])], "branch", [], [tensor_info("r")])
    return model_of([node("If", ["x"], ["y"], then_branch=branch, else_branch=branch)])


def twice_defined_function():
    model = calling([])
    model.functions.append(model.functions[0])
    return model


WHOLE = adder().SerializeToString()
HEADER = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()

FAULTS = {
    "is empty": b"",
    "cut short": WHOLE[:5000],
    "it has no graph": WHOLE[:2],
    "imports no opset": b"\x08\x0a" + field(7, adder().graph.SerializeToString()),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "safetensors": struct.pack("<Q", len(HEADER)) + HEADER + bytes(4),
    "GGUF": b"GGUF\x03\0\0\0" + bytes(64),
    "PyTorch": b"PK\x03\x04\0\0\x08\x08" + bytes(64),
    "ORT format": b"\x14\0\0\0ORTM" + bytes(64),
    "HTML": b"\n<!DOCTYPE html><html><body>Sign in</body></html>",
    "JSON": b'{"architectures": ["LlamaForCausalLM"]}',
    "end its name in .onnxtxt": b"g (float x) => (y) { y = Neg (x) }",
    "damaged": b"\x08\x0a" + field(7, b"\x0f\x01"),
    "given twice": WHOLE + WHOLE,
    "NUL": model_of([node("Neg", ["x"], ["y"], name="a\0b")]),
    "has a cycle": model_of([node("Add", ["x", "y"], ["t"]), node("Neg", ["t"], ["y"])]),
    'If "y" depends on its own result': cycle_through_a_subgraph(),
    'undefined value "t"': model_of([node("Neg", ["t"], ["y"])]),
    'output "y" is undefined': model_of([node("Neg", ["x"], ["t"])]),
    '"y" is defined twice': model_of([node("Neg", ["x"], ["y"])] * 2),
    '"x" is defined twice': model_of([node("Neg", ["x"], ["x"])]),
    "has no op type": model_of([node("", ["x"], ["y"])]),
    '"F0" is recursive': calling([1], [0]),
    '"F0" is defined twice': twice_defined_function(),
    "functions expand to more than": calling(*[[n + 1] * 2 for n in range(50)], []),
    "function calls and subgraphs are nested deeper": calling(*[[n + 1] for n in range(5000)], []),
    "subgraphs are nested deeper than the limit of 64": nested(65),
    "nested deeper than the limit of 64": nested(3000),
    "3 bytes of data, but float32[2] needs 8": with_tensor(data_type=1, dims=[2], raw_data=b"abc"),
    "1 numbers of data, but int64[2] needs 2": with_tensor(data_type=7, dims=[2], int64_data=[1]),
    "0 numbers of data, but float16[1] needs 1": with_tensor(data_type=10, dims=[1], float_data=[1]),
    "overflows": with_tensor(data_type=1, dims=[2**32, 2**32]),
    "negative size": with_tensor(data_type=1, dims=[-1]),
    "no element type": with_tensor(dims=[0]),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(resave, tmp_path, cause):
    model, source, target = FAULTS[cause], tmp_path / "in.onnx", tmp_path / "out.onnx"
    source.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    target.write_text("as it was")
    message = resave(source, target, status=2).stderr
    assert cause in message.partition(str(source))[2]
    assert message.count("\n") == 1
    assert target.read_text() == "as it was"


def test_nesting_up_to_the_limit_is_ordinary(resave, tmp_path):
    (tmp_path / "in.onnx").write_bytes(nested(64))
    resave(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == nested(64)


def test_a_file_past_the_limit_is_refused_unread(resave, tmp_path):
    with (tmp_path / "in.onnx").open("wb") as file:
        file.truncate(2**31)
    assert "2 GiB" in resave(tmp_path / "in.onnx", tmp_path / "out.onnx", status=2).stderr


def test_a_folder_is_no_model(resave, tmp_path):
    assert "directory" in resave(tmp_path, tmp_path / "out.onnx", status=2).stderr
