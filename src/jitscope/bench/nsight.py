"""Marks launches for Nsight Compute, and words the command that profiles them."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

RANGE = "jitscope"
_MARKERS = (
    ("nvtx", "nvtx", "push_range", "pop_range"),
    ("cupy", "cupy.cuda.nvtx", "RangePush", "RangePop"),
    ("torch", "torch.cuda.nvtx", "range_push", "range_pop"),
)


def command(words: Sequence[str], report: str) -> str:
    """`words` follow `jitscope bench`. The range leaves out the kernels that only set a case up."""
    ncu = ["ncu", "--import-source", "yes", "--set", "full", "--target-processes", "all"]
    ncu += ["--nvtx", "--nvtx-include", f"{RANGE}/", "-f", "-o", report]
    return shlex.join([*ncu, sys.executable, "-m", "jitscope", "bench", *words])


@contextlib.contextmanager
def marked(symbol: str) -> Iterator[None]:
    """A range named after the case, inside one that all cases share. Without NVTX it does nothing."""
    with contextlib.ExitStack() as ranges:
        if found := _nvtx():
            push, pop = found
            for name in (RANGE, symbol):
                push(name)
                ranges.callback(pop)
        yield


def _nvtx() -> tuple[Callable[[str], Any], Callable[[], Any]] | None:
    """From a library that is loaded anyway, if there is one."""
    for _, module, push, pop in sorted(_MARKERS, key=lambda each: each[0] not in sys.modules):
        if module == "torch.cuda.nvtx" and not getattr(sys.modules.get("torch.version"), "cuda", None):
            continue
        with contextlib.suppress(ImportError, AttributeError):
            found = importlib.import_module(module)
            return getattr(found, push), getattr(found, pop)
    with contextlib.suppress(OSError):
        library = ctypes.CDLL("libnvToolsExt.so.1")
        return lambda name: library.nvtxRangePushA(name.encode()), library.nvtxRangePop
    return None
