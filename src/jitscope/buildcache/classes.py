"""Which parts of a class are the user's, as opposed to what Python generates for it."""

from __future__ import annotations

import enum
import sys
from typing import Any

_FURNITURE = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_FURNITURE |= {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "__orig_bases__"}


def is_data(cls: type) -> bool:
    return issubclass(cls, (enum.Enum, tuple, BaseException))


def content(cls: type) -> Any:
    """What the generated parts were generated from."""
    if issubclass(cls, enum.Enum):
        return {name: (member.value, member_state(member)) for name, member in cls.__members__.items()}
    missing = getattr(sys.modules.get("dataclasses"), "MISSING", None)
    fields = [
        [
            name,
            field.init,
            *(("missing",) if each is missing else each for each in (field.default, field.default_factory)),
        ]
        for name, field in vars(cls).get("__dataclass_fields__", {}).items()
    ]
    return getattr(cls, "_fields", None), getattr(cls, "_field_defaults", None), fields


def member_state(member: enum.Enum) -> dict[str, Any]:
    return {name: value for name, value in vars(member).items() if not (name[0] == name[-1] == "_")}


def members(cls: type) -> list[tuple[str, Any]]:
    return [
        (name, value) for name, value in vars(cls).items() if not (name in _FURNITURE or _generated(cls, name, value))
    ]


def _generated(cls: type, name: str, value: Any) -> bool:
    function = getattr(value, "__func__", value)
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    if code is not None:
        by_python = code.co_filename[0] == "<" or function.__globals__.get("__name__") in ("enum", "collections")
        return by_python and (is_data(cls) or "__dataclass_fields__" in vars(cls))
    if issubclass(cls, enum.Enum):
        return name in cls.__members__ or name[0] == name[-1] == "_"
    return issubclass(cls, tuple) and name in getattr(cls, "_fields", ())
