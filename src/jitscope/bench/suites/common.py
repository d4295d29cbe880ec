"""What the suites share: their arrays, and the step from a template to a kernel."""

from __future__ import annotations

import math
import platform
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from jitscope.bench.case import Skip
from jitscope.bench.sources.source import Source
from jitscope.bench.sources.templates import render
from jitscope.model.errors import JitscopeError

IMPLEMENTATIONS = ["openmp", "opencl", "cuda", "numba"]
LINE_BYTES = 64
_PERIOD = 100_003  # of the random data; a prime, so that a wrong index does not find the same number
REALS = {"float32": "float", "float64": "double"}
# The first flag lets a choice between two numbers be vectorised. Neither changes a result.
_C_FLAGS = ["-fno-trapping-math"]
if platform.machine() == "x86_64":
    _C_FLAGS.append("-mprefer-vector-width=512")


def choose(name: str, value: Any, choices: Any) -> None:
    if value not in list(choices):
        raise JitscopeError(f"{name}={value!r} is unknown. Choose from {', '.join(choices)}.")


def check_sizes(**sizes: Any) -> None:
    for name, size in sizes.items():
        if type(size) is not int or size < 1:
            raise JitscopeError(f"{name}={size!r} is not a size. Give a whole number, 1 or more.")


def check_choices(impl: str, dtype: str) -> None:
    """Before any array is made, which takes time."""
    choose("impl", impl, IMPLEMENTATIONS)
    choose("dtype", dtype, REALS)
    if impl == "numba":
        require("numba", "Numba")
    if impl == "opencl":
        require("pyopencl", "PyOpenCL")


def require(module: str, name: str) -> None:
    if find_spec(module) is None:
        raise Skip(f"{name} is not installed")


def numba_kernel(name: str) -> Any:
    require("numba", "Numba")
    return getattr(import_module("jitscope.bench.suites.kernels.for_numba"), name)


def source(
    template: str, entry: str, impl: str, dtype: str, threads: tuple[int, ...], group: tuple[int, ...], **values: Any
) -> Source:
    """`threads` and `group` are for a device. The first is rounded up to whole groups."""
    language = "c" if impl == "openmp" else impl
    values |= {"entry": entry, "language": language, "real": REALS[dtype], "group": group}
    text = render(f"suites/kernels/{template}.j2", line=LINE_BYTES // np.dtype(dtype).itemsize, **values)
    if language == "c":
        return Source(text, entry, flags=_C_FLAGS)
    rounded = [-(-count // part) * part for count, part in zip(threads, group, strict=True)]
    return Source(text, entry, language, global_size=rounded, local_size=group)


def field(shape: tuple[int, ...], dtype: str, seed: int, low: float = 1, high: float = 2) -> Any:
    """Random numbers on a cache line's boundary. They have few digits, so that adding some of them is exact."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % LINE_BYTES
    array = memory[start : start + size].view(dtype)
    pattern = low + np.random.default_rng(seed).integers(1024, size=min(array.size, _PERIOD)) * (high - low) / 1024
    for first in range(0, array.size, _PERIOD):
        array[first : first + _PERIOD] = pattern[: array.size - first]
    return array.reshape(shape)
