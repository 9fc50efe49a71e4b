"""Time small fusions, exported as plain ops and given to moonfuse, beside torch.compile, OpenVINO and onnxruntime.

The method is that of bench_variants.py. Each line also gives the time of one copy of the largest tensor, as a floor.
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import torch
from bench_model import open_openvino
from bench_variants import main, race, sessions
from fusions import Fusion
from timing import least_times
from torch import Tensor


class Plain(torch.nn.Module):
    def __init__(self, fusion: Fusion) -> None:
        super().__init__()
        self.function = fusion.function
        self.weights = torch.nn.ParameterList(map(torch.randn, fusion.weights))

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs, *self.weights)


def write_case(fusion: Fusion, plain: Plain, folder: Path) -> list[str]:
    """A case for score.py. Returns the names of its inputs."""
    names, rows = [f"x{i}" for i in range(len(fusion.inputs))], torch.export.Dim("rows")
    sample = tuple(torch.randn(2, *shape[1:]) for shape in fusion.inputs)
    (folder / "feeds").mkdir(parents=True, exist_ok=True)
    with contextlib.redirect_stdout(sys.stderr):
        program = torch.onnx.export(
            plain,
            sample,
            dynamic_shapes=(({0: rows},) * len(names),),
            input_names=names,
            opset_version=18,
            verbose=False,
        )
    program.save(folder / "model.onnx")
    np.savez(folder / "feeds" / "two", **{name: x.numpy() for name, x in zip(names, sample, strict=False)})
    (folder / "case.json").write_text(json.dumps({"attention": 0}))
    return names


def measure(fusion: Fusion, args: argparse.Namespace, folder: Path) -> dict[str, float]:
    plain, inputs = Plain(fusion).eval(), list(map(torch.randn, fusion.inputs))
    arrays = {name: x.numpy() for name, x in zip(write_case(fusion, plain, folder), inputs, strict=False)}
    compiled = torch.compile(plain, dynamic=False)
    openvino = open_openvino(folder / "model.onnx", args.threads)
    peers = {"torch.compile": lambda: compiled(*inputs), "OpenVINO": lambda: openvino(arrays)[0]}
    times = race(
        fusion.name, peers | sessions(folder / "model.onnx", arrays, args), plain(*inputs).numpy(), args
    )
    largest = max(arrays.values(), key=np.size)
    spare = largest.copy()
    floor = least_times({"copy": lambda: np.copyto(spare, largest)}, 20)["copy"]
    print(f"copy {floor:6.3f} ms  ", end="")
    return times


if __name__ == "__main__":
    sys.exit(main(__doc__, "fusions.py", measure))
