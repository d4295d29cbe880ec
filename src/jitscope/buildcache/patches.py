"""Finds the functions and classes of the program's own that it has put into a framework's modules and classes."""

from __future__ import annotations

import functools
import operator
import sys
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from jitscope.buildcache.walker import is_standard, package_of, package_of_code, without_hooks
from jitscope.recorder.timer import timer

_WRAPPERS = {staticmethod, classmethod, property, functools.partial, functools.partialmethod}
_KINDS = {FunctionType, timer.Hook, *_WRAPPERS}


class _Scan(NamedTuple):
    values: list[Any]
    classes: list[type]  # those that are defined there
    patches: dict[str, Any]


class Patches:
    """Those that an installed package makes cannot be told from the framework's own imports."""

    def __init__(self, packages: frozenset[str]) -> None:
        self._packages, self._prefixes = packages, tuple(f"{each}." for each in packages)
        self._scans: dict[ModuleType | type, _Scan] = {}

    def find(self) -> dict[str, Any]:
        """By their labels."""
        modules = list(sys.modules.items())
        holders = [each for name, each in modules if name.startswith(self._prefixes) or name in self._packages]
        found: dict[str, Any] = {}
        for holder in holders:
            scan, values = self._scans.get(holder), getattr(holder, "__dict__", {}).values()
            if scan is None or len(values) != len(scan.values) or not all(map(operator.is_, values, scan.values)):
                scan = self._scans[holder] = self._scan(holder)
            holders += scan.classes  # type: ignore[arg-type]
            found |= scan.patches
        return dict(sorted(found.items()))

    def _scan(self, holder: Any) -> _Scan:
        namespace, is_module = dict(getattr(holder, "__dict__", {})), issubclass(type(holder), ModuleType)
        home = namespace.get("__name__") if is_module else f"{holder.__module__}.{holder.__qualname__}"
        scan = _Scan(list(namespace.values()), [], {})
        for name, value in namespace.items():
            kind = type(value)
            if kind is FunctionType and str(value.__globals__.get("__name__")).startswith(self._prefixes):
                continue  # nearly all of them, and this is the quickest way to tell
            if issubclass(kind, type) and str(value.__module__).startswith(self._prefixes):
                scan.classes.extend([value] * (is_module and value.__module__ == home))
            elif kind not in _KINDS and not issubclass(kind, type):
                continue
            elif self._is_foreign(value := without_hooks(value)):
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
