"""Marks launches for Nsight Compute, and words the command that profiles them."""

from __future__ import annotations

import contextlib
import ctypes
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module

from jitscope.recorder import traits
from jitscope.recorder.traits import Markers

RANGE = "jitscope"  # holds every case's launches, and leaves out the kernels that only set a case up


def command(words: Sequence[str], report: str) -> str:
    """The command line that profiles `jitscope bench WORDS` in Nsight Compute, and writes `report`."""
    ncu = ["ncu", "--import-source", "yes", "--set", "full", "--target-processes", "all"]
    ncu += ["--nvtx", "--nvtx-include", f"{RANGE}/", "-f", "-o", report]
    return shlex.join([*ncu, sys.executable, "-m", "jitscope", "bench", *words])


@contextlib.contextmanager
def marked(symbol: str) -> Iterator[None]:
    """A range named after the case, inside one that all cases share. Without NVTX it does nothing."""
    with contextlib.ExitStack() as ranges:
        markers = _find_markers()
        if markers:
            push, pop = markers
            for name in (RANGE, symbol):
                push(name)
                ranges.callback(pop)
        yield


def _find_markers() -> Markers | None:
    """NVTX's functions: from a package that is loaded anyway, or else one that is installed, or else the C library."""
    finders: dict[str, Callable[[], Markers | None]] = {"nvtx": _from_nvtx_package}
    for name, declared in traits.by_framework().items():
        if declared.nvtx:
            finders[name] = declared.nvtx
    loaded_first = sorted(finders, key=lambda package: package not in sys.modules)
    for package in loaded_first:
        with contextlib.suppress(ImportError, AttributeError):
            markers = finders[package]()
            if markers:
                return markers
    return _from_c_library()


def _from_nvtx_package() -> Markers:
    nvtx = import_module("nvtx")
    return nvtx.push_range, nvtx.pop_range


def _from_c_library() -> Markers | None:
    try:
        library = ctypes.CDLL("libnvToolsExt.so.1")
    except OSError:
        return None
    return lambda name: library.nvtxRangePushA(name.encode()), library.nvtxRangePop
