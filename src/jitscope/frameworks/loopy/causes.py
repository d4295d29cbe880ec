"""Says in the user's terms why Loopy built a kernel again."""

from __future__ import annotations

import weakref
from typing import Any

import loopy as lp

from jitscope.model import vocabulary
from jitscope.model.causes import BECAME, Cause, Explanation, Kind, argument, several, statement

C_TARGET_MISS = statement("Loopy's C target keeps its binaries in a new folder in each process")
UNSTABLE_FIELD = Kind("an equal kernel is in Loopy's cache, but `{subject}` hashes differently in this run")
REORDERED = Kind("the cache holds this kernel with its {subject} in another order")
RETRANSFORMED = statement("the cache holds these statements, but with their loops transformed in another way")
OTHER_KEY = Kind("the cache `{subject}` holds the same result, under a key with {old} in place of {new}")
NOT_STORED = Kind("{details}, and its owner stored nothing in it")

_OTHER_FIELDS = Kind("the kernel changed: other {subject}")
_OTHER_CALLEES = statement("the kernel changed: it calls other functions")
_ON_EACH_CALL = Kind("{subject} on each call")
_BESIDES = Kind("{details} ({subject})")

_SHOWN_FIELDS = 4


class Variant:
    """What one compile was for: a kernel, its executor, and the types of its arguments by name."""

    def __init__(self, executor: Any, types: dict[str, Any]) -> None:
        self.kernel = executor.t_unit
        self.entrypoint = executor.entrypoint
        self.executor = weakref.ref(executor)
        self.types = types


def explain(old: Variant, new: Variant) -> Explanation:
    is_same_object = new.kernel is old.kernel
    if not is_same_object and new.kernel != old.kernel:
        return _kernel_change(old.kernel[new.entrypoint], new.kernel[new.entrypoint]), vocabulary.SOURCE

    changes = _type_changes(old.types, new.types)
    if changes and old.executor() is new.executor():
        return several(changes), vocabulary.ARGUMENTS
    remade = "a new executor was made for it" if is_same_object else "kernel defined anew"
    if changes:
        return Cause(_BESIDES, remade, details=[several(changes)]), vocabulary.ARGUMENTS
    return Cause(_ON_EACH_CALL, remade), vocabulary.REDEFINED


def _type_changes(old: dict[str, Any], new: dict[str, Any]) -> list[Cause]:
    changes = []
    for name in old | new:
        before, after = old.get(name), new.get(name)
        if before != after:
            changes.append(argument(name, Cause(BECAME, old=_dtype(before), new=_dtype(after))))
    return changes


def _dtype(loopy_type: Any) -> str:
    return "not passed" if loopy_type is None else str(loopy_type.numpy_dtype)


def _kernel_change(old: Any, new: Any) -> Cause:
    fields = [name for name in lp.LoopKernel.hash_fields if getattr(old, name) != getattr(new, name)]
    if not fields:
        return _OTHER_CALLEES
    return Cause(_OTHER_FIELDS, ", ".join(fields[:_SHOWN_FIELDS]).replace("_", " "))
