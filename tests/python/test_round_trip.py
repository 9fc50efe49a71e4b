"""A model that no rule touches comes back equal, and text agrees with onnx's parser and printer."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnx.printer
import pytest
from models import adder, model_of, tensor_info, write
from onnx import TensorProto, helper, numpy_helper

UNKNOWN_FIELDS = b"\xc0\x3e\x07\xca\x3e\x03abc"  # numbers 1000 and 1001

SYNTAX = (Path(__file__).parent.parent / "fuzz" / "seeds" / "text" / "syntax.onnxtxt").read_text()


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for member in [value] if hasattr(value, "ListFields") else value:
                yield from messages_in(member)


def tensors_of_every_type():
    for name, number in TensorProto.DataType.items():
        if name in ("UNDEFINED", "STRING"):
            continue
        values = np.array([1, 1, 0, 1, 1]).astype(helper.tensor_dtype_to_np_dtype(number))
        yield numpy_helper.from_array(values, f"raw_{name}")
        yield helper.make_tensor(f"typed_{name}", number, [5], values)


def crowded_model():
    model = onnx.parser.parse_model(SYNTAX)
    graph = model.graph
    graph.initializer.extend(tensors_of_every_type())
    graph.initializer.append(TensorProto(name="future", data_type=99, dims=[3], raw_data=b"?"))
    values, indices = numpy_helper.from_array(np.ones(1, "f"), "thin"), numpy_helper.from_array(np.array([2]))
    sparse = helper.make_sparse_tensor(values, indices, [4])
    graph.sparse_initializer.append(sparse)
    graph.value_info.extend([tensor_info("of nothing"), tensor_info("odd", [4]), tensor_info("/out:0", None)])
    graph.quantization_annotation.add(tensor_name="x").quant_parameter_tensor_names.add(key="S", value="odd")
    node = helper.make_node("Other", ["thin"], ["o"], domain="com.acme", blob=b"a\0b", sparse=sparse)
    node.device_configurations.add(configuration_id="two").sharding_spec.add(
        tensor_name="thin", device=[0, 1]
    )
    graph.node.extend([node, helper.make_node("Relu", ["x"], ["r"], name="", domain="ai.onnx")])
    model.configuration.add(name="two", num_devices=2)
    model.opset_import.add(domain="ai.onnx", version=21)
    step = helper.make_graph([helper.make_node("Neg", ["odd"], ["new"])], "step", [], [tensor_info("new")])
    model.training_info.append(helper.make_training_info(step, [("odd", "new")], None, None))
    model.functions[0].attribute_proto.append(helper.make_attribute("spare", [1.5]))
    model.functions[0].value_info.append(tensor_info("c", []))
    for message in list(messages_in(model)):
        if hasattr(message, "metadata_props"):
            message.doc_string = "a note"
            message.metadata_props.add(key="where", value="here")
        message.MergeFromString(UNKNOWN_FIELDS)
    return model


def test_everything_in_a_file_comes_back(resave, tmp_path):
    model = crowded_model()
    resave(write(tmp_path / "in.onnx", model), tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx").SerializeToString() == model.SerializeToString()


@pytest.mark.parametrize(("ir_version", "opset"), [(3, 7), (6, 11), (7, 23), (99, 99)])
def test_versions_stay_as_they_are(resave, tmp_path, ir_version, opset):
    model = adder()
    model.ir_version, model.opset_import[0].version = ir_version, opset
    resave(write(tmp_path / "in.onnx", model), tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx") == model


def test_exports_come_back(resave, root, tmp_path):
    paths = sorted((root / "tests" / "cases").glob("*/*/model.onnx"))
    assert paths
    for path in paths:
        resave(path, tmp_path / "out.onnx")
        assert onnx.load(tmp_path / "out.onnx") == onnx.load(path), path


def test_nodes_out_of_order_are_sorted(resave, tmp_path):
    first, second = helper.make_node("Neg", ["x"], ["t"]), helper.make_node("Abs", ["t"], ["y"])
    resave(write(tmp_path / "in.onnx", model_of([second, first])), tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx") == model_of([first, second])


def test_a_model_can_come_from_a_pipe(resave, tmp_path):
    resave("/dev/stdin", tmp_path / "out.onnx", input=adder().SerializeToString(), text=False, errors=None)
    assert onnx.load(tmp_path / "out.onnx") == adder()


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: onnx.printer.to_text(onnx.parser.parse_model(text)),
    ],
    ids=["by hand", "from Windows", "from onnx.printer"],
)
def test_text_is_read_as_onnx_reads_it(resave, tmp_path, spell):
    (tmp_path / "in.onnxtxt").write_bytes(spell(SYNTAX).encode())
    resave(tmp_path / "in.onnxtxt", tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx") == onnx.parser.parse_model(SYNTAX)


def test_onnx_reads_our_text(resave, tmp_path):
    model = onnx.parser.parse_model(SYNTAX)
    resave(write(tmp_path / "in.onnx", model), tmp_path / "out.onnxtxt")
    assert onnx.parser.parse_model((tmp_path / "out.onnxtxt").read_text()) == model


def test_values_of_every_type_survive_text(resave, tmp_path):
    tensors = [tensor for tensor in tensors_of_every_type() if tensor.data_type <= TensorProto.INT2]
    model = model_of([helper.make_node("Neg", ["x"], ["y"])], tensors)
    resave(write(tmp_path / "in.onnx", model), tmp_path / "out.onnxtxt")
    resave(tmp_path / "out.onnxtxt", tmp_path / "out.onnx")
    read = onnx.parser.parse_model((tmp_path / "out.onnxtxt").read_text())
    assert onnx.load(tmp_path / "out.onnx") == read
    for got, wanted in zip(read.graph.initializer, tensors, strict=True):
        assert numpy_helper.to_array(got).tobytes() == numpy_helper.to_array(wanted).tobytes(), got.name


def test_the_manuals_graphs_are_valid_models(resave, root, tmp_path):
    graphs = re.findall(r"```onnx\n(.*?)```", (root / "docs" / "models.md").read_text(), re.DOTALL)
    assert graphs
    for graph in graphs:
        (tmp_path / "in.onnxtxt").write_text(graph)
        resave(tmp_path / "in.onnxtxt", tmp_path / "out.onnx")
        onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)


def field(number, payload):
    assert len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


@pytest.mark.parametrize(
    ("kind", "numbers", "text"),
    [
        (TensorProto.INT64, b"\x38\x81\x01" + field(7, b"\x02") + field(7, b"") + b"\x38\x03", "129, 2, 3"),
        (
            TensorProto.FLOAT,
            b"\x25\0\0\xc0\x3f" + field(4, np.float32([2.5, -0.5]).tobytes()),
            "1.5, 2.5, -0.5",
        ),
    ],
)
def test_a_list_may_come_in_pieces_and_number_by_number(resave, tmp_path, kind, numbers, text):
    tensor = TensorProto(name="w", data_type=kind, dims=[3]).SerializeToString() + numbers
    graph = onnx.GraphProto(name="g", output=[helper.make_tensor_value_info("w", kind, [3])])
    head = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)]).SerializeToString()
    (tmp_path / "in.onnx").write_bytes(head + field(7, graph.SerializeToString() + field(5, tensor)))
    resave(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx") == onnx.load(tmp_path / "in.onnx")
    resave(tmp_path / "in.onnx", tmp_path / "out.onnxtxt")
    assert text in (tmp_path / "out.onnxtxt").read_text()
