"""Time added to a Numba call, beside viztracer; and to the smallest Loopy launch."""

import os
import time
from operator import sub, truediv

os.environ.setdefault("PYOPENCL_CTX", "portable")

import loopy as lp
import numba
import numpy as np
import pyopencl as cl
import pyopencl.array
from harness import paired, rounds, show
from viztracer import VizTracer

import jitscope


def numba_calls(calls: int = 100_000) -> None:
    kernel, array = numba.njit(lambda x: x[0]), np.ones(4)
    kernel(array)

    def plain() -> float:
        kernel(array)
        start = time.perf_counter_ns()
        for _ in range(calls):
            kernel(array)
        return (time.perf_counter_ns() - start) / calls

    def recorded() -> float:
        with jitscope.record() as recording:
            result = plain()
        assert recording.kernels[0].calls == calls + 1
        return result

    def traced() -> float:
        tracer = VizTracer(verbose=0, tracer_entries=calls * 2)
        tracer.start()
        result = plain()
        tracer.stop()
        tracer.clear()
        return result

    samples = rounds(41, {"plain": plain, "jitscope": recorded, "viztracer": traced})
    ours, theirs = paired(samples, "jitscope", sub), paired(samples, "viztracer", sub)
    show("Numba call, plain", samples["plain"], unit=" ns")
    show("  added by jitscope", ours, unit=" ns")
    show("  added by viztracer", theirs, unit=" ns")
    show("  jitscope / viztracer", list(map(truediv, ours, theirs)), 0.1)


def loopy_launches(launches: int = 2048) -> None:
    context = cl.create_some_context(interactive=False)
    arguments = [lp.GlobalArg("x, y", np.float32, shape="n"), lp.ValueArg("n", np.int32)]
    executor = lp.make_kernel("{[i]: 0<=i<n}", "y[i] = 2*x[i]", arguments, lang_version=(2018, 2)).executor(context)

    def plain() -> float:
        queue = cl.CommandQueue(context)  # under jitscope this one has profiling on, whose cost counts as ours
        x, y = (pyopencl.array.to_device(queue, np.ones(16, np.float32)) for _ in range(2))
        executor(queue, x=x, y=y)[0].wait()
        start = time.perf_counter_ns()
        for _ in range(launches):
            executor(queue, x=x, y=y)
        queue.finish()
        return (time.perf_counter_ns() - start) / launches / 1000

    def recorded() -> float:
        with jitscope.record() as recording:
            result = plain()
        assert max(kernel.flops or 0 for kernel in recording.kernels) == 16 * (launches + 1)
        return result

    plain()
    samples = rounds(151, {"plain": plain, "jitscope": recorded})
    show("Loopy launch through an executor, plain", samples["plain"], unit=" us")
    show("  jitscope / plain", paired(samples, "jitscope", truediv), 1.10)


if __name__ == "__main__":
    numba_calls()
    loopy_launches()
