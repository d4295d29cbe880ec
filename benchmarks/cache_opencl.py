"""The build cache on 36 kernels in plain PyOpenCL and in plain Loopy, against the frameworks' own caches.

"Builds" run from the first definition to the end of every kernel's first launch, so they hold PoCL's compiles there.

Usage: python benchmarks/cache_opencl.py [ROUNDS [pyopencl|loopy]]
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from operator import truediv
from pathlib import Path

from cache_dace import CACHED, PLAIN
from harness import PROGRAMS, cold_caches, rounds, show

# The run with our cache, the plain run that it is set against, what is measured, and the target.
COMPARISONS = (
    ("warm", "warm", "builds", 0.5),
    ("warm", "warm", "builds, CPU", 0.5),
    ("warm", "warm", "process", None),
    ("warm", "warm", "kernels", None),
    ("cold", "cold", "process", 1.05),
    ("cold", "cold", "process, CPU", 1.05),
    ("only ours warm", "cold", "builds", None),
)


def launch(framework: str, start_up: str, env: dict[str, str]) -> tuple[dict[str, float], str]:
    """The seconds of one run by what they measure, and its checksum."""
    command = [sys.executable, "-c", start_up.replace("sys.argv[1]", "sys.argv.pop(1)")]
    command += [str(PROGRAMS / "opencl_kernels.py"), framework]
    start, start_cpu = time.perf_counter(), sum(os.times()[2:4])
    output = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True, text=True).stdout
    process = {"process": time.perf_counter() - start, "process, CPU": sum(os.times()[2:4]) - start_cpu}
    printed = json.loads(output.splitlines()[-1])
    return printed["seconds"] | process, printed["checksum"]


def measure(framework: str, count: int) -> None:
    samples: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    checksums = set()

    def series(contender: str, start_up: str, runs: tuple[str, ...]) -> float:
        with cold_caches() as (folder, env):
            theirs = Path(folder, "theirs")
            env = env | {"XDG_CACHE_HOME": str(theirs), "JITSCOPE_CACHE_DIR": str(folder / "ours")}
            for run in runs:
                if run == "only ours warm":
                    shutil.rmtree(theirs)
                seconds, checksum = launch(framework, start_up, env)
                checksums.add(checksum)
                for name, value in seconds.items():
                    samples[contender, run, name].append(value)
        return 0.0

    contenders = {
        "plain": lambda: series("plain", PLAIN, ("cold", "warm")),
        "cached": lambda: series("cached", CACHED, ("cold", "warm", "only ours warm")),
    }
    rounds(count, contenders)
    for run, plain_run, name, target in COMPARISONS:
        plain, cached = samples["plain", plain_run, name], samples["cached", run, name]
        show(f"{framework}, plain and {plain_run}: {name}", plain, unit=" s")
        show(f"{framework}, {run}: {name}, against that", list(map(truediv, cached, plain)), target)
    assert len(checksums) == 1, "the results differ"


if __name__ == "__main__":
    for each in sys.argv[2:] or ("pyopencl", "loopy"):
        measure(each, int(sys.argv[1]) if len(sys.argv) > 1 else 5)
