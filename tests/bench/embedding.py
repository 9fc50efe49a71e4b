"""Times what a Python host pays: a tiny attention call, and whole rewrites, rule loading included."""

import argparse
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import moonfuse


def best_seconds(call, number):
    return min(timeit.repeat(call, number=number, repeat=7)) / number


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    models = parser.parse_args().models

    tiny = np.ones((1, 1, 1, 8), np.float32)
    print(f"sdpa on one key: {1e6 * best_seconds(partial(moonfuse.sdpa, tiny, tiny, tiny), 5000):.1f} us")
    for model in models:
        times = {
            "no rules": partial(moonfuse.rewrite, model, builtin=False),
            "unchecked": partial(moonfuse.rewrite, model, check=False),
            "checked": partial(moonfuse.rewrite, model),
        }
        print(
            f"{model}:",
            ", ".join(f"{name} {1e3 * best_seconds(call, 1):.1f} ms" for name, call in times.items()),
        )


if __name__ == "__main__":
    main()
