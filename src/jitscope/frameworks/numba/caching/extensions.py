"""Finds what the program and its libraries have registered with Numba's extension API."""

from __future__ import annotations

import sys
from abc import ABCMeta
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from numba.core import pythonapi, types
from numba.core.datamodel import default_manager
from numba.core.extending import _Intrinsic
from numba.core.rewrites.registry import rewrite_registry
from numba.core.typing import templates
from numba.core.typing.asnumbatype import as_numba_type
from numba.core.typing.typeof import typeof_impl

from jitscope.buildcache.walker import is_standard, package_of, package_of_code
from jitscope.recorder.values import cells_of

_OWN = frozenset({"numba", "llvmlite", "numpy"})
_UNQUALIFIED = frozenset({"_nrt_python", "_box", "_dynfunc", "_dispatcher", "_internal"})

_LISTS = ("functions", "attributes", "globals", "getattrs", "setattrs", "casts", "constants")
_TEMPLATE_STATE = {"_impl_cache", "_compiled_overloads", "_inline_overloads", "_overload_cache", "_abc_impl"}
_TEMPLATE_STATE |= {"__abstractmethods__", "__doc__", "__module__", "_lower_init"}


def is_template(value: Any) -> bool:
    # Not `issubclass`, which on these abstract classes asks each of their thousands of subclasses.
    bases = value.__mro__ if isinstance(value, type) else ()
    return templates.FunctionTemplate in bases or templates.AttributeTemplate in bases


def template_parts(template: type) -> dict[str, Any]:
    return {name: value for name, value in vars(template).items() if name not in _TEMPLATE_STATE}


def own_packages() -> frozenset[str]:
    """Some of Numba's C types name their module without its package, which a real module's name may equal."""
    return _OWN | {name for name in _UNQUALIFIED if name not in sys.modules}


def is_own(package: str) -> bool:
    return package in _OWN or is_standard(package) or (package in _UNQUALIFIED and package not in sys.modules)


def home_of(function: Any) -> str:
    """Numba makes functions of its own in namespaces without a name."""
    return package_of_code(function) if "__name__" in function.__globals__ else "numba"


def foreign_name(value: Any, depth: int = 6) -> str | None:
    """The name of the first thing in a registration that is not Numba's own."""
    inner: Any = ()
    if type(value) is tuple:
        inner = value
    elif type(value) is FunctionType:
        if not is_own(home_of(value)):
            return f"{value.__module__}.{value.__qualname__}"
        inner = cells_of(value).values()
    elif isinstance(value, type):
        if type(value).__name__ == "JitClassType":  # it matters only to builds that reach it, which are refused
            return None
        if not is_own(package_of(value)):
            return f"{value.__module__}.{value.__qualname__}"
        inner = template_parts(value).values() if is_template(value) else ()
    elif types.Type in (bases := type(value).__mro__):
        inner = value.templates if types.Function in bases else [type(value)]
    elif isinstance(value, (staticmethod, _Intrinsic)):
        inner = [value._defn if isinstance(value, _Intrinsic) else value.__func__]
    for each in inner if depth else ():
        if name := foreign_name(each, depth - 1):
            return name
    return None


def _foreign_class(keys: Iterable[Any]) -> type | None:
    """Of the classes and Numba types that a registration is for, one that a build can only meet by reaching it."""
    for key in keys:
        cls = type(key) if types.Type in type(key).__mro__ else key
        if isinstance(cls, type) and not is_own(package_of(cls)):
            is_matched_by_bases = types.Type in cls.__mro__ or not isinstance(cls, ABCMeta)
            if is_matched_by_bases and type(cls).__name__ != "JitClassType":
                return cls
    return None


def _keys(kind: str, item: Any) -> list[Any]:
    """What a registration is for. A lowering has its function first and its signature last."""
    if not isinstance(item, tuple):
        return [getattr(item, "key", None)]
    return [item[0]] if kind == "globals" else [*item[1:-1], *item[-1]]


class Extensions:
    """Those for a function or class of the program's matter only to builds that reach it; all others, to every build.

    That covers look-ups that failed too: an overload of `len` that did not exist at the last build is a new item.
    """

    def __init__(self) -> None:
        self.of_function: dict[int, list[Any]] = defaultdict(list)  # by id; the registries keep the functions alive
        self._of_class: dict[int, list[Any]] = defaultdict(list)
        self._of_class_in_tables: dict[int, list[Any]] = {}
        self._general: list[tuple[str, Any]] = []
        self._scanned: dict[int, int] = {}  # how far each list has been read; they only grow
        self._names: dict[tuple[int, int], tuple[Any, str | None]] = {}

    def general(self, typing_context: Any, target_context: Any) -> list[tuple[str, Any]]:
        """Catch up with the registries, and return the extensions that matter to every build, each with a name."""
        for registry in (*typing_context._registries, *target_context._registries):
            for kind in _LISTS:
                items = getattr(registry, kind, ())
                for item in items[self._scanned.get(id(items), 0) :]:
                    self._add(kind, item)
                self._scanned[id(items)] = len(items)
        return [*self._general, *self._in_tables()]

    def of_class(self, cls: type) -> list[Any]:
        return [*self._of_class.get(id(cls), ()), *self._of_class_in_tables.get(id(cls), ())]

    def _add(self, kind: str, item: Any) -> None:
        # An intrinsic registers its code generator under itself, each time it is typed.
        if (isinstance(item, tuple) and item[0] is item[1]) or not (name := foreign_name(item)):
            return
        key = None
        if kind == "functions":
            key = item[1] if isinstance(item, tuple) else getattr(item, "key", None)
        elif kind == "globals":
            key = item[0]
        if isinstance(key, (FunctionType, _Intrinsic)) and foreign_name(key, 1):
            self.of_function[id(key)].append(item)
        elif (cls := _foreign_class(_keys(kind, item))) is not None:
            self._of_class[id(cls)].append(item)
        else:
            self._general.append((name, item))

    def _in_tables(self) -> Iterator[tuple[str, Any]]:
        """These can be overwritten, so they are read afresh."""
        boxing = (pythonapi._boxers.functions, pythonapi._unboxers.functions, pythonapi._reflectors.functions)
        tables = (default_manager._handlers, typeof_impl.registry, as_numba_type.lookup, *boxing)
        items = [item for table in tables for item in table.items()]
        items += [(kind, rewrite) for kind, rewrites in rewrite_registry.rewrites.items() for rewrite in rewrites]
        self._of_class_in_tables = defaultdict(list)
        for item in items:
            key = id(item[0]), id(item[1])
            if key not in self._names:
                self._names[key] = item, foreign_name(item)
            if name := self._names[key][1]:
                if (cls := _foreign_class(item[:1])) is not None:
                    self._of_class_in_tables[id(cls)].append(item)
                else:
                    yield name, item
