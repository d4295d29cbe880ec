"""Reported time over true time on five kernels that mislead harnesses, beside pytest-benchmark and pyperf.

The true time comes from a loop written for each trap. The peers get the plain call, and pytest-benchmark also gets
`pedantic` with new arguments for each round. This file is their test module and their script too.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from operator import truediv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyperf
import pytest
from harness import rounds, show

import jitscope


class Trap(NamedTuple):
    kernel: Callable[[Any], Any]
    make: Callable[[], Any]  # a new argument
    truth: Callable[[], float]


def timed(call: Callable[[Any], Any], prepare: Callable[[], Any], count: int = 30) -> float:
    times = []
    for _ in range(count):
        argument = prepare()
        start = time.perf_counter()
        result = call(argument)
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times)


@cache
def insertion_sort() -> Any:
    from jitscope.bench.suites.kernels.for_numba import insertion_sort as sort

    sort(np.ones(2))
    return sort


def in_place() -> Trap:
    sort, data = insertion_sort(), np.random.default_rng(0).random(2000)
    return Trap(sort, data.copy, lambda: timed(sort, data.copy, 200))


def first_touch() -> Trap:
    def fill(x: Any) -> None:
        x.fill(2.0)

    written = np.ones(1 << 23)
    return Trap(fill, partial(np.empty, 1 << 23), lambda: timed(fill, lambda: written))


def asynchronous() -> Trap:
    import jax

    square, data = jax.jit(lambda x: x @ x), jax.numpy.ones((512, 512))
    square(data).block_until_ready()
    return Trap(square, lambda: data, lambda: timed(lambda x: square(x).block_until_ready(), lambda: data, 100))


def donated() -> Trap:
    import jax

    step, data = jax.jit(lambda x: x * 2 + 1, donate_argnums=0), jax.numpy.ones(1 << 24)

    def make() -> Any:
        return data.copy().block_until_ready()

    step(make()).block_until_ready()
    return Trap(step, make, lambda: timed(lambda x: step(x).block_until_ready(), make))


def hundred_ns() -> Trap:
    """The truth is a compiled loop that calls the kernel's machine code, with no Python in between."""
    import numba

    sort, data = insertion_sort(), np.arange(16.0)[::-1].copy()
    pointer = numba.cfunc(numba.void(numba.float64[::1]))(lambda x: sort(x))

    @numba.njit
    def each_row(kernel, rows):
        for row in range(len(rows)):
            kernel(rows[row])

    def passes(rows: int) -> float:
        return timed(partial(each_row, pointer), partial(np.tile, data, (rows, 1)), 200)

    passes(1)
    return Trap(sort, data.copy, lambda: (passes(2100) - passes(100)) / 2000)


TRAPS = {each.__name__: each for each in (in_place, first_touch, asynchronous, donated, hundred_ns)}


@pytest.mark.parametrize("name", TRAPS)
def test_plain(benchmark: Any, name: str) -> None:
    trap = TRAPS[name]()
    benchmark(trap.kernel, trap.make())


@pytest.mark.parametrize("name", TRAPS)
def test_pedantic(benchmark: Any, name: str) -> None:
    trap = TRAPS[name]()
    benchmark.pedantic(trap.kernel, setup=lambda: ((trap.make(),), {}), rounds=50)


def peers(name: str) -> dict[str, float | None]:
    """None where the harness fails."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, capture_output=True)
        script, tests, values = Path(__file__).resolve(), Path(folder, "tests.json"), Path(folder, "pyperf.json")
        options = ["-c", "/dev/null", "--rootdir", folder, "-k", name, f"--benchmark-json={tests}"]
        run([sys.executable, "-m", "pytest", script, *options])
        medians = {each["name"]: each["stats"]["median"] for each in json.loads(tests.read_text())["benchmarks"]}
        failed = run([sys.executable, script, name, "--processes", "3", "-o", values]).returncode
        return {
            "pytest-benchmark": medians.get(f"test_plain[{name}]"),
            "pytest-benchmark, pedantic with setup": medians.get(f"test_pedantic[{name}]"),
            "pyperf": None if failed else pyperf.Benchmark.load(str(values)).median(),
        }


def as_pyperf_script(name: str) -> None:
    runner, trap = pyperf.Runner(program_args=(sys.argv[0], name)), TRAPS[name]()
    runner.bench_func(name, trap.kernel, trap.make())


def report(name: str) -> None:
    trap = TRAPS[name]()
    case = jitscope.Case(trap.kernel, (trap.make(),))
    samples = rounds(7, {"truth": trap.truth, "jitscope": lambda: jitscope.measure(case, max_time_s=1).median_s})
    truth = show(f"{name}, true time", [each * 1e6 for each in samples["truth"]], unit=" us") / 1e6
    ratio = show("  jitscope / true", list(map(truediv, samples["jitscope"], samples["truth"])))
    show("    its error", [abs(ratio - 1)], 0.10)
    for peer, seconds in peers(name).items():
        if seconds is None:
            print(f"  {peer}: fails")
        else:
            show(f"  {peer} / true", [seconds / truth])


if __name__ == "__main__":
    if len(sys.argv) > 2:
        as_pyperf_script(sys.argv.pop(1))
    else:
        for chosen in sys.argv[1:] or TRAPS:
            report(chosen)
