"""Times rewritten models in onnxruntime beside the best that a user gets without moonfuse.

The rivals are the model as exported and the output of two peers, all under onnxruntime's own full optimization.
One that is not correct on the case's feeds does not count. Takes text encoders and decoders from export_models.py.
Contenders take turns, and the least time of each counts; one thread is timed by its own CPU clock.
"""

import argparse
import contextlib
import json
import shlex
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime as ort

sys.path.insert(0, str(Path(__file__).parent.parent / "conformance"))
import score

# Batch, new tokens, past tokens, and how often to run.
ENCODER_WORK = {"batch": (8, 128, 0, 7), "long": (1, 512, 0, 7)}
DECODER_WORK = {"prefill": (1, 1024, 0, 7), "decode": (1, 1, 2048, 60)}
PEERS = ["onnxscript-ort", "ort-transformers"]
TARGETS = ["ort", "cpu", "moonfuse"]


def make_feed(session, batch, length, past):
    rng = np.random.default_rng(0)
    lengths = np.linspace(past + length, (past + length) // 2, batch)[:, None]
    feed = {
        "input_ids": rng.integers(3, 40, (batch, length)),
        "attention_mask": (np.arange(past + length) < lengths).astype(np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
    }
    for port in session.get_inputs():
        if port.name not in feed:
            cache = rng.standard_normal((batch, port.shape[1], past, port.shape[3]))
            feed[port.name] = cache.astype(np.float16 if "float16" in port.type else np.float32)
    return {port.name: feed[port.name] for port in session.get_inputs()}


def open_session(model, threads, plugin):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.register_custom_ops_library(plugin)
    return ort.InferenceSession(model, options)


def contenders(folder, command, plugin, scratch):
    """The path of each correct version of a case's model, by who made it."""
    case, source = json.loads((folder / "case.json").read_text()), folder / "model.onnx"
    models = {"exported": source}
    for tool in PEERS + TARGETS:
        result = scratch / f"{tool}.onnx"
        try:
            if tool in TARGETS:
                score.run_command(
                    f"{shlex.quote(command)} rewrite {{in}} -o {{out}} --target {tool}", source, result
                )
            else:
                with contextlib.redirect_stdout(sys.stderr):
                    score.run_peer(tool, source, result)
            score.check_runs(folder, case, result, score.Runtime(plugin=plugin))
            models[tool] = result
        except Exception as error:
            if tool in TARGETS:
                raise
            print(f"{folder.name}: {tool} does not count: {' '.join(str(error).split())[-100:]}")
    return models


def measure(name, models, threads, plugin):
    sessions = {tool: open_session(model, threads, plugin) for tool, model in models.items()}
    clock = time.thread_time if threads == 1 else time.perf_counter
    is_decoder = any(port.name.startswith("past") for port in sessions["exported"].get_inputs())
    for work, (*sizes, rounds) in (DECODER_WORK if is_decoder else ENCODER_WORK).items():
        feed, best = make_feed(sessions["exported"], *sizes), dict.fromkeys(sessions, np.inf)
        for _ in range(rounds):
            for tool, session in sessions.items():
                start = clock()
                session.run(None, feed)
                best[tool] = min(best[tool], clock() - start)
        rival = min(best.keys() - TARGETS, key=best.get)
        ratios = ", ".join(f"{target} {best[rival] / best[target]:.2f}x" for target in TARGETS)
        print(f"{name} {work}, threads {threads}: {rival} {1e3 * best[rival]:.1f} ms; {ratios}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the moonfuse command")
    parser.add_argument("plugin", help="libmoonfuse_ort.so")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    args = parser.parse_args()
    print("onnxruntime", ort.__version__)
    for folder in args.cases:
        with tempfile.TemporaryDirectory() as scratch:
            models = contenders(folder, args.command, args.plugin, Path(scratch))
            for threads in args.threads:
                measure(folder.name, models, threads, args.plugin)


if __name__ == "__main__":
    main()
