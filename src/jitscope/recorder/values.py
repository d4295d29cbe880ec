"""Puts the program's values into words, for the cause of a build."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from functools import cache
from itertools import islice
from types import FunctionType
from typing import Any
from zlib import crc32

from jitscope.recorder import traits

_MAX_ARRAY_ITEMS = 100_000  # enough to tell one array from another
_MAX_ITEMS = 32  # of a tuple, a list or a dictionary
_PLAIN_TYPES = (bool, int, float, complex, str, bytes)

# A value in words, and its `id` if it is compared by identity, or else 0.
Part = tuple[str, int]


def describe_value(value: Any) -> str:
    """A value in a few words, which are the same in every process. None of the program's code is run."""
    kind = type(value)
    if value is None or kind in _PLAIN_TYPES:
        return repr(value)
    if isinstance(value, tuple) or kind is list:
        return "(" + ", ".join(map(describe_value, value[:_MAX_ITEMS])) + ")"
    if kind in (set, frozenset):
        return "{" + ", ".join(sorted(map(describe_value, value))) + "}"
    if kind is FunctionType:
        return f"function {value.__qualname__}"
    if isinstance(value, Enum):
        return f"{kind.__name__}.{value.name}"
    if isinstance(value, type):
        return value.__name__
    describe = _describers().get(kind.__module__.partition(".")[0])
    words = describe(value) if describe else None
    return f"a {kind.__name__}" if words is None else words


@cache
def _describers() -> dict[str, Callable[[Any], str | None]]:
    """How to describe each package's objects. NumPy's and SymPy's print briefly, and run none of the user's code."""
    describers: dict[str, Callable[[Any], str | None]] = {"numpy": _describe_numpy, "sympy": str}
    for declared in traits.by_framework().values():
        if declared.describe:
            describers |= dict.fromkeys(declared.packages, declared.describe)
    return describers


def _describe_numpy(value: Any) -> str:
    if type(value).__name__ != "ndarray":
        return str(value)
    words = f"{value.dtype} array {value.shape}"
    if value.dtype.hasobject:
        return words
    checksum = crc32(value.flat[:_MAX_ARRAY_ITEMS].tobytes())
    return f"{words} #{checksum:08x}"


def without_locals(qualified_name: str) -> str:
    """A nested function's name as a user would write it: "outer.inner"."""
    return qualified_name.replace("<locals>.", "")


def cells_of(function: Any) -> dict[str, Any]:
    """The values in a function's closure, by name. Anything but a plain function has none."""
    if type(function) is not FunctionType:
        return {}
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    return found


def parts_of(label: str, value: Any, depth: int = 3) -> dict[str, Part]:
    """The parts of a value that a framework compares with `==`, by labels such as "config.sizes[0]"."""
    if _is_compared_by_identity(value):
        return {label: (describe_value(value), id(value))}
    parts: dict[str, Part] = {}
    if depth > 0:
        for accessor, field in _fields(value).items():
            parts |= parts_of(label + accessor, field, depth - 1)
    if not parts or _is_plain_tuple(label, value, parts):
        return {label: (describe_value(value), 0)}
    return parts


def _is_compared_by_identity(value: Any) -> bool:
    """Whether only the same object is equal. None, members of an Enum and classes are known by their names."""
    if value is None or isinstance(value, (Enum, type)):
        return False
    kind: Any = type(value)
    return kind.__eq__ is object.__eq__


def _fields(value: Any) -> dict[str, Any]:
    """A value's items or attributes, each under the text that gets it, such as "[0]" or ".size"."""
    kind = type(value)
    if isinstance(value, tuple):
        items = value[:_MAX_ITEMS]
        names = getattr(kind, "_fields", ())
        if names:
            return {f".{name}": item for name, item in zip(names, items, strict=False)}
        return {f"[{index}]": item for index, item in enumerate(items)}
    if isinstance(value, dict):
        return {f"[{describe_value(key)}]": item for key, item in islice(dict.items(value), _MAX_ITEMS)}
    if isinstance(value, (Enum, type)) or not kind.__dictoffset__:
        return {}
    return {f".{name}": attribute for name, attribute in vars(value).items()}


def _is_plain_tuple(label: str, value: Any, parts: dict[str, Part]) -> bool:
    """Whether the value is a tuple that its own words describe in full, such as (3, 4)."""
    if type(value) is not tuple:
        return False
    has_identity = any(identity for _, identity in parts.values())
    has_attribute = any("." in name.removeprefix(label) for name in parts)
    return not has_identity and not has_attribute
