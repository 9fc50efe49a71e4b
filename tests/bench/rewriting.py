"""Times `moonfuse rewrite` as a whole process: start-up, idle rules, growth with the graph, and the peers.

Give it folders that hold a model.onnx to time those beside the peers that are installed.
Contenders take turns, and the least time of each counts.
"""

import argparse
import importlib.util
import itertools
import statistics
import subprocess
import tempfile
from pathlib import Path

import onnx
from timing import least_times

HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'
CONSTANTS = """<int64[4] split = {0, 0, 2, 4}, int64[3] join = {0, 0, 8}, int64[1] last = {-1}, float two = {2},
  float scale = {0.5}, float epsilon = {1e-6}, float[8] gain = {1, 2, 3, 4, 5, 6, 7, 8}>"""

# Graphs that grow by one step, in which `@` is the step's number and `<` the one before.
STEPS = {
    "transformer layers": """
        sq@ = Pow(x<, two)  mean@ = ReduceMean(sq@, last)  sum@ = Add(mean@, epsilon)  root@ = Sqrt(sum@)
        unit@ = Div(x<, root@)  n@ = Mul(unit@, gain)  p@ = MatMul(n@, w)  r@ = Reshape(p@, split)
        q@ = Transpose[[perm = [0, 2, 1, 3]]](r@)  k@ = Transpose[[perm = [0, 2, 3, 1]]](r@)  s@ = MatMul(q@, k@)
        t@ = Mul(s@, scale)  m@ = Add(t@, mask)  e@ = Softmax(m@)  a@ = MatMul(e@, q@)
        b@ = Transpose[[perm = [0, 2, 1, 3]]](a@)  c@ = Reshape(b@, join)  g@ = Sigmoid(c@)  h@ = Mul(c@, g@)
        x@ = Add(x<, h@)""",
    "one chain, untouched": "x@ = Tanh(x<)",
    "one chain of views": "x@ = Transpose[[perm = [1, 0, 2]]](x<)",
    "one value, read by all": "d@ = Tanh(x0)  x@ = Add(x<, d@)",
}


def write_graph(step, nodes, path):
    per_step = step.count(" = ") - step.count("perm = ")
    count = nodes // per_step // 2 * 2
    body = "\n".join(step.replace("<", str(i)).replace("@", str(i + 1)) for i in range(count))
    text = path.with_suffix(".onnxtxt")
    text.write_text(
        f"{HEADER}g (float[B, S, 8] x0, float[8, 8] w, float[B, 1, S, S] mask) => (x{count}) {CONSTANTS} {{\n"
        + body.replace("[[", " <").replace("]]]", "]> ")
        + "\n}"
    )
    return text


def write_idle_rules(count, path):
    """Rules over common ops, each unlike the others, that match no transformer."""
    unary = [
        "Abs",
        "Exp",
        "Log",
        "Tanh",
        "Relu",
        "Erf",
        "Floor",
        "Ceil",
        "Sign",
        "Softplus",
        "Sqrt",
        "Sigmoid",
    ]
    shapes = itertools.product(unary[:10], unary, unary[:3], "+*/-")
    path.write_text(
        "".join(
            f"function rule.idle_{i}(x, y) return {a}({b}(x)) {op} {c}(y), x {op} y end\n"
            for i, (a, b, c, op) in enumerate(itertools.islice(shapes, count))
        )
    )


def onnxscript_rewrite(source, result):
    import onnx_ir
    from onnxscript.rewriter import ort_fusions

    model, _ = ort_fusions.optimize_for_ort(onnx_ir.from_proto(onnx.load(source)))
    onnx_ir.save(model, result)


def onnxslim_rewrite(source, result):
    import onnxslim

    onnx.save(onnxslim.slim(onnx.load(source)), result)


def onnxsim_rewrite(source, result):
    import onnxsim

    onnx.save(onnxsim.simplify(onnx.load(source))[0], result)


PEERS = {"onnxscript": onnxscript_rewrite, "onnxslim": onnxslim_rewrite, "onnxsim": onnxsim_rewrite}


def time_peers(names, source, result):
    """Without their imports. A peer that fails on the model has no time."""
    times = {}
    for name in filter(importlib.util.find_spec, names):
        importlib.import_module(name)
        try:
            times |= least_times({name: lambda name=name: PEERS[name](source, result)}, 2)
        except Exception as error:
            print(f"{name} fails: {str(error)[:100]}")
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("cases", nargs="*", type=Path)
    parser.add_argument("--nodes", type=int, default=500_000, help="size of the largest generated graph")
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, default=["onnxscript"], help="the fastest counts"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        out = scratch / "out.onnx"

        def rewrite(model, *flags):
            words = [args.command, "rewrite", model, "-o", out, *flags]
            return lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL)

        def generated(step, nodes):
            path = scratch / f"{nodes}.onnx"
            rewrite(write_graph(step, nodes, path), "--no-builtin")()
            return out.rename(path)

        tiny = generated(STEPS["one chain, untouched"], 2)
        print(f"start-up, all rules loaded: {least_times({'': rewrite(tiny)}, 30)['']:.1f} ms")

        write_idle_rules(1000, idle := scratch / "idle.lua")
        ratios = []
        for case in args.cases:
            model = case / "model.onnx"
            calls = {
                "ours": rewrite(model),
                "idle": rewrite(model, "--rules", idle),
                "unchecked": rewrite(model, "--no-check"),
                "floor": lambda model=model: onnx.save(onnx.load(model), out),
            }
            ms = least_times(calls, 9)
            line = (
                f"{case.name}: {len(onnx.load(model).graph.node)} nodes in {ms['ours']:.1f} ms "
                f"({ms['unchecked']:.1f} unchecked; 1000 idle rules add {ms['idle'] / ms['ours'] - 1:.0%}); "
                f"loading and saving from Python {ms['floor']:.1f} ms"
            )
            if peers := time_peers(args.peers, model, out):
                ratios.append(min(peers.values()) / ms["ours"])
                line += "".join(f"; {name} {taken:.0f} ms" for name, taken in peers.items())
                line += f": {ratios[-1]:.0f}x"
            print(line, flush=True)
        if ratios:
            print(f"{statistics.geometric_mean(ratios):.0f}x the fastest peer (geometric mean)")

        for name, step in STEPS.items() if args.nodes else ():
            ms = least_times(
                {nodes: rewrite(generated(step, nodes)) for nodes in (args.nodes // 10, args.nodes)}, 3
            )
            small, large = ms.values()
            times = ", ".join(f"{nodes} nodes {taken:.0f} ms" for nodes, taken in ms.items())
            print(f"{name}: {times}, {large / small:.1f}x", flush=True)


if __name__ == "__main__":
    main()
