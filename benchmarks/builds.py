"""Build time under the profiler, against plain.

Fresh processes differ by more than the 2% to be resolved, so one process builds the same thing many times, with
and without a recording, in random order.
"""

import gc
import os
import tempfile
import time
from collections.abc import Callable
from itertools import count
from operator import truediv

from harness import paired, rounds, show

import jitscope

SERIAL = count(1)


def numba_build() -> None:
    import numba
    import numpy as np

    def smooth(field, rate):
        out = np.empty_like(field)
        for i in range(1, field.shape[0] - 1):
            out[i] = field[i] + rate * (field[i - 1] + field[i + 1])
        return out[1:-1].sum()

    numba.njit(smooth)(np.ones(8), 0.1)


def loopy_build() -> None:
    import loopy as lp
    import numpy as np
    import pyopencl as cl

    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    body = f"c[i,j] = {next(SERIAL)} * sum(k, a[i,k]*a[k,j])"  # a new kernel each time, so every cache misses
    kernel = lp.make_kernel("{[i,j,k]: 0<=i,j,k<n}", body, lang_version=(2018, 2))
    kernel = lp.split_iname(kernel, "i", 4, outer_tag="g.0", inner_tag="l.0")
    kernel.executor(queue.context)(queue, a=np.ones((8, 8)))[0].wait()


def compare(label: str, build: Callable[[], None], pairs: int) -> None:
    def plain() -> float:
        gc.collect()
        start = time.perf_counter()
        build()
        return time.perf_counter() - start

    def recorded() -> float:
        with jitscope.record() as recording:
            seconds = plain()
        assert recording.builds
        return seconds

    plain(), recorded()
    samples = rounds(pairs, {"plain": plain, "jitscope": recorded})
    show(f"{label} build, plain", samples["plain"], unit=" s")
    show("  jitscope / plain", paired(samples, "jitscope", truediv), 1.02)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"XDG_CACHE_HOME": folder, "PYOPENCL_CTX": "portable"}
        compare("Numba", numba_build, 61)
        compare("Loopy", loopy_build, 41)
