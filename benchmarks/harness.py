"""Runs a program with and without jitscope, and prints how the two compare."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import truediv
from pathlib import Path
from typing import Any

import jitscope

PROGRAMS = Path(__file__).with_name("programs")


@contextmanager
def cold_caches() -> Iterator[tuple[Path, dict[str, str]]]:
    """An empty working folder, and an environment that keeps every framework's cache inside it."""
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(
            ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "DACE_BUILD_CACHE_DIR", "TRITON_CACHE_DIR"), folder
        )
        others = {"PYOPENCL_CTX": "portable", "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        yield Path(folder), os.environ | caches | others | {"PYTHONDONTWRITEBYTECODE": "", "JITSCOPE_CACHE": ""}


def profiler(*flags: str) -> list[str]:
    """The start of a command that records a program to run.db."""
    return [sys.executable, "-m", "jitscope", "run", "-q", "-o", "run.db", *flags]


def run(program: str, *arguments: str, flags: Sequence[str] | None = None) -> tuple[Any, Any]:
    """What the program prints as JSON, and its recording. `flags` are those of `jitscope run`; None runs it plain."""
    launcher = [sys.executable] if flags is None else profiler(*flags)
    with cold_caches() as (folder, env):
        command = [*launcher, str(PROGRAMS / program), *arguments]
        output = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True, text=True).stdout
        recording = None if flags is None else jitscope.load(folder / "run.db")
        if recording:
            recording.file_bytes = (folder / "run.db").stat().st_size
        return json.loads(output.splitlines()[-1]), recording


def rounds(count: int, contenders: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Each round measures every contender once, in random order, so that drift hits them all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(count):
        for name in random.sample(list(contenders), len(contenders)):
            samples[name].append(contenders[name]())
    return samples


def paired(samples: Mapping[str, list[float]], name: str, combine: Callable[[float, float], float]) -> list[float]:
    return list(map(combine, samples[name], samples["plain"]))


@contextmanager
def taking_turns(command: Sequence[str]) -> Iterator[Callable[[], float]]:
    """Start a program that uses programs/turns.py. Gives the function that has it take a turn, and returns the time."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with cold_caches() as (folder, env), subprocess.Popen(command, cwd=folder, env=env, **pipes) as process:

        def take_turn() -> float:
            print(file=process.stdin)
            for line in process.stdout:  # a profiler may print too
                if line.startswith("turn "):
                    return float(line.removeprefix("turn "))
            raise RuntimeError(f"{command} ended before its turn")

        take_turn()  # the first one waits for the start, and warms up
        yield take_turn
        process.communicate()


def cost_over_plain(launcher: Sequence[str], program: str, *arguments: str, pairs: int = 9) -> list[float]:
    """A ratio for each pair of processes, one plain and one under `launcher`.

    The two take short turns, so that drift hits them alike. Processes differ by their memory's layout, hence the pairs.
    """
    command = [str(PROGRAMS / program), *arguments]
    ratios = []
    for _ in range(pairs):
        with taking_turns([sys.executable, *command]) as plain, taking_turns([*launcher, *command]) as profiled:
            samples = rounds(31, {"plain": plain, "profiled": profiled})
        ratios.append(statistics.median(paired(samples, "profiled", truediv)))
    return ratios


def interval(values: Sequence[float]) -> str:
    """The 95% bootstrap interval of the median."""
    medians = sorted(statistics.median(random.choices(values, k=len(values))) for _ in range(1000))
    return f" ({medians[25]:.3f} to {medians[974]:.3f})" if len(values) > 1 else ""


def show(label: str, values: Sequence[float], target: float | None = None, unit: str = "") -> float:
    """Print the median with its interval, and return it."""
    median = statistics.median(values)
    verdict = "" if target is None else f"  target <= {target:g}: {'met' if median <= target else 'MISSED'}"
    print(f"{label:<58}{median:9.3f}{unit}{interval(values)}{verdict}", flush=True)
    return median
