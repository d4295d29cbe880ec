"""Kernels that overwrite their input, and so are timed wrongly unless it is restored before every call."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from jitscope.bench.case import Case, benchmark
from jitscope.bench.sources.source import Source
from jitscope.bench.sources.templates import render
from jitscope.bench.suites import common

_GAP = 10  # the penalty for skipping a letter


@benchmark(impl=["c", "numba"], n=[2048])
def needleman_wunsch(impl: str, n: int) -> Case:
    """Aligns two sequences of `n` letters. Each cell starts as its pair's similarity, and ends as its best score."""
    common.choose("impl", impl, ["c", "numba"])
    common.check_sizes(n=n)
    kernel = _kernel("needleman_wunsch", impl, n)
    first, second = np.random.default_rng(0).integers(4, size=(2, n + 1))
    table = np.where(first[:, None] == second, np.int32(5), np.int32(-4))
    table[0] = table[:, 0] = -_GAP * np.arange(n + 1)
    return Case(kernel, (table, _GAP), bytes=2 * table.nbytes, reference=_align)


@benchmark(impl=["c", "numba", "numpy"], n=[4000], dtype=["float64"])
def sort(impl: str, n: int, dtype: str) -> Case:
    """Insertion sort, which is about `n` / 4 times faster on its own output, beside NumPy's sort."""
    common.choose("impl", impl, ["c", "numba", "numpy"])
    common.choose("dtype", dtype, common.REALS)
    common.check_sizes(n=n)
    kernel = np.ndarray.sort if impl == "numpy" else _kernel("insertion_sort", impl, n, real=common.REALS[dtype])
    return Case(kernel, (np.random.default_rng(0).random(n, dtype),), reference=_sort)


def _kernel(name: str, impl: str, n: int, **values: Any) -> Any:
    if impl == "numba":
        return common.numba_kernel(name)
    return Source(render(f"suites/kernels/{name}.j2", n=n, **values), name)


def _align(table: Any, gap: int) -> None:
    """With the penalties for moving right added back, a row's dependence on itself is a running maximum."""
    penalties = gap * np.arange(table.shape[1])
    for above, row in itertools.pairwise(table):
        row[1:] = np.maximum(above[:-1] + row[1:], above[1:] - gap)
        row[:] = np.maximum.accumulate(row + penalties) - penalties


def _sort(values: Any) -> None:
    values[:] = np.sort(values, kind="stable")
