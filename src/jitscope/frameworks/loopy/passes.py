"""Which of Loopy's functions are passes, and whether one changed the kernel."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import TYPE_CHECKING, Any

import loopy as lp

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.passes import Passes

# The parts of preprocessing that `loopy` does not export.
_PREPROCESSING = (
    "make_arrays_for_sep_arrays",
    "make_args_for_offsets_and_strides",
    "find_temporary_address_space",
    "realize_ilp",
    "infer_arg_descr",
    "inline_kernels_with_gbarriers",
    "filter_reachable_callables",
)


def name_of(kernel: Any) -> str | None:
    if isinstance(kernel, lp.TranslationUnit):
        return ", ".join(sorted(kernel.entrypoints or map(str, kernel.callables_table)))
    return kernel.name if isinstance(kernel, lp.LoopKernel) else None


def passes_in(package: Any) -> set[Any]:
    """The transformations that the package exports, and the parts of preprocessing."""
    passes = set()
    for member in vars(package).values():
        if isinstance(member, FunctionType) and member.__module__.startswith("loopy.transform."):
            passes.add(member)
    preprocess = sys.modules["loopy.preprocess"]
    for name in _PREPROCESSING:
        if function := getattr(preprocess, name, None):
            passes.add(function)
    return passes


def as_pass(passes: Passes, name: str, kernel: Any) -> Finish | None:
    """Start a pass. Kernels are immutable, so its input can be compared with its result. Size is in instructions."""

    def judge(result: Any) -> tuple[bool | None, int | None, int | None]:
        if kernel is None or type(result) is not type(kernel):
            return None, None, None
        return result is kernel or result == kernel, _size(kernel), _size(result)

    return passes.start("loopy", name, kind="analysis" if name.endswith("_checks") else "pass", judge=judge)


def _size(kernel: Any) -> int:
    if isinstance(kernel, lp.LoopKernel):
        return len(kernel.instructions)
    return sum(_size(each.subkernel) for each in kernel.callables_table.values() if hasattr(each, "subkernel"))
