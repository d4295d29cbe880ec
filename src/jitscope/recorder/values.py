"""Puts the program's values into words, for the cause of a build."""

from __future__ import annotations

from enum import Enum
from types import FunctionType
from typing import Any
from zlib import crc32

_MAX_ITEMS = 100_000  # of an array, to tell it from another
_TRUSTED = ("numpy", "dace", "sympy")  # packages whose objects print briefly, and run none of the user's code


def describe_value(value: Any) -> str:
    """Short, the same in every process, and made without running any of the program's code."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if value is None or kind in (bool, int, float, complex, str, bytes):
        return repr(value)
    if isinstance(value, tuple) or kind is list:
        return "(" + ", ".join(map(describe_value, value[:32])) + ")"
    if kind in (set, frozenset):
        return "{" + ", ".join(sorted(map(describe_value, value))) + "}"
    if package == "numpy" and kind.__name__ == "ndarray":
        content = "" if value.dtype.hasobject else f" #{crc32(value.flat[:_MAX_ITEMS].tobytes()):08x}"
        return f"{value.dtype} array {value.shape}{content}"
    if kind is FunctionType or (package == "numba" and hasattr(value, "py_func")):
        return f"function {getattr(value, 'py_func', value).__qualname__}"
    if isinstance(value, Enum):
        return f"{kind.__name__}.{value.name}"
    if isinstance(value, type):
        return value.__name__
    if package in _TRUSTED or kind.__module__.startswith("numba.core.types"):
        return str(value)
    return f"a {kind.__name__}"


def differences(old: dict[str, str], new: dict[str, str]) -> str:
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    return ", ".join(
        f"`{name}` changed from {old.get(name, 'unset')[:60]} to {new.get(name, 'unset')[:60]}" for name in changed
    )


def cells_of(function: Any) -> dict[str, Any]:
    found = {}
    if type(function) is FunctionType:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                found[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
    return found
