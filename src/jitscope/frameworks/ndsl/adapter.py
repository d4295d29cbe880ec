"""Keeps NDSL's work on a program or a stencil within its build, under the names that NDSL gives its steps."""

from __future__ import annotations

import weakref
from importlib import metadata
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jitscope.recorder import adapters
from jitscope.recorder.callsite import callsite

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish

_ORCHESTRATION = "ndsl.dsl.dace.orchestration"
_STENCIL = "ndsl.dsl.stencil"
_WRAPPERS = ("_LazyComputepathFunction", "_LazyComputepathMethod.SDFGEnabledCallable")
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
        self.hooks.wrap(f"{_ORCHESTRATION}:_build_sdfg", "NDSL's share of a build", self._build)
        self.hooks.wrap(f"{_PROGRESS}.__enter__", "NDSL's steps", after=self._begin)
        self.hooks.wrap(f"{_PROGRESS}.__exit__", "NDSL's steps", self._end)
        self.hooks.wrap(f"{_STENCIL}:FrozenStencil.__init__", "NDSL's share of a stencil", self._make_stencil)
        # A cache hit needs no parse, and a wrapper may be older than the recording.
        self.hooks.wrap(f"{_ORCHESTRATION}:_parse_sdfg", "advice for NDSL", self._see_program)
        for wrapper in _WRAPPERS:
            self.hooks.wrap(f"{_ORCHESTRATION}:{wrapper}.__init__", "advice for NDSL", after=self._see_wrapper)

    def _see_wrapper(self, _: object, args: tuple[Any, ...], __: object) -> None:
        self._see_program(args[0].daceprog)

    def _see_program(self, program: Any, /, *_: object, **__: object) -> None:
        dace: Any = self.session.adapters["dace"]
        dace.set_driver(program, "ndsl")

    def _make_stencil(self, _: object, func: Any = None, *__: object, **___: object) -> Finish | None:
        gt4py: Any = self.session.adapters["gt4py"]
        user_calls_the_factory = callsite(past=_STENCIL) == callsite(past="ndsl")
        finish: Finish | None = gt4py.enter_making(func, driver="ndsl", can_set_options=user_calls_the_factory)
        return finish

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
