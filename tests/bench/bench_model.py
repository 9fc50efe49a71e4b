"""Time a model in onnxruntime, rewritten or on moonfuse's provider, beside the best that a user gets without
moonfuse.

The rivals are the model as exported and each peer's output, under onnxruntime's full optimization; the rival
"openvino" is that runtime on the export, held to float32. A model that is not correct on the case's feeds does
not count. Takes text encoders and decoders from export_models.py and published_models.py; any other model runs
on its first feed.
"""

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import score
from text_feeds import feeds_for
from timing import least_times

Run = Callable[[dict[str, np.ndarray]], list[np.ndarray]]


def first_feed(folder: Path) -> dict[str, np.ndarray]:
    return dict(np.load(min((folder / "feeds").glob("*.npz"))))


def open_openvino(model: Path, threads: int) -> Run:
    import openvino

    exact = {
        "INFERENCE_PRECISION_HINT": "f32",
        "KV_CACHE_PRECISION": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    }
    request = openvino.compile_model(
        model, "CPU", exact | {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    ).create_infer_request()
    return lambda feed: list(request.infer(feed, share_inputs=True, share_outputs=True).values())


def open_rivals(
    folder: Path, case: dict[str, Any], args: argparse.Namespace, scratch: Path
) -> dict[str, Run]:
    source = folder / "model.onnx"
    rivals: dict[str, Run] = {"exported": partial(score.open_session(source, threads=args.threads).run, None)}
    feed = first_feed(folder)
    for name in args.rivals:
        try:
            if name == "openvino":
                run = open_openvino(source, args.threads)
                score.compare(rivals["exported"](feed)[0], run(feed)[0], case, "first output")
            else:
                with contextlib.redirect_stdout(sys.stderr):
                    score.run_peer(name, source, result := scratch / f"{name}.onnx")
                score.check_runs(folder, case, result, score.Runtime())
                run = partial(score.open_session(result, threads=args.threads).run, None)
            rivals[name] = run
        except Exception as error:
            print(f"{folder.name}: {name} does not count: {' '.join(str(error).split())[:120]}")
    return rivals


def measure(folder: Path, args: argparse.Namespace, scratch: Path) -> dict[str, float]:
    """For each kind of work, how many times faster than the best rival moonfuse's model runs."""
    case, result = json.loads((folder / "case.json").read_text()), folder / "model.onnx"
    runs = open_rivals(folder, case, args, scratch)
    runtime = score.Runtime(plugin=args.plugin, provider=args.provider)
    if args.command:
        score.run_command(args.command, folder / "model.onnx", result := scratch / "moonfuse.onnx")
    score.check_runs(folder, case, result, runtime)
    session = score.open_session(result, runtime, args.threads)
    runs["moonfuse"] = partial(session.run, None)
    feeds = feeds_for(session) or {"run": first_feed(folder)}
    ratios = {}
    for work, feed in feeds.items():
        best = least_times(
            {name: partial(run, feed) for name, run in runs.items()}, 3, 3, threads=args.threads
        )
        times = "  ".join(f"{name} {ms:.2f} ms" for name, ms in best.items())
        ours = best.pop("moonfuse")
        ratios[work] = min(best.values()) / ours
        print(f"{folder.name} {work}: {times}  {ratios[work]:.2f}x", flush=True)
    return ratios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASEDIR")
    parser.add_argument("--command", help="for example 'build/moonfuse rewrite {in} -o {out}'")
    parser.add_argument("--plugin", metavar="LIBRARY")
    parser.add_argument("--provider", metavar="LIBRARY", help="with no --command, it is given the export")
    parser.add_argument(
        "--rivals",
        nargs="*",
        default=["onnxscript-ort", "ort-transformers"],
        help="score.py's tools, or openvino",
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--require", type=float, default=0.0, metavar="RATIO", help="least ratio for any work"
    )
    parser.add_argument(
        "--require-decode", type=float, default=0.0, metavar="RATIO", help="least ratio after the long past"
    )
    parser.add_argument(
        "--require-mean", type=float, default=0.0, metavar="RATIO", help="least geometric mean"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [pair for folder in args.cases for pair in measure(folder, args, Path(scratch)).items()]
    mean = statistics.geometric_mean(ratio for _, ratio in rows)
    print(
        f"{mean:.2f}x the best rival (geometric mean): "
        + ", ".join(f"{work} {ratio:.2f}x" for work, ratio in rows)
    )
    return int(
        mean < args.require_mean
        or any(ratio < max(args.require, args.require_decode * (work == "decode")) for work, ratio in rows)
    )


if __name__ == "__main__":
    sys.exit(main())
