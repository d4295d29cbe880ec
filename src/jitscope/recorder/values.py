"""Puts the program's values into words, for the cause of a build."""

from __future__ import annotations

from enum import Enum
from itertools import islice, zip_longest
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
    if package == "jaxlib" and kind.__name__ == "PjitFunction":
        return f"function {getattr(value, '__qualname__', 'made by JAX')}"
    if isinstance(value, Enum):
        return f"{kind.__name__}.{value.name}"
    if isinstance(value, type):
        return value.__name__
    if package in _TRUSTED or kind.__module__.startswith("numba.core.types"):
        return str(value)
    return f"a {kind.__name__}"


def without_locals(qualified_name: str) -> str:
    return qualified_name.replace("<locals>.", "")


def differences(old: dict[str, str], new: dict[str, str]) -> str:
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    return ", ".join(
        f"`{name}` changed from {old.get(name, 'unset')[:60]} to {new.get(name, 'unset')[:60]}" for name in changed
    )


def first_difference(old_source: str, source: str) -> str:
    """The two must differ."""
    lines = zip_longest(old_source.splitlines(), source.splitlines(), fillvalue="")
    number, old, new = next(((i, *pair) for i, pair in enumerate(lines, 1) if pair[0] != pair[1]), (0, "", ""))
    return "source line {}: `{}` became `{}`".format(number, *where_they_differ(old, new))


def where_they_differ(old: str, new: str) -> tuple[str, str]:
    """At most 60 characters of each."""
    shared = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    start = max(shared - 25, 0) if max(len(old), len(new)) > 60 else 0
    return old[start : start + 60].strip(), new[start : start + 60].strip()


def cells_of(function: Any) -> dict[str, Any]:
    found = {}
    if type(function) is FunctionType:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                found[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
    return found


def parts_of(label: str, value: Any, depth: int = 3) -> dict[str, tuple[str, int]]:
    """A value that a framework compares with `==`, field by field: the words, and the identity if it counts."""
    kind: Any = type(value)
    if value is not None and kind.__eq__ is object.__eq__ and not isinstance(value, (Enum, type)):
        return {label: (describe_value(value), id(value))}
    if isinstance(value, tuple):
        steps = [f".{name}" for name in getattr(kind, "_fields", ())] or [f"[{i}]" for i in range(len(value))]
        fields = dict(zip(steps, value[:32], strict=False))
    elif isinstance(value, dict):
        fields = {f"[{describe_value(key)}]": item for key, item in islice(dict.items(value), 32)}
    else:
        attributes = {} if isinstance(value, (Enum, type)) or not kind.__dictoffset__ else vars(value)
        fields = {f".{name}": field for name, field in attributes.items()}
    parts: dict[str, tuple[str, int]] = {}
    for step, field in fields.items() if depth else ():
        parts |= parts_of(label + step, field, depth - 1)
    is_plain = kind is tuple and not any(identity or "." in name[len(label) :] for name, (_, identity) in parts.items())
    return parts if parts and not is_plain else {label: (describe_value(value), 0)}
