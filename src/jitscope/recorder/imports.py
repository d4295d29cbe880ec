"""Runs a callback once the program has imported a module. We never import a framework on its behalf."""

from __future__ import annotations

import sys

from jitscope.recorder.timer import timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class ImportWatcher:
    """An entry in `sys.meta_path` that only watches. Modules keep their own spec and loader."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self._on_error = on_error
        self._waiting: dict[str, list[Callable[[ModuleType], None]]] = {}
        self._asking: set[str] = set()
        sys.meta_path.insert(0, self)

    def close(self) -> None:
        self._waiting.clear()
        # A new list, because another thread may be looping over the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def when_imported(self, name: str, callback: Callable[[ModuleType], None]) -> None:
        """Call `callback(module)` once the module has been imported, which may be now."""
        self._waiting.setdefault(name, []).append(callback)
        if sys.modules.get(name) is not None:
            self._announce(name)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._waiting or name in self._asking:
            return None
        self._asking.add(name)  # another finder of this kind may ask us in turn
        try:
            spec = _ask_finders(name, path, target)
        finally:
            self._asking.discard(name)
        if spec and _can_be_hooked(spec.loader):
            self._watch(name, spec.loader)
        return spec

    def _watch(self, name: str, loader: Any) -> None:
        """Hook a loader's `exec_module` until it runs the module `name`."""
        shadowed = vars(loader).get("exec_module")

        def finish(_: object, error: object) -> None:
            if not error:
                self._announce(name)

        def before(module: ModuleType) -> Callable[[object, object], None] | None:
            if module.__name__ != name:  # some loaders serve many modules
                return None
            if shadowed is None:
                del loader.exec_module
            else:
                loader.exec_module = shadowed
            return finish

        loader.exec_module = timer.Hook(loader.exec_module, self._on_error, before, None)

    def _announce(self, name: str) -> None:
        if name not in sys.modules:
            return
        for callback in self._waiting.pop(name, []):
            try:
                callback(sys.modules[name])
            except Exception as error:
                self._on_error(error)


def _ask_finders(name: str, path: Any, target: Any) -> ModuleSpec | None:
    """The spec that the import system would find without us."""
    for finder in list(sys.meta_path):
        if hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, path, target)
            if spec:
                return spec
    return None


def _can_be_hooked(loader: object) -> bool:
    return hasattr(loader, "__dict__") and hasattr(loader, "exec_module")
