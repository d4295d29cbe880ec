"""How well the rest is split, and what sampling it costs, with py-spy beside it.

Usage: python benchmarks/rest.py [shares] [cost] [named] [MIRGECOM/examples/sod.py ...]

`named` runs those of LIBRARIES that are installed, or else the given examples, in an environment that has mirgecom.
"""

import json
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from harness import PROGRAMS, cold_caches, cost_over_plain, profiler, run, show

import jitscope

LIBRARIES = ("sparse", "stumpy", "pandas", "quantecon", "tslearn")
PY_SPY = ["py-spy", "record", "--format", "raw", "--idle", "--function", "--output", "stacks.txt", "--"]


def under_py_spy(program: str) -> tuple[object, str]:
    """What the program prints as JSON, and its stacks at py-spy's default rate."""
    with cold_caches() as (folder, env):
        command = [*PY_SPY, sys.executable, str(PROGRAMS / program)]
        output = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout
        (printed,) = [line for line in output.splitlines() if line and not line.startswith("py-spy>")]
        return json.loads(printed), (folder / "stacks.txt").read_text()


def shares() -> None:
    took, recording = run("known_shares.py", flags=[])
    found: Counter[str] = Counter()
    for row in recording.rest:
        found[row.name] += row.total_s
    show_errors("jitscope", took, found, target=0.1)

    took, stacks = under_py_spy("known_shares.py")
    found.clear()
    for line in stacks.splitlines():
        stack, _, samples = line.rpartition(" ")
        for name in took:
            if f";{name} (" in stack:
                found[name] += int(samples)
    show_errors("py-spy", took, found)


def show_errors(tool: str, took: dict[str, float], found: Counter[str], target: float | None = None) -> None:
    """Each function's share of the five, against its share by the program's own clock."""
    for name, own_s in took.items():
        true_share = own_s / sum(took.values())
        share = found[name] / sum(found[each] for each in took)
        show(
            f"{tool}: relative error for `{name}`, {true_share:.0%} of the time", [abs(share / true_share - 1)], target
        )


def cost() -> None:
    for work in ("python", "deep", "launches"):
        show(f"{work}: jitscope run / plain", cost_over_plain(profiler(), "host_work.py", work), 1.02)
        show(f"{work}: py-spy / plain", cost_over_plain([*PY_SPY, sys.executable], "host_work.py", work, pairs=5))


def named(examples: list[str]) -> None:
    for example in examples:
        with cold_caches() as (folder, env):
            command = [*profiler(), "-m", "mpi4py", example]
            subprocess.run(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, check=True)
            show_unnamed(Path(example).name, jitscope.load(folder / "run.db"))
    for library in LIBRARIES:
        if not examples and find_spec(library):
            show_unnamed(library, run("library_call.py", library, flags=[])[1])


def show_unnamed(program: str, recording) -> None:
    other = {row.name: row.total_s / recording.rest_s for row in recording.rest if row.kind == "other"}
    unnamed = other.pop("unexplained", 0) + other.pop("not sampled", 0)
    show(f"{program}: without a name, of a rest of {recording.rest_s:.1f} s", [unnamed], 0.1)
    for name, share in other.items():
        show(f"  {name}", [share])


if __name__ == "__main__":
    examples = [str(Path(word).resolve()) for word in sys.argv[1:] if word.endswith(".py")]
    wanted = {"shares", "cost", "named"}.intersection(sys.argv[1:]) or {"shares", "cost", "named"}
    if "shares" in wanted:
        shares()
    if "cost" in wanted:
        cost()
    if "named" in wanted:
        named(examples)
