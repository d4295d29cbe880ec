"""Many calls, many short-lived kernel objects, or many `record()` blocks. Prints its memory as JSON."""

import gc
import json
import resource
import sys
from pathlib import Path


def resident_mb() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def calls(count: int) -> dict[str, float]:
    import numba

    kernel = numba.njit(lambda x: x + 1)
    for number in range(count):
        kernel(number)
    logs = sum(path.stat().st_size for path in Path().glob("*.logs-*/*"))
    return {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6, "logs_mb": logs / 1e6}


def growth(step, count: int) -> dict[str, float]:
    marks = []
    for part in (count // 10, count - count // 10):
        for _ in range(part):
            step()
        marks.append((resident_mb(), sys.getallocatedblocks()))
    return {"growth_mb": marks[1][0] - marks[0][0], "growth_blocks": marks[1][1] - marks[0][1]}


def objects(count: int) -> dict[str, float]:
    """Ten at a time: nine OpenCL kernels, and a jitted JAX function."""
    import jax
    import pyopencl as cl

    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    program, x = cl.Program(queue.context, "kernel void nothing() {}").build(), jax.numpy.ones(2)

    def double(x):
        return x + x

    def step() -> None:
        for _ in range(9):
            cl.enqueue_nd_range_kernel(queue, cl.Kernel(program, "nothing"), (1,), None)
        queue.finish()
        jax.jit(double)(x)

    return growth(step, count // 10)


def blocks(count: int) -> dict[str, float]:
    import jax
    import numba
    import pyopencl as cl

    import jitscope

    context, by_numba, by_jax = cl.create_some_context(interactive=False), numba.njit(lambda x: x), jax.jit(abs)
    by_opencl = cl.Program(context, "kernel void nothing() {}").build().nothing

    def step() -> None:
        with jitscope.record() as recording:
            by_numba(1), by_jax(1), by_opencl(cl.CommandQueue(context), (1,), None).wait()
        assert [kernel.calls for kernel in recording.kernels] == [1, 1, 1]

    return growth(step, count)


if __name__ == "__main__":
    print(json.dumps({"calls": calls, "objects": objects, "blocks": blocks}[sys.argv[1]](int(sys.argv[2]))))
