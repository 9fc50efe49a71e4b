"""The method that all these benchmarks share: contenders take turns, and the least time of each counts."""

import math
import time
from collections.abc import Callable, Mapping


def least_times(
    calls: Mapping[str, Callable[[], object]],
    rounds: int,
    seconds: float = 0,
    *,
    threads: int = 1,
    repeats: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Milliseconds by name, after at least that many rounds and seconds. A turn makes `repeats` calls in a row."""
    best, end = dict.fromkeys(calls, math.inf), time.monotonic() + seconds
    while rounds > 0 or time.monotonic() < end:
        rounds -= 1
        for name, call in calls.items():
            if threads > 1:
                time.sleep(0.01)  # lets the last contender's threads stop spinning
            for _ in range(repeats):
                start = clock()
                call()
                best[name] = min(best[name], 1e3 * (clock() - start))
    return best
