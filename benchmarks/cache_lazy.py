"""The profile and the build cache on mirgecom's lazy examples, each up to the end of its first step.

Run it in an environment with mirgecom and its libraries; docs/cache-opencl.md names the versions. A process's time is
its processor time, children included. Build time is the sum of the builds in a recording.

Usage: python benchmarks/cache_lazy.py MIRGECOM/examples/poiseuille.py MIRGECOM/examples/pulse.py [--rounds N]
"""

import argparse
import json
import resource
import subprocess
import sys
from collections import defaultdict
from operator import truediv
from pathlib import Path

from harness import PROGRAMS, cold_caches, paired, profiler, show

import jitscope

TARGETS = {"cold process": 1.05, "warm process": 1 / 3, "warm builds": 1 / 5}


class Contender:
    """Starts an example with caches of its own: the frameworks' alone, or with ours too."""

    def __init__(self, example: Path, flags: list[str], folder: Path, env: dict[str, str]) -> None:
        self.bits: set[str] = set()
        self._start = ["-m", "mpi4py", str(PROGRAMS / "mirgecom_start.py"), str(example.resolve())]
        self._flags = flags
        self._folder = folder
        self._env = env | {"PYTHONWARNINGS": "ignore", "PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}

    def process_s(self) -> float:
        before = children_s()
        self._launch(sys.executable, *self._start, *self._flags)
        return children_s() - before

    def recorded(self, *arguments: str) -> tuple[list, float]:
        """The builds of a profiled start, and their time on the program's own clock."""
        printed = self._launch(*profiler(*self._flags), *self._start, *arguments)
        return jitscope.load(self._folder / "run.db").builds, printed["build_s"]

    def _launch(self, *command: str) -> dict:
        done = subprocess.run(command, cwd=self._folder, env=self._env, capture_output=True, check=True, text=True)
        printed = json.loads(done.stdout.splitlines()[-1])
        self.bits.add(printed["bits"])
        return printed


def children_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(example: Path, rounds: int) -> None:
    samples: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in TARGETS}
    errors, others = [], []
    with cold_caches() as plain_caches, cold_caches() as our_caches:
        plain, cached = Contender(example, [], *plain_caches), Contender(example, ["--cache"], *our_caches)
        samples["cold process"]["plain"].append(plain.process_s())
        samples["cold process"]["cached"].append(cached.process_s())
        for _ in range(rounds):
            samples["warm process"]["plain"].append(plain.process_s())
            samples["warm process"]["cached"].append(cached.process_s())
            builds, clock_s = plain.recorded("--clock")
            total_s = sum(build.total_s for build in builds)
            errors.append(abs(total_s / clock_s - 1))
            others.append(sum(build.stages["other"] for build in builds) / total_s)
            samples["warm builds"]["plain"].append(total_s)
            samples["warm builds"]["cached"].append(sum(build.total_s for build in cached.recorded()[0]))

    show(f"{example.stem}: builds off the program's own clock", errors, 0.05)
    show(f"{example.stem}: share of `other`", others, 0.05)
    for name, times in samples.items():
        show(f"{example.stem}: {name}, without our cache", times["plain"], unit=" s")
        show(f"{example.stem}: {name}, with it", times["cached"], unit=" s")
        show(f"{example.stem}: {name}, against that", paired(times, "cached", truediv), TARGETS[name])
    assert len(plain.bits | cached.bits) == 1, "the results differ"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("examples", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for each in options.examples:
        measure(each, options.rounds)
