"""The time to a model's first result, and the memory that it takes, with the provider and without.

Usage: first_token.py LIBRARY CASE...   A case is a folder with model.onnx and feeds/*.npz.
Each figure is the least of several fresh processes.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

NAME = "MoonfuseExecutionProvider"


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(library: str, case: Path, provider: str, threads: int) -> dict[str, float]:
    feed = dict(np.load(min((case / "feeds").glob("*.npz"))))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    start, processor_start = time.perf_counter(), time.process_time()
    if provider == NAME:
        onnxruntime.register_execution_provider_library(NAME, library)
    session = onnxruntime.InferenceSession(case / "model.onnx", options, providers=[provider])
    loaded = time.process_time()
    session.run(None, feed)
    return {
        "first result, s": time.perf_counter() - start,
        "processor to load, s": loaded - processor_start,
        "to run, s": time.process_time() - loaded,
        "peak MB": megabytes("VmHWM"),
        "then MB": megabytes("VmRSS"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--once", metavar="PROVIDER", help="measure the first case in this process")
    given = parser.parse_args()
    if given.once:
        print(json.dumps(measure(str(given.library.resolve()), given.cases[0], given.once, given.threads)))
        return
    for case in given.cases:
        for provider in ["CPUExecutionProvider", NAME]:
            command = [
                sys.executable,
                __file__,
                given.library,
                case,
                f"--threads={given.threads}",
                "--once",
                provider,
            ]
            rounds = [json.loads(subprocess.check_output(command)) for _ in range(given.rounds)]
            least = "  ".join(f"{key} {min(r[key] for r in rounds):.4g}" for key in rounds[0])
            print(f"{case.name:16} {provider.removesuffix('ExecutionProvider'):9} {least}", flush=True)


if __name__ == "__main__":
    main()
