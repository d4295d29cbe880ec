"""Finds what a kernel or its result refers to, such as a queue or an array in a closure."""

from __future__ import annotations

import contextlib
import functools
import types
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

_DEPTH, _WIDTH, _MOST = 5, 256, 4096
_DULL = (int, float, str, bytes, type(None), type, types.ModuleType)
# What these libraries' own objects refer to is their machinery, not the kernel's data.
_MACHINERY = {"numba", "jax", "jaxlib", "numpy", "pyopencl", "cupy", "triton", "loopy", "dace", "logging", "_pytest"}


def reach(root: Any) -> Iterator[tuple[str, Any]]:
    """The nearest objects first, each with the name of the variable through which it was found."""
    seen: dict[int, Any] = {}
    queue = deque([("", root, 0)])
    while queue and len(seen) < _MOST:
        name, value, depth = queue.popleft()
        if issubclass(type(value), _DULL) or id(value) in seen:
            continue
        seen[id(value)] = value
        yield name, value
        if depth < _DEPTH:
            queue.extend((key or name, child, depth + 1) for key, child in islice(_children(value), _WIDTH))


def _children(value: Any) -> Iterable[tuple[str, Any]]:
    kind = type(value)
    if issubclass(kind, list | tuple | dict):
        return (("", each) for each in (value.values() if isinstance(value, dict) else value))
    if kind is functools.partial:
        return [("", value.func), *(("partial's argument", each) for each in value.args), *value.keywords.items()]
    if kind in (types.MethodType, types.BuiltinMethodType):
        return [("self", value.__self__), ("", getattr(value, "__func__", None))]
    if str((value if kind is types.FunctionType else kind).__module__).partition(".")[0] in _MACHINERY:
        return ()
    if kind is types.FunctionType:
        return _variables(value)
    with contextlib.suppress(Exception):
        return list(vars(value).items())
    return ()


def _variables(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            yield name, cell.cell_contents
    yield from zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    yield from ((name, function.__globals__[name]) for name in code.co_names if name in function.__globals__)
