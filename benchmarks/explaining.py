"""What it costs to explain a JAX recompile, among few variants and among many."""

import time

import jax
import numpy as np
from harness import show

import jitscope
from jitscope.frameworks.jax.history import History


def explaining(variants: int = 320) -> None:
    original, times = History.explain_trace, []

    def timed(*arguments):
        start = time.perf_counter_ns()
        cause = original(*arguments)
        times.append((time.perf_counter_ns() - start) / 1000)
        return cause

    History.explain_trace = timed
    with jitscope.record():
        for count in [4] * 20 + [variants]:
            function = jax.jit(eval(compile("lambda x: x + 1", f"<{len(times)}>", "eval")))
            for size in range(count):
                function.trace(np.ones(size))
    History.explain_trace = original
    few, many = times[3:80:4], times[-20:]
    show("Explaining a JAX trace among 3 variants", few, unit=" us")
    show("  among 300", many, unit=" us")
    show("  300 / 3", [late / early for early, late in zip(few, many, strict=True)])


if __name__ == "__main__":
    explaining()
