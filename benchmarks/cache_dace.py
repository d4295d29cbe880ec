"""The build cache on an orchestrated program of 12 stencils: a hit against today's second process, and a miss.

Usage: python benchmarks/cache_dace.py [ROUNDS]
"""

import json
import shutil
import subprocess
import sys
import time
from functools import partial
from operator import truediv
from pathlib import Path

from harness import PROGRAMS, cold_caches, paired, rounds, show

CACHED = "import jitscope, runpy, sys; jitscope.enable_cache(); runpy.run_path(sys.argv[1], run_name='__main__')"
PLAIN = CACHED.replace("jitscope.enable_cache(); ", "")

checksums: set[float] = set()


def launch(folder: Path, env: dict[str, str], cached: bool, fresh: bool) -> tuple[float, float]:
    """The seconds of the first call and of the process. `fresh` keeps only DaCe's once-per-machine set-up."""
    folder = folder / ("cached" if cached else "plain")
    if fresh:
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    env = env | {"JITSCOPE_CACHE_DIR": str(folder / "entries"), "PYTHONWARNINGS": "ignore", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", CACHED if cached else PLAIN, str(PROGRAMS / "orchestrated.py")]
    start = time.perf_counter()
    output = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True, text=True).stdout
    printed = json.loads(output.splitlines()[-1])
    checksums.add(printed["checksum"])
    return printed["first_call_s"], time.perf_counter() - start


def compare(folder: Path, env: dict[str, str], count: int, fresh: bool) -> list[dict[str, list[float]]]:
    """Samples of the first call, and of the whole process."""
    processes: dict[str, list[float]] = {"plain": [], "cached": []}

    def first_call(name: str) -> float:
        call, process = launch(folder, env, name == "cached", fresh)
        processes[name].append(process)
        return call

    return [rounds(count, {name: partial(first_call, name) for name in processes}), processes]


def main(count: int) -> None:
    with cold_caches() as (folder, env):
        launch(folder, env, cached=False, fresh=True)  # makes the precompiled header
        for title, fresh, target in (("miss", True, 1.05), ("hit", False, 1 / 20)):
            for what, samples in zip(("first call", "process"), compare(folder, env, count, fresh), strict=True):
                show(f"{'first' if fresh else 'second'} run without the cache: {what}", samples["plain"], unit=" s")
                show(f"{title}: {what}", samples["cached"], unit=" s")
                ratios = paired(samples, "cached", truediv)
                show(f"{title}: {what}, against that", ratios, target if what == "first call" else None)
    assert len(checksums) == 1, "the results differ"


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
