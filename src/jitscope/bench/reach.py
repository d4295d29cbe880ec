"""Finds what a kernel or its result refers to, such as a queue or an array in a closure."""

from __future__ import annotations

import functools
import types
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from jitscope.recorder import traits
from jitscope.recorder.values import cells_of

_MAX_DEPTH = 5
_MAX_CHILDREN = 256  # of one object
_MAX_OBJECTS = 4096
_HOLD_NO_DATA = (int, float, str, bytes, type(None), type, types.ModuleType)

Named = tuple[str, Any]  # an object, after the name of its variable or ""


def reach(root: Any) -> Iterator[Named]:
    """The objects that `root` refers to, nearest first, each with the name of the variable that led to it."""
    seen: dict[int, Any] = {}  # holds each object, so that its id is not used again
    queue = deque([("", root, 0)])
    while queue and len(seen) < _MAX_OBJECTS:
        name, value, depth = queue.popleft()
        if issubclass(type(value), _HOLD_NO_DATA) or id(value) in seen:
            continue
        seen[id(value)] = value
        yield name, value
        if depth < _MAX_DEPTH:
            for child_name, child in islice(_children(value), _MAX_CHILDREN):
                queue.append((child_name or name, child, depth + 1))


def _children(value: Any) -> Iterable[Named]:
    """The objects that a value refers to directly."""
    kind = type(value)
    if issubclass(kind, dict):
        return (("", item) for item in value.values())
    if issubclass(kind, list | tuple):
        return (("", item) for item in value)
    if kind is functools.partial:
        arguments = [("partial's argument", argument) for argument in value.args]
        return [("", value.func), *arguments, *value.keywords.items()]
    if kind in (types.MethodType, types.BuiltinMethodType):
        return [("self", value.__self__), ("", getattr(value, "__func__", None))]
    if _package_of(value) in _opaque_packages():
        return ()
    if kind is types.FunctionType:
        return _variables(value)
    try:
        return list(vars(value).items())
    except Exception:  # it has no attributes, or they are the program's own code
        return ()


def _package_of(value: Any) -> str:
    """The package that defined a function, or the class of any other object."""
    defined = value if type(value) is types.FunctionType else type(value)
    return str(defined.__module__).partition(".")[0]


@functools.cache
def _opaque_packages() -> frozenset[str]:
    """The packages whose objects refer to their own machinery, and not to a kernel's data."""
    packages = {"numpy", "logging", "_pytest"}
    for declared in traits.by_framework().values():
        packages.update(declared.opaque_packages)
    return frozenset(packages)


def _variables(function: types.FunctionType) -> Iterator[Named]:
    """A function's closure, its default arguments, and the globals that it names."""
    code = function.__code__
    yield from cells_of(function).items()
    parameters = code.co_varnames[: code.co_argcount]
    yield from zip(reversed(parameters), reversed(function.__defaults__ or ()), strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    for name in code.co_names:
        if name in function.__globals__:
            yield name, function.__globals__[name]
