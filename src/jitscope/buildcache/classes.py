"""Which parts of a class are the user's, as opposed to what Python generates for it."""

from __future__ import annotations

import enum
import sys
from typing import Any

# Attributes that Python keeps about a class, and that no compiler reads.
_BOOKKEEPING = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_BOOKKEEPING |= {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "__orig_bases__"}
_HEAP_TYPE = 1 << 9  # the flag of a class that a `class` statement could have made


class _Plain:
    """A class whose instances have a `__dict__` and nothing else."""


def python_bases(cls: type) -> list[type]:
    """The class and its bases, if all are written in Python and have no slots. Otherwise none."""
    bases = [base for base in cls.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
    for base in bases:
        if not base.__flags__ & _HEAP_TYPE or vars(base).get("__slots__"):
            return []
    return bases


def has_only_a_dict(cls: type) -> bool:
    """Whether its instances have a `__dict__`, and no room for any other state."""
    return cls.__dictoffset__ != 0 and cls.__basicsize__ <= _Plain.__basicsize__


def is_data(cls: type) -> bool:
    """Whether compiled code can use its instances, and then only as data."""
    return issubclass(cls, (enum.Enum, tuple, BaseException))


def content(cls: type) -> Any:
    """What the generated parts of an enum, a named tuple or a dataclass were generated from."""
    if issubclass(cls, enum.Enum):
        return {name: (member.value, member_state(member)) for name, member in cls.__members__.items()}
    fields = []
    for name, field in vars(cls).get("__dataclass_fields__", {}).items():
        fields.append([name, field.init, _default(field.default), _default(field.default_factory)])
    return getattr(cls, "_fields", None), getattr(cls, "_field_defaults", None), fields


def _default(value: Any) -> Any:
    return ("missing",) if value is sys.modules["dataclasses"].MISSING else value


def member_state(member: enum.Enum) -> dict[str, Any]:
    """The attributes that the program has given to a member of an enum."""
    return {name: value for name, value in vars(member).items() if not _is_reserved(name)}


def members(cls: type) -> list[tuple[str, Any]]:
    """The attributes of a class that the user wrote, by name."""
    found = []
    for name, value in vars(cls).items():
        if name not in _BOOKKEEPING and not _is_generated(cls, name, value):
            found.append((name, value))
    return found


def _is_generated(cls: type, name: str, value: Any) -> bool:
    function = getattr(value, "__func__", value)
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    if code is not None:
        has_generated_methods = is_data(cls) or "__dataclass_fields__" in vars(cls)
        return has_generated_methods and _is_pythons(function, code.co_filename)
    if issubclass(cls, enum.Enum):
        return name in cls.__members__ or _is_reserved(name)
    return issubclass(cls, tuple) and name in getattr(cls, "_fields", ())


def _is_pythons(function: Any, file: str) -> bool:
    return file.startswith("<") or function.__globals__.get("__name__") in ("enum", "collections")


def _is_reserved(name: str) -> bool:
    """Whether an enum keeps the name for itself, as it does `_value_` and `__class__`."""
    return name.startswith("_") and name.endswith("_")
