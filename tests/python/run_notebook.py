"""Runs the example notebook's cells in order, and asserts its results, but no times. Usage: run_notebook.py NOTEBOOK

Without PyTorch, the cell that exports is replaced by what it gives. With it, the export is held against that.
"""

import ast
import importlib.util
import json
import sys
import warnings
from pathlib import Path

import moonfuse

EXPORT = """<ir_version: 10, opset_import: ["" : 20]>
main_graph (float[batch, 4, seq, 32] q, float[batch, 4, seq, 32] k, float[batch, 4, seq, 32] v)
    => (float[batch, 4, seq, 32] y) {
  relu = Relu (q)
  relu_1 = Relu (k)
  transpose = Transpose <perm = [0, 1, 3, 2]> (relu_1)
  matmul = MatMul (relu, transpose)
  y = MatMul (matmul, v)
}"""


def run_cell(source, names):
    """Returns the value of its last line, as a notebook shows it."""
    tree = ast.parse(source)
    last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, "cell", "exec"), names)
    return last and eval(compile(ast.Expression(last.value), "cell", "eval"), names)


def structure(model):
    return [repr(part) for part in model.inputs + model.nodes]


names, pages = {}, []
with warnings.catch_warnings(record=True, action="always") as warned:
    for cell in json.loads(Path(sys.argv[1]).read_text())["cells"]:
        if "pytorch" in cell["metadata"].get("tags", []) and not importlib.util.find_spec("torch"):
            names["exported"] = moonfuse.parse(EXPORT)
        elif cell["cell_type"] == "code":
            shown = run_cell("".join(cell["source"]), names)
            pages += [shown._repr_html_()] if hasattr(shown, "_repr_html_") else []

assert structure(names["model"]) == structure(moonfuse.parse(EXPORT))
assert len(pages) == 7
assert names["suggestions"][0]["kind"] == "intermediate"
assert [warning.category for warning in warned].count(moonfuse.RejectedRewriteWarning) == 1
assert names["report"]["rules"]["reorder"]["applied"] == 1
assert names["verdict"]
assert len(names["timing"].seconds) == 2
assert (names["y"] == 1024 * 32).all()
print(names["timing"])
