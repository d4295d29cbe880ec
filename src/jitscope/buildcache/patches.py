"""Finds the functions and classes of the program's own that it has put into a framework's modules and classes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Mapping
from itertools import chain
from types import FunctionType
from typing import Any, NamedTuple

from jitscope.buildcache.packages import is_standard, package_of, package_of_code, without_hooks
from jitscope.recorder.timer import timer

_WRAPPERS = {staticmethod, classmethod, property, functools.partial, functools.partialmethod}
_FUNCTION_LIKE = {FunctionType, timer.Hook, *_WRAPPERS}


class _Scan(NamedTuple):
    """The patches in a module and in the classes that it defines, and what those namespaces held at the time."""

    views: list[Iterable[Any]]  # of the namespaces' values, which follow later changes
    values: list[Any]
    patches: dict[str, Any]

    def is_current(self) -> bool:
        try:
            return list(chain.from_iterable(self.views)) == self.values  # which goes by identity first
        except Exception:  # an array has been replaced
            return False


class Patches:
    """The patches to some packages. Those that an installed package makes cannot be told from ordinary imports."""

    def __init__(self, packages: frozenset[str]) -> None:
        self._packages = packages
        self._prefixes = tuple(f"{package}." for package in packages)
        self._scans: dict[str, _Scan] = {}
        self._modules: list[str] = []
        self._imported_count = 0  # the size of `sys.modules` when those were listed

    def find(self) -> dict[str, Any]:
        """The patches as they are now, by their labels."""
        found: dict[str, Any] = {}
        for module in self._current_modules():
            if module not in self._scans or not self._scans[module].is_current():
                self._scans[module] = self._scan(module)
            found |= self._scans[module].patches
        return dict(sorted(found.items()))

    def _current_modules(self) -> list[str]:
        if self._imported_count != len(sys.modules):
            imported = list(sys.modules)
            self._modules = [name for name in imported if f"{name}.".startswith(self._prefixes)]
            self._imported_count = len(imported)
        return self._modules

    def _scan(self, module: str) -> _Scan:
        scan = _Scan([], [], {})
        namespace = getattr(sys.modules.get(module), "__dict__", {})
        self._scan_namespace(scan, module, namespace)
        for name, value in list(namespace.items()):
            if issubclass(type(value), type) and value.__module__ == module:
                self._scan_namespace(scan, f"{module}.{name}", vars(value))
        return scan

    def _scan_namespace(self, scan: _Scan, home: str, namespace: Mapping[str, Any]) -> None:
        scan.views.append(namespace.values())
        scan.values.extend(namespace.values())
        for name, value in list(namespace.items()):
            kind = type(value)
            if kind is FunctionType and str(value.__globals__.get("__name__")).startswith(self._prefixes):
                continue  # nearly all of them, and this is the quickest way to tell
            if kind in _FUNCTION_LIKE or issubclass(kind, type):
                bare = without_hooks(value)
                if self._is_patch(bare):
                    scan.patches[f"the patch to {home}.{name}"] = bare

    def _is_patch(self, value: Any) -> bool:
        kind = type(value)
        if kind is FunctionType:
            package = package_of_code(value)
        elif issubclass(kind, type):
            package = package_of(value)
        elif kind in _WRAPPERS:
            return any(self._is_patch(getattr(value, name, None)) for name in ("__func__", "fget", "func"))
        else:
            return False
        return package not in self._packages and _is_programs(package)


@functools.cache
def _is_programs(package: str) -> bool:
    """Whether a package is a part of the program, and not an installed one."""
    if package == "__main__":
        return True
    if package == "jitscope" or is_standard(package):
        return False
    module = sys.modules.get(package)
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return bool(place and "-packages" not in place)
