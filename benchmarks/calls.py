"""The time of a small call under jitscope and under other profilers, as one table of ratios to plain."""

import cProfile
import ctypes
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from operator import sub, truediv

os.environ.setdefault("PYOPENCL_CTX", "portable")
os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or torch.profiler prints between the table's rows

import torch
from harness import PROGRAMS, interval, paired, rounds, show
from viztracer import VizTracer
from workloads import WORKLOADS

import jitscope


@contextmanager
def recorded() -> Iterator[None]:
    with jitscope.record() as recording:
        yield
    assert sum(kernel.calls - kernel.untimed_calls for kernel in recording.kernels) > 1000


@contextmanager
def viztracer() -> Iterator[None]:
    tracer = VizTracer(verbose=0, tracer_entries=500_000, register_global=False)
    tracer.start()
    yield
    tracer.stop()
    tracer.clear()


@contextmanager
def py_spy() -> Iterator[None]:
    """At its default rate. Attaching needs root, or kernel.yama.ptrace_scope=0."""
    command = ["py-spy", "record", "--pid", str(os.getpid()), "--format", "raw", "--output", os.devnull]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as spy:
        assert "Sampling" in (line := spy.stdout.readline()), line
        yield
        spy.send_signal(signal.SIGINT)
        spy.communicate()


PROFILERS: dict[str, Callable[[], AbstractContextManager]] = {
    "plain": nullcontext,
    "jitscope": recorded,
    "viztracer": viztracer,
    "cProfile": cProfile.Profile,
    "py-spy": py_spy,
    "torch.profiler": torch.profiler.profile,
}


def under(profiler: str, workload: Callable[[], float]) -> float:
    with PROFILERS[profiler]():
        return workload()


def clock_floor() -> Callable[[], float]:
    """Nanoseconds for two reads of the monotonic clock and a store, in C."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", PROGRAMS / "clock.c", "-o", f"{folder}/clock.so"], check=True)
        read_clocks = ctypes.CDLL(f"{folder}/clock.so").read_clocks

    def nanoseconds(count: int = 100_000) -> float:
        start = time.perf_counter_ns()
        read_clocks(count)
        return (time.perf_counter_ns() - start) / count

    return nanoseconds


def row(name: str) -> dict[str, list[float]]:
    """The peers are far from 1, and slow to stop, so they get fewer rounds."""
    make, count, target = WORKLOADS[name]
    workload = make()
    workload()
    contenders = {profiler: partial(under, profiler, workload) for profiler in PROFILERS}
    floor = {"floor": clock_floor()} if name == "Numba call" else {}
    ours = rounds(count, {"plain": contenders["plain"], "jitscope": contenders.pop("jitscope")} | floor)
    theirs = rounds(7, contenders)
    ratios = paired(ours, "jitscope", truediv)
    verdict = "" if target is None else f"{target}, {'met' if statistics.median(ratios) <= target else '**missed**'}"
    cells = [f"{statistics.median(ours['plain']) / 1000:.3g} µs", f"{statistics.median(ratios):.3f}{interval(ratios)}"]
    cells += [verdict, *(f"{statistics.median(paired(theirs, peer, truediv)):.2f}" for peer in list(contenders)[1:])]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return ours | {"viztracer": paired(theirs, "viztracer", sub)}


if __name__ == "__main__":
    print(f"| Work | Plain | jitscope | Target | {' | '.join(list(PROFILERS)[2:])} |\n|{'---|' * (len(PROFILERS) + 2)}")
    results = {name: row(name) for name in WORKLOADS if not sys.argv[1:] or any(w in name for w in sys.argv[1:])}
    if numba := results.get("Numba call"):
        added = paired(numba, "jitscope", sub)
        print()
        show("Added to a Numba call", added, unit=" ns")
        floor = show("Two clock reads and a store", numba["floor"], unit=" ns")
        show("  added / that", [each / floor for each in added], 1.5)
        show("  added / what viztracer adds", [each / statistics.median(numba["viztracer"]) for each in added], 0.1)
