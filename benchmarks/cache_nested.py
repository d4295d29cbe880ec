"""The build cache on a model of eight nested objects: a first run, an unchanged one, and one after a stencil's edit.

Each is set against the same run without the cache, in which GT4Py still has its own. Python's part is the process's own
processor time, which leaves out the C++ compiler's.

Usage: python benchmarks/cache_nested.py [ROUNDS]
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from operator import truediv
from pathlib import Path

from cache_dace import CACHED, PLAIN
from harness import PROGRAMS, cold_caches, paired, rounds, show

MODEL = (PROGRAMS / "nested.py").read_text()
EDITED = MODEL.replace("b = 0.75 * a", "b = 0.25 + 0.5 * a")
RUNS = {"first run": MODEL, "unchanged": MODEL, "after the edit": EDITED}
TARGETS = {("after the edit", "Python's part"): 0.5}

bits: dict[str, set[str]] = defaultdict(set)
samples: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))


def launch(source: str, working: Path, env: dict[str, str], launcher: str) -> dict[str, float]:
    (working / "model.py").write_text(source)
    env = env | {"JITSCOPE_CACHE_DIR": str(working / "entries"), "PYTHONWARNINGS": "ignore", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", launcher, "model.py"]
    output = subprocess.run(command, cwd=working, env=env, stdout=subprocess.PIPE, check=True, text=True).stdout
    printed = json.loads(output.splitlines()[-1])
    bits[source].add(printed["bits"])
    return printed["times"]


def series(name: str, folder: Path, env: dict[str, str]) -> float:
    """Do the three runs in a new working folder."""
    working = Path(tempfile.mkdtemp(dir=folder))
    for run, source in RUNS.items():
        times = launch(source, working, env, CACHED if name == "cached" else PLAIN)
        for measure, seconds in times.items():
            samples[run, measure][name].append(seconds)
    return times["build"]


def main(count: int) -> None:
    with cold_caches() as (folder, env):
        launch(MODEL, folder, env, PLAIN)  # makes the precompiled header
        rounds(count, {name: partial(series, name, folder, env) for name in ("plain", "cached")})
    for (run, measure), times in samples.items():
        show(f"{run}, without the cache: {measure}", times["plain"], unit=" s")
        show(f"{run}, with it: {measure}", times["cached"], unit=" s")
        show(f"{run}: {measure}, against that", paired(times, "cached", truediv), TARGETS.get((run, measure)))
    assert len(bits[MODEL]) == len(bits[EDITED]) == 1, "the results differ"
    assert bits[MODEL] != bits[EDITED], "the edit has changed nothing"


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
