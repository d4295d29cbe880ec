"""Finds the functions and classes of the program's own that it has put into a framework's modules and classes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from itertools import chain
from types import FunctionType
from typing import Any, NamedTuple

from jitscope.buildcache.walker import is_standard, package_of, package_of_code, without_hooks
from jitscope.recorder.timer import timer

_WRAPPERS = {staticmethod, classmethod, property, functools.partial, functools.partialmethod}
_KINDS = {FunctionType, timer.Hook, *_WRAPPERS}


class _Scan(NamedTuple):
    """Of a module, with the classes that it defines."""

    views: list[Iterable[Any]]  # of their namespaces, which follow later changes
    values: list[Any]
    patches: dict[str, Any]

    def is_current(self) -> bool:
        try:
            return list(chain.from_iterable(self.views)) == self.values  # which goes by identity first
        except Exception:  # an array has been replaced
            return False


class Patches:
    """Those that an installed package makes cannot be told from the framework's own imports."""

    def __init__(self, packages: frozenset[str]) -> None:
        self._packages, self._prefixes = packages, tuple(f"{each}." for each in packages)
        self._scans: dict[str, _Scan] = {}
        self._modules: tuple[int, list[str]] = 0, []  # how many there were in all, and the names of ours

    def find(self) -> dict[str, Any]:
        """By their labels."""
        if self._modules[0] != len(sys.modules):
            names = list(sys.modules)
            self._modules = len(names), [each for each in names if f"{each}.".startswith(self._prefixes)]
        found: dict[str, Any] = {}
        for name in self._modules[1]:
            if name not in self._scans or not self._scans[name].is_current():
                self._scans[name] = self._scan(name)
            found |= self._scans[name].patches
        return dict(sorted(found.items()))

    def _scan(self, module: str) -> _Scan:
        scan, top = _Scan([], [], {}), getattr(sys.modules.get(module), "__dict__", {})
        namespaces = [(module, top)]
        for home, namespace in namespaces:
            scan.views.append(namespace.values())
            scan.values.extend(namespace.values())
            for name, value in list(namespace.items()):
                kind = type(value)
                if kind is FunctionType and str(value.__globals__.get("__name__")).startswith(self._prefixes):
                    continue  # nearly all of them, and this is the quickest way to tell
                if issubclass(kind, type) and namespace is top and value.__module__ == module:
                    namespaces.append((f"{module}.{name}", vars(value)))
                elif (kind in _KINDS or issubclass(kind, type)) and self._is_foreign(value := without_hooks(value)):
                    scan.patches[f"the patch to {home}.{name}"] = value
        return scan

    def _is_foreign(self, value: Any) -> bool:
        kind = type(value)
        if kind is FunctionType:
            package = package_of_code(value)
        elif issubclass(kind, type):
            package = package_of(value)
        elif kind in _WRAPPERS:
            return any(self._is_foreign(getattr(value, name, None)) for name in ("__func__", "fget", "func"))
        else:
            return False
        return package not in self._packages and _is_programs(package)


@functools.cache
def _is_programs(package: str) -> bool:
    module = sys.modules.get(package)
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    is_installed = not place or "-packages" in place or is_standard(package) or package == "jitscope"
    return package == "__main__" or not is_installed
