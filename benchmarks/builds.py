"""Build time under the profiler, against plain.

Fresh processes differ by more than the 2% to be resolved, so one process builds the same thing many times, with
and without a recording, in random order.
"""

import gc
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import truediv
from pathlib import Path

from harness import paired, rounds, show

from jitscope.frameworks import FRAMEWORKS
from jitscope.recorder import environment, session
from jitscope.store.merge import merge

SERIAL = itertools.count(1)
TARGETS = {"": 1.02, "hotspots": 1.05, "passes": 1.25}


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


def dace_build() -> None:
    import dace
    import numpy as np

    def jacobi(a, b):
        for _ in range(3):
            b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
            a[1:-1, 1:-1] = b[1:-1, 1:-1]

    dace.program(jacobi)(np.ones((8, 8)), np.ones((8, 8)))


def gt4py_build() -> None:
    """On the numpy backend, which is all Python: a C++ compiler would hide any overhead."""
    from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval, stencil

    def diffuse(a: Field[float], b: Field[float]):
        from __externals__ import RATE

        with computation(PARALLEL), interval(...):
            lap = 4 * a - (a[1, 0, 0] + a[-1, 0, 0] + a[0, 1, 0] + a[0, -1, 0])
            flux = lap[1, 0, 0] - lap
            if flux * (a[1, 0, 0] - a) > 0:
                flux = 0
            b = a - RATE * (flux - flux[-1, 0, 0])  # noqa: F841

    stencil("numpy", diffuse, externals={"RATE": float(next(SERIAL))})


def jax_build() -> None:
    import jax
    import jax.numpy as jnp
    import numpy as np

    def heat(u):
        for _ in range(4):
            u = u + 0.1 * (jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) - 2 * jnp.tanh(u))
        return u.sum()

    jax.jit(jax.grad(heat))(np.ones((8, 8)))


def torch_build() -> None:
    """Through AOT autograd only, which is all Python: a C++ compiler would hide any overhead."""
    import torch

    torch._dynamo.reset()
    torch.compile(lambda x: (x.sin() @ x).relu().sum(), backend="aot_eager")(torch.ones(8, 8, requires_grad=True))


def triton_build() -> None:
    import triton
    import triton.language as tl
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def scale(data, factor: tl.constexpr):
        places = data + tl.arange(0, 64)
        tl.store(places, tl.load(places) * factor)

    source = triton.compiler.ASTSource(scale, {"data": "*fp32", "factor": "constexpr"}, {"factor": next(SERIAL) + 1})
    triton.compile(source, target=GPUTarget("cuda", 90, 32))


@contextmanager
def recording_with(extra: str) -> Iterator[None]:
    """`record()` has no argument for hotspots, so this asks as `jitscope run` does."""
    with tempfile.TemporaryDirectory() as folder:
        environment.request(folder, **({extra: True} if extra else {}))
        session.join(folder, FRAMEWORKS)
        try:
            yield
        finally:
            session.leave(folder)
        assert merge(Path(folder), 0, 0).builds


def compare(label: str, build: Callable[[], None], count: int, *extras: str) -> None:
    def plain() -> float:
        gc.collect()
        start = time.perf_counter()
        build()
        return time.perf_counter() - start

    def recorded(extra: str) -> float:
        with recording_with(extra):
            return plain()

    plain(), recorded("")
    samples = rounds(count, {"plain": plain} | {extra: partial(recorded, extra) for extra in ("", *extras)})
    show(f"{label} build, plain", samples["plain"], unit=" s")
    for extra in ("", *extras):
        show(f"  jitscope{extra and ' --'}{extra} / plain", paired(samples, extra, truediv), TARGETS[extra])


# LLVM's old timers never stop once started, so Numba with passes comes after Numba without.
COMPARISONS = {
    "Numba": (numba_build, 61, "hotspots"),
    "Loopy": (loopy_build, 41),
    "DaCe": (dace_build, 25, "hotspots", "passes"),
    "GT4Py": (gt4py_build, 31, "hotspots", "passes"),
    "JAX": (jax_build, 101, "passes"),
    "torch": (torch_build, 101, "passes"),
    "Triton": (triton_build, 101),
    "Numba-passes": (numba_build, 31, "passes"),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"XDG_CACHE_HOME": folder, "PYOPENCL_CTX": "portable", "DACE_BUILD_CACHE_DIR": folder}
        os.environ["TRITON_CACHE_DIR"] = folder
        os.chdir(folder)
        for name in sys.argv[1:] or COMPARISONS:
            compare(name, *COMPARISONS[name])
