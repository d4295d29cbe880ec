"""Which package a function or a class comes from, and what the user calls it."""

from __future__ import annotations

import functools
import sys
from types import FunctionType
from typing import Any

from jitscope.recorder.timer import timer
from jitscope.recorder.values import without_locals

_IMMUTABLE_TYPE = 1 << 8  # a flag that no `class` statement sets


def top_level(module: str) -> str:
    return module.partition(".")[0]


def module_of(thing: Any) -> str:
    """The module in its `__module__`, or "" if it has none, or only seems to be from the standard library."""
    module = getattr(thing, "__module__", None)
    if not isinstance(module, str):
        return ""
    if isinstance(thing, type) and is_standard(top_level(module)) and not _is_defined_in(thing, module):
        return ""  # a class statement under `exec` says "builtins", and a call of `ABCMeta` says "abc"
    return module


def _is_defined_in(cls: type, module: str) -> bool:
    is_written_in_c = cls.__flags__ & _IMMUTABLE_TYPE
    return bool(is_written_in_c) or named(module, cls.__qualname__) is cls


def named(module: str, qualified_name: str) -> Any:
    """What has that name in an imported module, or None. None of the program's code is run."""
    found: Any = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found


def package_of(thing: Any) -> str:
    return top_level(module_of(thing))


def package_of_code(function: Any) -> str:
    """The package that holds a function's code. Its `__module__` may be another's, copied by `functools.wraps`."""
    namespace = getattr(function, "__globals__", {})
    return top_level(str(namespace.get("__name__")))


@functools.cache
def is_standard(package: str) -> bool:
    """Whether it is in the standard library. A module of the user's may shadow a standard one."""
    if package not in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or (file.startswith(sys.base_prefix) and "-packages" not in file)


def shortened(name: str) -> str:
    """A qualified name as the user would write it."""
    return without_locals(name).replace("__main__.", "")


def full_name(thing: Any) -> str:
    """The name of a function or a class, with its module."""
    module = thing.__module__
    return f"{module}.{thing.__qualname__}" if isinstance(module, str) else str(thing.__qualname__)


def without_hooks(value: Any) -> Any:
    """The function behind our own hooks and decorators."""
    while type(value) is timer.Hook or _is_our_wrapper(value):
        value = value.__wrapped__
    return value


def _is_our_wrapper(value: Any) -> bool:
    return type(value) is FunctionType and hasattr(value, "__wrapped__") and package_of_code(value) == "jitscope"
