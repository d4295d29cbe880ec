"""Says in the user's terms why Loopy built a kernel again."""

from __future__ import annotations

from typing import Any

import loopy as lp

from jitscope.model import vocabulary


def explain(executor: Any, types: Any, old_kernel: Any, old_types: Any, old_executor: Any) -> tuple[str, str]:
    kernel = executor.t_unit
    if kernel is not old_kernel and kernel != old_kernel:
        return (
            f"the kernel changed: {_changed_fields(old_kernel, kernel, executor.entrypoint)}",
            vocabulary.SOURCE,
        )
    changes = [
        f"argument `{name}`: {_dtype(old_types.get(name))} became {_dtype(types.get(name))}"
        for name in old_types | types
        if old_types.get(name) != types.get(name)
    ]
    if changes and old_executor() is executor:
        return "; ".join(changes), vocabulary.ARGUMENTS
    again = "a new executor was made for it" if kernel is old_kernel else "kernel defined anew"
    if changes:
        return f"{'; '.join(changes)} ({again})", vocabulary.ARGUMENTS
    return f"{again} on each call", vocabulary.REDEFINED


def _dtype(loopy_type: Any) -> str:
    return "not passed" if loopy_type is None else str(loopy_type.numpy_dtype)


def _changed_fields(old: Any, new: Any, entrypoint: str) -> str:
    before, after = old[entrypoint], new[entrypoint]
    fields = [name for name in lp.LoopKernel.hash_fields if getattr(before, name) != getattr(after, name)]
    return f"other {', '.join(fields[:4]).replace('_', ' ')}" if fields else "it calls other functions"
