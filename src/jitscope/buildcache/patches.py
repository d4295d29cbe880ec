"""Finds the functions and classes from elsewhere that have been put into a framework's modules and classes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from types import FunctionType, GetSetDescriptorType, MethodType, ModuleType, NoneType
from typing import Any, NamedTuple

from jitscope.buildcache.packages import is_standard, module_of, top_level, without_hooks
from jitscope.buildcache.snapshots import Snapshot
from jitscope.recorder.timer import timer

# The attribute in which each kind of wrapper holds its function.
_WRAPPED: dict[type, str] = {
    staticmethod: "__func__",
    classmethod: "__func__",
    MethodType: "__func__",
    property: "fget",
}
_WRAPPED |= {functools.partial: "func", functools.partialmethod: "func"}
_FUNCTION_LIKE = {FunctionType, timer.Hook, *_WRAPPED}
_DATA = {NoneType, bool, int, str, tuple, list, dict, frozenset, ModuleType, GetSetDescriptorType}


class Scan(NamedTuple):
    """What a module and the classes that it defines held at one moment, and the patches among that."""

    contents: list[tuple[Any, dict[str, Any]]]  # the module and each class, with a copy of its namespace
    snapshot: Snapshot
    patches: dict[str, Any]  # by their labels


@functools.cache
def is_programs(module: str) -> bool:
    """Whether a module is a part of the program, and not of an installed package."""
    package = top_level(module)
    if package == "__main__":
        return True
    if package == "jitscope" or is_standard(package):
        return False
    imported = sys.modules.get(package)
    place = getattr(imported, "__file__", None) or next(iter(getattr(imported, "__path__", ())), None)
    return bool(place and "-packages" not in place)


class Patches:
    """The patches to the modules that `is_scanned` picks.

    `is_patcher` picks the modules whose code is a patch when it is found there, and not an ordinary import.
    """

    def __init__(self, is_scanned: Callable[[str], bool], is_patcher: Callable[[str], bool]) -> None:
        self._is_scanned = functools.cache(is_scanned)
        self._is_patcher = functools.cache(is_patcher)
        self._scans: dict[str, Scan] = {}
        self._modules: list[str] = []
        self._imported_count = 0  # the size of `sys.modules` when those were listed

    def find(self) -> dict[str, Any]:
        """The patches as they are now, by their labels."""
        return patches_in(self.scans().values())

    def scans(self) -> dict[str, Scan]:
        """The scan of each module as it is now. That of an unchanged module is the same object as before."""
        for module in self.modules():
            if module not in self._scans or not self._scans[module].snapshot.is_current():
                self._scans[module] = self._scan(module)
        return {module: self._scans[module] for module in self._modules}

    def modules(self) -> list[str]:
        """The names of those that are scanned, and loaded now."""
        if self._imported_count != len(sys.modules):
            imported = list(sys.modules)
            self._modules = list(filter(self._is_scanned, imported))
            self._imported_count = len(imported)
        return self._modules

    def _scan(self, name: str) -> Scan:
        scan = Scan([], Snapshot(), {})
        module = sys.modules.get(name)
        if module is None:
            return scan
        self._scan_namespace(scan, name, module, module)
        for attribute, value in list(vars(module).items()):
            if issubclass(type(value), type) and value.__module__ == name:
                self._scan_namespace(scan, f"{name}.{attribute}", value, module)
        return scan

    def _scan_namespace(self, scan: Scan, home: str, holder: Any, module: ModuleType) -> None:
        content = dict(vars(holder))
        scan.contents.append((holder, content))
        scan.snapshot.add(vars(holder).values())
        own_globals = vars(module)
        for name, value in content.items():
            kind = type(value)
            is_plainly_no_patch = kind in _DATA or (kind is FunctionType and value.__globals__ is own_globals)
            if not is_plainly_no_patch and self.is_patch(value):
                scan.patches[f"the patch to {home}.{name}"] = without_hooks(value)

    def is_patch(self, value: Any) -> bool:
        if issubclass(type(value), type):
            return self._is_patcher(module_of(value))
        if type(value) not in _FUNCTION_LIKE:
            return callable(value) and self._is_patcher(module_of(type(value)))
        bare = without_hooks(value)
        if type(bare) is FunctionType:
            return self._is_patcher(str(bare.__globals__.get("__name__")))
        return self.is_patch(getattr(bare, _WRAPPED.get(type(bare), "func"), None))


def patches_in(scans: Iterable[Scan]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for scan in scans:
        found |= scan.patches
    return dict(sorted(found.items()))
