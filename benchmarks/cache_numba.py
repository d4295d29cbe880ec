"""What the cache does for libraries that are installed side by side, and after an edit. All times are CPU time.

Usage: python benchmarks/cache_numba.py [LIBRARY... | edit]

A plain process and a cached one always run at the same time, so that the machine's drift hits both alike.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from harness import PROGRAMS, cold_caches, profiler, run, show

import jitscope

# Those whose first call compiles, because they have no cache of their own and compile nothing as they are imported.
COMPILE_WHEN_CALLED = ("awkward", "clifford", "numbagg", "pandas", "pyod", "sparse", "stumpy", "tslearn")
OTHERS = ("antropy", "dcor", "fast_hdbscan", "librosa", "pynndescent", "pytensor", "quantecon", "umap")
LIBRARIES = tuple(sorted(COMPILE_WHEN_CALLED + OTHERS))
MOST_ROUNDS = 9
SECONDS_OF_ROUNDS = 20  # for each library, after which no further one starts

Caches = tuple[Path, dict[str, str]]


class Result(NamedTuple):
    """What one library came to."""

    second_run: float  # cached over plain
    saved_s: float  # the first plain process less a later cached one: the time of the builds that hit
    refused_s: float


def process(caches: Caches, program: str, *arguments: str) -> dict[str, Any]:
    """What the program prints, and the time of its whole process."""
    folder, env = caches
    command = [sys.executable, str(PROGRAMS / program), *arguments]
    child = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE)
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, f"{command} failed"
    return json.loads(output) | {"process_s": usage.ru_utime + usage.ru_stime}


def pair(library: str, plain: Caches, cached: Caches) -> tuple[dict[str, Any], dict[str, Any]]:
    with ThreadPoolExecutor(2) as pool:
        without = pool.submit(process, plain, "library_call.py", library)
        with_cache = pool.submit(process, cached, "library_call.py", library, "--cache")
    assert without.result()["checksum"] == with_cache.result()["checksum"], f"the results of {library} differ"
    return without.result(), with_cache.result()


def refused_s(library: str, cached: Caches) -> float:
    """The time of the builds that are refused in a first run. That takes another such run, if there are any."""
    folder, env = cached
    command = [*profiler("--cache"), str(PROGRAMS / "library_call.py"), library]
    subprocess.run(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, check=True)
    if not any(map(is_refused, jitscope.load(folder / "run.db").builds)):
        return 0.0
    _, first_run = run("library_call.py", library, flags=["--cache"])
    return sum(build.total_s for build in first_run.builds if is_refused(build))


def is_refused(build: Any) -> bool:
    return build.cache == "refused" or "left to Numba's own cache" in (build.cause or "")


def compare(library: str) -> Result:
    with cold_caches() as plain, cold_caches() as cached:
        first = pair(library, plain, cached)
        later = [pair(library, plain, cached)]
        while len(later) < MOST_ROUNDS and sum(without["process_s"] for without, _ in later) < SECONDS_OF_ROUNDS:
            later.append(pair(library, plain, cached))
        refused = refused_s(library, cached)

    def ratios(pairs: list[Any], *parts: str) -> list[float]:
        return [sum(ours[each] for each in parts) / sum(theirs[each] for each in parts) for theirs, ours in pairs]

    without_s, with_s = (median(each[side]["process_s"] for each in later) for side in (0, 1))
    print(f"{library}: first run {first[0]['process_s']:.1f} s; later {without_s:.2f} s, and {with_s:.2f} s cached")
    show("  first run, cached / plain", ratios([first], "process_s"), 1.05)
    second_run = show("  second run, cached / plain", ratios(later, "process_s"), 1.1)
    if library in COMPILE_WHEN_CALLED:
        show("  first call, cached / plain", ratios(later, "call_s"), 1 / 20)
    if refused:
        show("  refused", [refused], unit=" s")
    return Result(second_run, max(first[0]["process_s"] - with_s, 0), refused)


def edit() -> None:
    """The first call of a function in NumPy's style, once a constant is edited, and that of a new one like it."""
    with cold_caches() as plain, cold_caches() as cached:
        process(cached, "numpy_style.py", "summary", "1", "--cache")
        for label, function, constant in (("an edited constant", "summary", "2"), ("a new function", "features", "1")):
            with ThreadPoolExecutor(2) as pool:
                cold = pool.submit(process, plain, "numpy_style.py", function, constant).result
                warm = pool.submit(process, cached, "numpy_style.py", function, constant, "--cache").result
            assert cold()["checksum"] == warm()["checksum"], "the results differ"
            print(f"{label}: {cold()['call_s']:.1f} s cold, and {warm()['call_s']:.2f} s cached")
            show("  first call, cached / cold", [warm()["call_s"] / cold()["call_s"]], 1 / 5)


if __name__ == "__main__":
    chosen = sys.argv[1:] or [*LIBRARIES, "edit"]
    if unknown := set(chosen) - {*LIBRARIES, "edit"}:
        sys.exit(f"No benchmark for {', '.join(sorted(unknown))}. Choose from edit, {', '.join(LIBRARIES)}.")
    results = [compare(name) for name in chosen if name != "edit"]
    if results:
        show("Second runs, geometric mean", [geometric_mean(each.second_run for each in results)], 0.5)
        refused = sum(each.refused_s for each in results)
        show("Share of build time refused", [refused / (refused + sum(each.saved_s for each in results))], 0.02)
    if "edit" in chosen:
        edit()
