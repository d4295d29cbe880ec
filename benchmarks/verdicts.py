"""How often equal kernels are called different, and a 5% slowdown is found, beside pytest-benchmark and pyperf.

Usage: verdicts.py [TRIALS [PEER_TRIALS]]. The slow kernel does 5% more steps of the same loop. The peers compare two
runs, as they do in use: pyperf by its t-test, and pytest-benchmark by a threshold on the median, half-way at 2.5%.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import show

import jitscope

STEPS, MORE_STEPS = 4000, 4200
KERNEL = """
def kernel(state, steps):
    value = state[0]
    for _ in range(steps):
        value = value * 0.5 + 1.0
    state[0] = value
"""
TEST = KERNEL + "def test(benchmark): benchmark(kernel, [0.0], {steps})"


def ours(steps: int) -> str:
    """Each side has a function and arguments of its own."""
    cases = []
    for count in (STEPS, steps):
        exec(KERNEL, names := dict[str, Any]())
        cases.append(jitscope.Case(names["kernel"], ([0.0], count)))
    return jitscope.compare(*cases).verdict


def python(folder: str, *words: str) -> str:
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        [sys.executable, *words], cwd=folder, env=env, capture_output=True, text=True, check=True
    ).stdout


def pytest_benchmark(steps: int) -> str:
    medians = []
    for count in (STEPS, steps):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_it.py").write_text(TEST.format(steps=count))
            python(folder, "-m", "pytest", "-p", "pytest_benchmark.plugin", "--benchmark-json=out.json")
            medians.append(json.loads(Path(folder, "out.json").read_text())["benchmarks"][0]["stats"]["median"])
    ratio = medians[1] / medians[0]
    return "slower" if ratio > 1.025 else "faster" if ratio < 1 / 1.025 else "same"


def pyperf(steps: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for name, count in (("old.json", STEPS), ("new.json", steps)):
            python(folder, "-m", "pyperf", "timeit", "--fast", "-o", name, "-s", KERNEL, f"kernel([0.0], {count})")
        text = python(folder, "-m", "pyperf", "compare_to", "old.json", "new.json")
    return next((word for word in ("slower", "faster") if word in text), "same")


def report(name: str, judge: Callable[[int], str], trials: int, targets: bool) -> None:
    equal, slow = (Counter(judge(steps) for _ in range(trials)) for steps in (STEPS, MORE_STEPS))
    alarms, missed = (equal["slower"] + equal["faster"]) / trials, 1 - slow["slower"] / trials
    show(f"{name}: false alarms in {trials} trials", [alarms], 0.05 if targets else None)
    show(f"{name}: 5% slowdowns missed in {trials} trials", [missed], 0.10 if targets else None)


if __name__ == "__main__":
    our_trials, peer_trials = [*map(int, sys.argv[1:]), *(100, 10)[len(sys.argv) - 1 :]]
    report("jitscope.compare", ours, our_trials, targets=True)
    if peer_trials:
        report("pytest-benchmark", pytest_benchmark, peer_trials, targets=False)
        report("pyperf --fast", pyperf, peer_trials, targets=False)
