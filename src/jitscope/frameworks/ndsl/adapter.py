"""Keeps NDSL's optimisation of a program within that program's build, under the names that NDSL gives its steps."""

from __future__ import annotations

import weakref
from importlib import metadata
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jitscope.recorder import adapters

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish

_PROGRESS = "ndsl.dsl.dace.utils:DaCeProgress"

# By the start of a label. The others are optimisations.
_STAGES = {"Codegen": "codegen", "Load": "load", "Parse": "parse", "Build finished": "load"}


class Adapter(adapters.Adapter):
    @staticmethod
    def version(module: ModuleType) -> str:
        try:
            return metadata.version("ndsl")
        except metadata.PackageNotFoundError:
            return "unknown"

    def install(self) -> None:
        self._open: weakref.WeakKeyDictionary[Any, Finish] = weakref.WeakKeyDictionary()
        self.hooks.wrap("ndsl.dsl.dace.orchestration:_build_sdfg", "NDSL's share of a build", self._build)
        self.hooks.wrap(f"{_PROGRESS}.__enter__", "NDSL's steps", after=self._begin)
        self.hooks.wrap(f"{_PROGRESS}.__exit__", "NDSL's steps", self._end)

    def _build(self, _: object, sdfg: Any, *__: object) -> Finish | None:
        dace: Any = self.session.adapters["dace"]
        finish: Finish | None = dace.enter(sdfg, "optimize", "NDSL orchestration")
        return finish

    def _begin(self, _: object, args: tuple[Any, ...], __: object) -> None:
        progress, passes = args[0], self.session.passes
        stage = next((stage for start, stage in _STAGES.items() if progress.label.startswith(start)), "optimize")
        if stage != "parse" and (finish := passes.tool("ndsl", stage, progress.label)()):
            self._open[progress] = finish

    def _end(self, progress: Any, *_: object) -> None:
        if finish := self._open.pop(progress, None):
            finish(None, None)
