"""STREAM: what the memory delivers to four plain loops. Bytes are those that the loop names, as STREAM counts them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from jitscope.bench.case import Case, benchmark
from jitscope.bench.suites import common
from jitscope.model.cases import CaseResult
from jitscope.model.machine import HOST

_PAST_CACHE = 4  # how many times the cache a kernel must touch
_DEVICE_CACHE_BYTES = 64 << 20
_UNKNOWN_CACHE_BYTES = 64 << 20
_SCALAR = 3.0


def _host_cache_bytes() -> int:
    """All the last-level caches together: a server has one for each socket or chiplet."""
    caches: dict[tuple[int, str], int] = {}
    for folder in Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index*"):
        try:
            level, cores, size = ((folder / name).read_text().strip() for name in ("level", "shared_cpu_list", "size"))
            caches[int(level), cores] = int(size.removesuffix("K")) << 10
        except (OSError, ValueError):
            continue
    last = max((level for level, _ in caches), default=0)
    return sum(size for (level, _), size in caches.items() if level == last) or _UNKNOWN_CACHE_BYTES


def _least_bytes(on_device: bool) -> int:
    """An OpenCL device may be the host's own processor."""
    return _PAST_CACHE * max(_host_cache_bytes(), _DEVICE_CACHE_BYTES if on_device else 0)


def _default_size() -> int:
    """A power of two at which a copy of float64 is past every cache."""
    return max(1 << 25, 1 << (_least_bytes(on_device=True) // 16 - 1).bit_length())


_sweep = benchmark(impl=common.IMPLEMENTATIONS, n=[_default_size()], dtype=["float64"])


def _case(name: str, formula: str, reference: Callable[..., None], impl: str, n: int, dtype: str) -> Case:
    common.check_sizes(n=n)
    common.check_choices(impl, dtype)
    inputs = [each for each in "bc" if each in formula]
    scaled = "q" in formula
    if impl == "numba":
        kernel = common.numba_kernel(name)
    else:
        kernel = common.source(
            "stream", name, impl, dtype, (n,), (256,), n=n, formula=formula, inputs=inputs, scaled=scaled
        )
    arrays = [common.field((n,), dtype, seed) for seed in range(1 + len(inputs))]
    scalars = [np.dtype(dtype).type(_SCALAR)] if scaled else []
    flops = n * (len(inputs) - 1 + len(scalars))
    return Case(kernel, (*arrays, *scalars), flops, sum(each.nbytes for each in arrays), reference)


@_sweep
def copy(impl: str, n: int, dtype: str) -> Case:
    def reference(a: Any, b: Any) -> None:
        a[:] = b

    return _case("copy", "b[i]", reference, impl, n, dtype)


@_sweep
def scale(impl: str, n: int, dtype: str) -> Case:
    def reference(a: Any, b: Any, q: float) -> None:
        np.multiply(q, b, out=a)

    return _case("scale", "q * b[i]", reference, impl, n, dtype)


@_sweep
def add(impl: str, n: int, dtype: str) -> Case:
    def reference(a: Any, b: Any, c: Any) -> None:
        np.add(b, c, out=a)

    return _case("add", "b[i] + c[i]", reference, impl, n, dtype)


@_sweep
def triad(impl: str, n: int, dtype: str) -> Case:
    def reference(a: Any, b: Any, c: Any, q: float) -> None:
        np.add(b, np.multiply(q, c, out=a), out=a)

    return _case("triad", "b[i] + q * c[i]", reference, impl, n, dtype)


def bandwidths(cases: Iterable[CaseResult]) -> dict[str, float]:
    """The best GB/s of each device, among the cases that were right and too large for its caches."""
    best: dict[str, float] = {}
    least = {on_device: _least_bytes(on_device) for on_device in (False, True)}
    for case in cases:
        if case.status != "ok" or not case.gbyte_per_s:
            continue
        on_device = case.device not in (None, HOST)
        if (case.bytes or 0) >= least[on_device]:
            device = case.device or HOST
            best[device] = max(best.get(device, 0), case.gbyte_per_s)
    return best
