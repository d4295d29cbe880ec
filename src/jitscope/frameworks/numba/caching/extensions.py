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

from jitscope.buildcache.packages import full_name, is_standard, package_of, package_of_code
from jitscope.recorder.values import cells_of

_OWN = frozenset({"numba", "llvmlite", "numpy"})
# Some of Numba's C types name their module without its package. A real module of that name is the program's.
_UNQUALIFIED = frozenset({"_nrt_python", "_box", "_dynfunc", "_dispatcher", "_internal"})

_REGISTRY_LISTS = ("functions", "attributes", "globals", "getattrs", "setattrs", "casts", "constants")
_TEMPLATE_STATE = {"_impl_cache", "_compiled_overloads", "_inline_overloads", "_overload_cache", "_abc_impl"}
_TEMPLATE_STATE |= {"__abstractmethods__", "__doc__", "__module__", "_lower_init"}
_MAX_DEPTH = 6


def is_template(value: Any) -> bool:
    # Not `issubclass`, which on these abstract classes asks each of their thousands of subclasses.
    bases = value.__mro__ if isinstance(value, type) else ()
    return templates.FunctionTemplate in bases or templates.AttributeTemplate in bases


def template_parts(template: type) -> dict[str, Any]:
    """What a template was made from, without the state that it gains as it is used."""
    return {name: value for name, value in vars(template).items() if name not in _TEMPLATE_STATE}


def own_packages() -> frozenset[str]:
    """The packages that make up Numba."""
    return _OWN | {name for name in _UNQUALIFIED if name not in sys.modules}


def is_own(package: str) -> bool:
    """Whether the package is a part of Numba or of Python."""
    if package in _UNQUALIFIED:
        return package not in sys.modules
    return package in _OWN or is_standard(package)


def home_of(function: Any) -> str:
    """A function's package. Numba makes functions of its own in namespaces without a name."""
    return package_of_code(function) if "__name__" in function.__globals__ else "numba"


def foreign_name(value: Any, depth: int = _MAX_DEPTH) -> str | None:
    """The name of the first thing in a registration that is not Numba's own."""
    if type(value) is FunctionType and not is_own(home_of(value)):
        return full_name(value)
    if isinstance(value, type):
        if _is_jitclass(value):  # it matters only to builds that reach it, which are refused
            return None
        if not is_own(package_of(value)):
            return full_name(value)
    if depth > 0:
        for part in _parts(value):
            if name := foreign_name(part, depth - 1):
                return name
    return None


def _parts(value: Any) -> Iterable[Any]:
    """What one of Numba's own objects holds, that may be the program's."""
    if type(value) is tuple:
        return value
    if type(value) is FunctionType:
        return cells_of(value).values()
    if isinstance(value, type):
        return template_parts(value).values() if is_template(value) else ()
    bases = type(value).__mro__
    if types.Function in bases:
        return list(value.templates)
    if types.Type in bases:
        return [type(value)]
    if isinstance(value, _Intrinsic):
        return [value._defn]
    if isinstance(value, staticmethod):
        return [value.__func__]
    return ()


def _is_jitclass(cls: type) -> bool:
    return type(cls).__name__ == "JitClassType"


def _foreign_class(keys: Iterable[Any]) -> type | None:
    """Of the classes and Numba types that a registration is for, one that a build can only meet by reaching it."""
    for key in keys:
        cls = type(key) if types.Type in type(key).__mro__ else key
        if not isinstance(cls, type) or is_own(package_of(cls)) or _is_jitclass(cls):
            continue
        is_matched_by_bases = types.Type in cls.__mro__ or not isinstance(cls, ABCMeta)
        if is_matched_by_bases:
            return cls
    return None


def _keys(list_name: str, registration: Any) -> list[Any]:
    """What a registration is for."""
    if not isinstance(registration, tuple):  # a template
        return [getattr(registration, "key", None)]
    if list_name == "globals":
        return [registration[0]]
    _lowering, *keys, signature = registration
    return [*keys, *signature]


