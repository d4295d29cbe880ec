"""`run --lines`: whether it finds known shares of a kernel's time, and what it costs, beside py-spy and Profila.

The cost is by the program's own clock, outside builds.
"""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness import PROGRAMS, cold_caches, cost_over_plain, profiler, run, show

PROGRAM = PROGRAMS / "kernel_parts.py"
SOURCE = PROGRAM.read_text().splitlines()
SHARES_S = "10"
FUNCTIONS = {"numba_kernel.inlined": 0, "numba_kernel.recursive": 1, "dace_kernel.nested": 1}  # each does one part

Shares = dict[int | None, float]  # of each part, and of no part


def part_of(text: str) -> int | None:
    mark = re.search(r"# part (\d)$", text)
    return int(mark[1]) if mark else None


def shares_of(amounts: Counter[int | None]) -> Shares:
    return {part: amount / amounts.total() for part, amount in amounts.items()}


def worst_error(found: Shares, parts_s: list[float], parts: list[int]) -> float:
    """The largest error among some parts, relative to the part's true share."""
    return max(abs(found.get(part, 0) * sum(parts_s) / parts_s[part] - 1) for part in parts)


def print_shares(label: str, shares: Shares, parts_s: list[float]) -> None:
    print(f"  {label:<20}" + "".join(f"{shares.get(part, 0):8.1%}" for part in range(len(parts_s))))


def show_by_line(kind: str, tool: str, found: Shares, parts_s: list[float], target: float | None = None) -> None:
    parts = list(range(len(parts_s)))
    show(f"{kind}: {tool}, worst share by line", [worst_error(found, parts_s, parts)], target)
    print_shares("own clock", {part: parts_s[part] / sum(parts_s) for part in parts}, parts_s)
    print_shares(tool, found, parts_s)


def run_peer(command: list[str], kind: str, seconds: str, folder: Path, env: dict[str, str]) -> tuple[Any, str]:
    """What the program printed, and all the output."""
    done = subprocess.run([*command, str(PROGRAM), kind, seconds], cwd=folder, env=env, capture_output=True, text=True)
    printed = re.search(r'\{"parts_s".*\}', done.stdout)
    if not printed:
        raise RuntimeError(f"{command[0]} did not run the program: {done.stderr[-500:]}")
    return json.loads(printed[0]), done.stdout


def py_spy(kind: str, seconds: str) -> tuple[Any, Shares]:
    """Its shares are of the samples within the timed calls."""
    with cold_caches() as (folder, env):
        command = ["py-spy", "record", "--native", "--format", "raw", "-o", "stacks", "--", sys.executable]
        printed, _ = run_peer(command, kind, seconds, folder, env)
        stacks = (folder / "stacks").read_text().splitlines()
    samples: Counter[int | None] = Counter()
    for stack in stacks:
        texts = [SOURCE[int(line) - 1] for line in re.findall(rf"{PROGRAM.name}:([1-9]\d*)", stack)]
        if any("kernel(part, *arrays)" in text for text in texts):
            samples[part_of(texts[-1])] += int(stack.rpartition(" ")[2])
    return printed, shares_of(samples)


def profila(kind: str, seconds: str) -> tuple[Any, Shares]:
    """Its shares are of the samples that it places. It charges a NumPy function to Numba's source of that."""
    with cold_caches() as (folder, env):
        gdb = folder / ".profila-gdb/bin/gdb"  # where it looks, in the home folder
        gdb.parent.mkdir(parents=True)
        gdb.symlink_to(str(shutil.which("gdb")))
        command = [sys.executable, "-m", "profila", "annotate", "--"]
        printed, output = run_peer(command, kind, seconds, folder, env | {"HOME": str(folder)})
    percents: Counter[int | None] = Counter()
    for percent, text in re.findall(r"^ *([\d.]+)% \|(.*)", output, re.MULTILINE):
        percents[part_of(text.rstrip())] += float(percent)  # type: ignore[assignment]
    return printed, shares_of(percents)


def installed_peers() -> dict[str, Callable[[str, str], tuple[Any, Shares]]]:
    peers = {}
    if shutil.which("py-spy"):
        peers["py-spy --native"] = py_spy
    else:
        print("py-spy is not installed, so it is left out.")
    if find_spec("profila") and shutil.which("gdb"):
        peers["Profila"] = profila
    else:
        print("Profila or gdb is not installed, so Profila is left out.")
    return peers


def show_shares(kind: str) -> None:
    printed, recording = run(PROGRAM.name, kind, SHARES_S, flags=["--lines"])
    parts_s = printed["parts_s"]
    by_line: Counter[int | None] = Counter()
    by_function: Counter[int | None] = Counter()
    for row in recording.lines:
        by_line[part_of(SOURCE[row.line - 1]) if row.file == str(PROGRAM) else None] += row.total_s
        by_function[FUNCTIONS.get(row.function)] += row.total_s
    show_by_line(kind, "--lines", shares_of(by_line), parts_s, 0.1)
    if parts := [part for name, part in FUNCTIONS.items() if name.startswith(kind)]:
        show(f"{kind}: --lines, worst share by function", [worst_error(shares_of(by_function), parts_s, parts)], 0.1)


def show_cost(kind: str) -> None:
    show(f"{kind}: --lines / plain", cost_over_plain(profiler("--lines"), PROGRAM.name, kind, "turns"), 1.05)


def show_peers() -> None:
    plain = run(PROGRAM.name, "numba", SHARES_S)[0]["round_s"]
    for name, peer in installed_peers().items():
        printed, shares = peer("numba", SHARES_S)
        show_by_line("numba", name, shares, printed["parts_s"])
        show(f"numba: {name} / plain", [printed["round_s"] / plain])


if __name__ == "__main__":
    print("A share's error is relative to the share on the program's own clock.")
    for each in ("numba", "parallel", "dace"):
        show_shares(each)
    for each in ("numba", "parallel", "short"):
        show_cost(each)
    show_peers()
