"""A library's second process with the cache, against its second process today; and a miss against a plain build.

Usage: python benchmarks/cache_numba.py [LIBRARY...]
"""

import json
import os
import subprocess
import sys
import time
from statistics import median
from typing import Any

from harness import PROGRAMS, cold_caches, show

LIBRARIES = ("stumpy", "pynndescent", "umap", "sparse", "fast_hdbscan", "numbagg")
WARM_RUNS = 3


def processes(*arguments: str) -> list[dict[str, Any]]:
    """A first process with every cache empty, and those after it."""
    results = []
    with cold_caches() as (folder, env):
        for _ in range(1 + WARM_RUNS):
            start, cpu = time.perf_counter(), sum(os.times()[2:4])
            command = [sys.executable, str(PROGRAMS / "library_call.py"), *arguments]
            output = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True).stdout
            times = {"process_s": time.perf_counter() - start, "process_cpu_s": sum(os.times()[2:4]) - cpu}
            results.append(json.loads(output) | times)
            if len(results) > 1 and times["process_s"] > 20:  # long enough to be steady
                break
    return results


def compare(library: str) -> None:
    (plain, *today), (miss, *hits) = processes(library), processes(library, "--cache")
    assert len({each["checksum"] for each in (plain, *today, miss, *hits)}) == 1, "the results differ"
    print(f"{library}, second process: today and cached")
    medians = {}
    for part in ("import", "call", "process", "import_cpu", "call_cpu", "process_cpu"):
        before, after = medians[part] = [median(each[f"{part}_s"] for each in runs) for runs in (today, hits)]
        print(f"  {part:<12}{before:8.2f} s {after:8.2f} s {before / after:8.1f} times", flush=True)
    show("  first call, cached / today", [medians["call"][1] / medians["call"][0]], 1 / 20)
    show("  first process, cached / plain, in CPU time", [miss["process_cpu_s"] / plain["process_cpu_s"]], 1.05)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(LIBRARIES):
        sys.exit(f"No benchmark for {', '.join(sorted(unknown))}. Choose from {', '.join(LIBRARIES)}.")
    for name in sys.argv[1:] or LIBRARIES:
        compare(name)
