"""Times moonfuse's executor on a fused model beside onnxruntime, fully optimizing, on the model as exported.

Takes text encoders and decoders with the usual input names. Each time is the least of many runs of a loaded
model; "once" is a whole `moonfuse run` command, beside making a session, running it and saving the outputs.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime as ort
from text_feeds import feeds_for
from timing import least_times


def open_session(model, threads):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(model, options)


def measure(args, model, fused, feed, scratch):
    """The milliseconds of moonfuse and of onnxruntime, when loaded and when started for one run."""

    def command(*words):
        words = [args.moonfuse, *words, fused, "--feed", scratch / "x.npz", "--threads", str(args.threads)]
        return subprocess.run(words, check=True, capture_output=True).stdout

    def session_once():
        np.savez(
            scratch / "y.npz", *open_session(model, args.threads).run(None, dict(np.load(scratch / "x.npz")))
        )

    np.savez(scratch / "x.npz", **feed)
    session = open_session(model, args.threads)
    rounds = [
        [
            1e3 * json.loads(command("bench", "--json", "--seconds", "0.5"))["models"][0]["seconds"],
            *least_times({"loaded": lambda: session.run(None, feed)}, 2, 0.5).values(),
            *least_times(
                {"ours": lambda: command("run", "-o", scratch / "y.npz"), "theirs": session_once}, 2
            ).values(),
        ]
        for _ in range(args.rounds)
    ]
    return np.min(rounds, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--moonfuse", default="build/moonfuse")
    parser.add_argument("--target", default="moonfuse")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for model in args.models:
            fused = scratch / "fused.onnx"
            rewrite = [args.moonfuse, "rewrite", model, "-o", fused, "--target", args.target]
            subprocess.run(rewrite, check=True, capture_output=True)
            session = open_session(model, args.threads)
            for work, feed in feeds_for(session).items():
                try:
                    session.run(None, feed)
                except (
                    ort.capi.onnxruntime_pybind11_state.Fail,
                    ort.capi.onnxruntime_pybind11_state.InvalidArgument,
                ):
                    print(f"{model.parent.name} {work}: too long for this model")
                    continue
                ours, theirs, ours_once, theirs_once = measure(args, model, fused, feed, scratch)
                print(
                    f"{model.parent.name} {work}: {ours:.1f} ms, onnxruntime {theirs:.1f} ms, {theirs / ours:.2f}x; "
                    f"once {ours_once:.0f} ms, onnxruntime {theirs_once:.0f} ms, {theirs_once / ours_once:.2f}x",
                    flush=True,
                )


if __name__ == "__main__":
    main()
