"""Says in the user's terms why Numba compiled a function again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numba.core import types

from jitscope.frameworks.numba.definitions import Definition
from jitscope.model import vocabulary
from jitscope.recorder.values import describe_value, differences, without_locals

Arguments = tuple[Any, ...]

_LAYOUTS = {"C": "C order", "F": "Fortran order", "A": "non-contiguous"}


def new_arguments(names: Sequence[str], earlier: Sequence[Arguments], now: Arguments) -> str:
    """Compare with the nearest of the signatures that are already compiled; of equals, the latest."""
    comparable = [old for old in reversed(earlier) if len(old) == len(now)]
    if not comparable:
        return f"called with {len(now)} arguments instead of {len(earlier[-1])}"
    labels = [names[i] if i < len(names) else str(i + 1) for i in range(len(now))]
    nearest = min((list(map(_changes, old, now)) for old in comparable), key=lambda each: sum(map(len, each)))
    parts = [f"argument `{name}`: {', '.join(found)}" for name, found in zip(labels, nearest, strict=True) if found]
    return "; ".join(parts) or "the same argument types, with another return type or other options"


def _changes(old: Any, new: Any) -> list[str]:
    if old == new:
        return []
    if isinstance(old, types.Array) and isinstance(new, types.Array):
        pairs = zip(_array_traits(old), _array_traits(new), strict=True)
        changes = [f"{before} became {after}" for before, after in pairs if before != after]
        if changes:
            return changes
    if isinstance(old, types.BaseTuple) and isinstance(new, types.BaseTuple):
        if len(old) != len(new):
            return [f"a tuple of {len(old)} became a tuple of {len(new)}"]
        changes = [f"item {i}: {change}" for i in range(len(old)) for change in _changes(old[i], new[i])]
        if changes:
            return changes
    before, after = _describe(old), _describe(new)
    return [f"{after} is a new object each time" if before == after else f"{before} became {after}"]


def _array_traits(array: Any) -> tuple[str, ...]:
    return (
        str(array.dtype),
        f"{array.ndim}-dimensional",
        "contiguous" if array.ndim < 2 and array.layout != "A" else _LAYOUTS[array.layout],
        "writable" if array.mutable else "read-only",
        "aligned" if array.aligned else "unaligned",
    )


def _describe(kind: Any) -> str:
    if isinstance(kind, types.Omitted):
        return f"left at its default ({describe_value(kind.value)})"
    if isinstance(kind, types.Array):
        return f"a {kind.ndim}-dimensional {kind.dtype} array"
    if isinstance(kind, types.Literal):
        return f"the constant {describe_value(kind.literal_value)}"
    if isinstance(kind, types.Dispatcher):
        dispatcher = kind._wr()
        name = without_locals(dispatcher.py_func.__qualname__) if dispatcher else "?"
        return f"function `{name}`"
    if isinstance(kind, types.ClassInstanceType):
        return f"jitclass `{kind.classname}`"
    return {"none": "None", "unicode_type": "str"}.get(str(kind), str(kind))


def new_definition(old: Definition, new: Definition) -> tuple[str, str]:
    """The cause and the reason, for a function that has been given to Numba for a second time."""
    if old.code != new.code:
        return "its code changed", vocabulary.SOURCE
    if options := differences(old.options, new.options):
        return f"compiled again with other options: {options}", vocabulary.OPTIONS
    cause = "function defined anew on each call"
    if closure := differences(old.closure, new.closure):
        cause += f", and the value of {closure}"
    elif not new.local:
        cause += " (the decorator was applied again)"
    return cause, vocabulary.REDEFINED
