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
    """A finder that finds nothing itself. Modules keep their own spec and loader."""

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
        self._waiting.setdefault(name, []).append(callback)
        if sys.modules.get(name) is not None:
            self._announce(name)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._waiting or name in self._asking:
            return None
        self._asking.add(name)  # another finder of this kind may ask us in turn
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._asking.discard(name)
        if spec and hasattr(spec.loader, "__dict__") and hasattr(spec.loader, "exec_module"):
            self._watch(name, spec.loader)
        return spec

    def _watch(self, name: str, loader: Any) -> None:
        shadowed = vars(loader).get("exec_module")

        def before(module: ModuleType) -> Callable[[object, object], None] | None:
            if module.__name__ != name:  # some loaders serve many modules
                return None
            if shadowed is None:
                del loader.exec_module
            else:
                loader.exec_module = shadowed
            return lambda _, error: None if error else self._announce(name)

        loader.exec_module = timer.Hook(loader.exec_module, self._on_error, before, None)

    def _announce(self, name: str) -> None:
        if name not in sys.modules:
            return
        for callback in self._waiting.pop(name, []):
            try:
                callback(sys.modules[name])
            except Exception as error:
                self._on_error(error)
