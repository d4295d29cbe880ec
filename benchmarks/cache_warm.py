"""How much sooner two processes warm a cache than one. This is wall time, so it needs two idle cores.

Usage: python benchmarks/cache_warm.py [LIBRARY...]

Each library is recorded once. Every warming starts with an empty cache, and the program must then only hit.
The two default programs have many independent builds. Those of other libraries gain less: they are short, or most of
their time is one build or an import.
"""

import subprocess
import sys
import time
from pathlib import Path

from cache_numba import LIBRARIES, Caches
from harness import PROGRAMS, cold_caches, show

DEFAULT = ("sparse", "numbagg")
TARGET = 1.6


def timed(caches: Caches, *words: str | Path) -> float:
    """The seconds that one jitscope command takes."""
    folder, env = caches
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "jitscope", *words], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return time.perf_counter() - start


def compare(library: str) -> None:
    program = PROGRAMS / "library_call.py", library
    if library == "numbagg":  # whose call there has only three functions
        program = (PROGRAMS / "many_aggregations.py",)
    seconds = {}
    with cold_caches() as recorded:
        recording = recorded[0] / "run.db"
        show(f"{library}: a cold run", [timed(recorded, "run", "-q", "--cache", "-o", recording, *program)], unit=" s")
        for jobs in (1, 2):
            with cold_caches() as empty:
                seconds[jobs] = timed(empty, "cache", "warm", recording, "-j", str(jobs))
                next_run_s = timed(empty, "run", "-q", "--cache", "--require-hits", *program)
            show(f"  cache warm -j {jobs}", [seconds[jobs]], unit=" s")
            show("    the next run, which only hits", [next_run_s], unit=" s")
    speedup = seconds[1] / seconds[2]
    print(f"  -j 2 is {speedup:.2f} times as fast  target >= {TARGET}: {'met' if speedup >= TARGET else 'MISSED'}")


if __name__ == "__main__":
    chosen = sys.argv[1:] or DEFAULT
    if unknown := set(chosen) - set(LIBRARIES):
        sys.exit(f"No benchmark for {', '.join(sorted(unknown))}. Choose from {', '.join(LIBRARIES)}.")
    for name in chosen:
        compare(name)
