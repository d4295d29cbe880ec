"""The build cache on four `gt:cpu_ifirst` stencils: a first run with it, and one from another working folder.

Both are set against a first run without the cache. The first run's target is for two cores or more.

Usage: python benchmarks/cache_gt4py.py [ROUNDS]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from operator import truediv
from pathlib import Path

from cache_dace import CACHED, PLAIN
from harness import PROGRAMS, cold_caches, paired, rounds, show

TARGETS = {"cold": 1 / 1.6, "another folder": 1 / 10}
MEASURES = ("until the results", "process")

checksums: set[float] = set()
samples: dict[str, dict[str, list[float]]] = {measure: defaultdict(list) for measure in MEASURES}


def launch(name: str, folder: Path, env: dict[str, str]) -> float:
    """Run in a new working folder. Note the seconds from the first definition to the last result, and in all."""
    command = [sys.executable, "-c", PLAIN if name == "plain" else CACHED, str(PROGRAMS / "stencils.py")]
    working = tempfile.mkdtemp(dir=folder)
    start = time.perf_counter()
    output = subprocess.run(command, cwd=working, env=env, stdout=subprocess.PIPE, check=True, text=True).stdout
    process_s = time.perf_counter() - start
    printed = json.loads(output.splitlines()[-1])
    checksums.add(printed["checksum"])
    for measure, seconds in zip(MEASURES, (printed["ready_s"], process_s), strict=True):
        samples[measure][name].append(seconds)
    return process_s


def main(count: int) -> None:
    with cold_caches() as (folder, env):
        entries = folder / "entries"
        env = env | {"JITSCOPE_CACHE_DIR": str(entries), "OMP_NUM_THREADS": "1"}

        def cached() -> float:
            shutil.rmtree(entries, ignore_errors=True)
            return launch("cold", folder, env) + launch("another folder", folder, env)

        rounds(count, {"plain": lambda: launch("plain", folder, env), "cached": cached})

    for measure, times in samples.items():
        show(f"without the cache: {measure}", times["plain"], unit=" s")
        for name, target in TARGETS.items():
            show(f"{name}: {measure}", times[name], unit=" s")
            show(f"{name}: {measure}, against that", paired(times, name, truediv), target)
    assert len(checksums) == 1, "the results differ"


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
