"""Small ONNX models for the tests of loading and saving."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WEIGHTS = np.arange(4096, dtype=np.float32)


def tensor_info(name, shape=(4096,), element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def model_of(nodes, initializers=(), functions=(), **graph):
    """From x to y."""
    body = helper.make_graph(nodes, "main", [tensor_info("x")], [tensor_info("y")], initializers, **graph)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    return helper.make_model(body, opset_imports=opsets, functions=functions, ir_version=10)


def adder(weights=WEIGHTS):
    return model_of([helper.make_node("Add", ["x", "w"], ["y"])], [numpy_helper.from_array(weights, "w")])


def write(path, model):
    """Writes the message as it is, whatever it says of external data."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def point_at(tensor, location, **keys):
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **keys}.items():
        tensor.external_data.add(key=key, value=str(value))


def external_adder(location, **keys):
    model = adder()
    point_at(model.graph.initializer[0], location, **keys)
    return model


def write_pair(path, weights=WEIGHTS):
    """A model with its weights in PATH.data."""
    write(path, external_adder(f"{path.name}.data"))
    path.with_name(f"{path.name}.data").write_bytes(weights.tobytes())
    return path


def weights_of(path):
    return numpy_helper.to_array(onnx.load(path).graph.initializer[0])