def _function_key(list_name: str, registration: Any) -> Any:
    """The function that a registration is for, if it is for one."""
    if list_name == "globals":
        return registration[0]
    if list_name != "functions":
        return None
    return registration[1] if isinstance(registration, tuple) else getattr(registration, "key", None)


def _table_rows() -> Iterator[tuple[Any, Any]]:
    """The registrations that are not in a registry's lists: models, boxing, `typeof` and rewrites."""
    tables = [default_manager._handlers, typeof_impl.registry, as_numba_type.lookup]
    tables += [each.functions for each in (pythonapi._boxers, pythonapi._unboxers, pythonapi._reflectors)]
    for table in tables:
        yield from list(table.items())
    for kind, rewrites in rewrite_registry.rewrites.items():
        for rewrite in rewrites:
            yield kind, rewrite


class Extensions:
    """The registrations that are not Numba's own.

    Those for a function or a class of the program's matter only to builds that reach it. All others are *general*, and
    matter to every build. That covers look-ups that failed too: a new overload of `len` is a new input.
    """

    def __init__(self) -> None:
        # By the identity of the function or the class, which the registries keep alive.
        self._of_function: dict[int, list[Any]] = defaultdict(list)
        self._of_class: dict[int, list[Any]] = defaultdict(list)
        self._of_class_in_tables: dict[int, list[Any]] = {}
        self._general: list[tuple[str, Any]] = []
        self._read_so_far: dict[int, int] = {}  # for each of the registries' lists, which only grow
        self._row_names: dict[tuple[int, int], tuple[Any, str | None]] = {}

    def general(self, typing_context: Any, target_context: Any) -> list[tuple[str, Any]]:
        """Catch up with the registries, and return the general extensions, each with a name."""
        for registry in (*typing_context._registries, *target_context._registries):
            for list_name in _REGISTRY_LISTS:
                self._read_new(list_name, getattr(registry, list_name, ()))
        return self._general + self._read_tables()

    def of_function(self, function: Any) -> list[Any]:
        return self._of_function.get(id(function), [])

    def of_class(self, cls: type) -> list[Any]:
        return self._of_class.get(id(cls), []) + self._of_class_in_tables.get(id(cls), [])

    def _read_new(self, list_name: str, registrations: Any) -> None:
        start = self._read_so_far.get(id(registrations), 0)
        for index in range(start, len(registrations)):
            self._add(list_name, registrations[index])
            self._read_so_far[id(registrations)] = index + 1

    def _add(self, list_name: str, registration: Any) -> None:
        if isinstance(registration, tuple) and registration[0] is registration[1]:
            return  # an intrinsic registers its code generator under itself, each time it is typed
        name = foreign_name(registration)
        if name is None:
            return
        function = _function_key(list_name, registration)
        if isinstance(function, (FunctionType, _Intrinsic)) and foreign_name(function, depth=1):
            self._of_function[id(function)].append(registration)
            return
        cls = _foreign_class(_keys(list_name, registration))
        if cls is None:
            self._general.append((name, registration))
        else:
            self._of_class[id(cls)].append(registration)

    def _read_tables(self) -> list[tuple[str, Any]]:
        """Read the tables afresh, since their rows can be overwritten. Returns the general extensions in them."""
        general = []
        self._of_class_in_tables = defaultdict(list)
        for row in _table_rows():
            name = self._name_of_row(row)
            if name is None:
                continue
            cls = _foreign_class(row[:1])
            if cls is None:
                general.append((name, row))
            else:
                self._of_class_in_tables[id(cls)].append(row)
        return general

    def _name_of_row(self, row: tuple[Any, Any]) -> str | None:
        identities = id(row[0]), id(row[1])
        if identities not in self._row_names:
            self._row_names[identities] = row, foreign_name(row)  # the row is kept, so that no identity is used again
        return self._row_names[identities][1]
