"""tinyjit's builds and calls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from jitscope.model import causes, vocabulary
from jitscope.recorder import adapters
from jitscope.recorder.callsite import callsite
from jitscope.recorder.changes import calling_site

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish

Types = dict[str, str]  # a C type for each argument


class Adapter(adapters.Adapter):
    def install(self) -> None:
        self._places: WeakKeyDictionary[Any, tuple[str | None, int | None]] = WeakKeyDictionary()
        self._latest_types: WeakKeyDictionary[Any, Types] = WeakKeyDictionary()
        wrap, stepper = self.hooks.wrap, self.builds.stepper
        wrap("tinyjit:Kernel.__init__", "the lines of kernels", self._define)
        wrap("tinyjit:Kernel.specialise", "builds", self._build)
        wrap("tinyjit:generate", "the time for generating C", stepper("codegen", "generating C"))
        wrap("tinyjit:run_compiler", "the time in the C compiler", stepper("compile", "C compiler"))
        wrap("tinyjit:load", "the time for loading", stepper("load", "loading the library"))
        wrap("tinyjit:Kernel.__call__", "calls", self._call)

    def _define(self, kernel: Any, *_: object, **__: object) -> None:
        self._places[kernel] = callsite()

    def _build(self, kernel: Any, types: Types) -> Finish:
        file, line = self._place_of(kernel)
        build = self.builds.new("tinyjit", kernel.name, file, line)
        build.unit = self._unit_of(kernel)
        build.signature = f"({', '.join(types.values())})"
        build.can_cache = False  # tinyjit has no disk cache to switch on
        if kernel in self._latest_types:
            build.reason = vocabulary.ARGUMENTS
            build.explain(_changed_types(self._latest_types[kernel], types).at(calling_site()))
        self._latest_types[kernel] = types
        return self.builds.enter(build)

    def _call(self, kernel: Any, /, **_: object) -> Finish:
        file, line = self._place_of(kernel)
        unit = self._unit_of(kernel)
        row = self.session.kernel(
            unit, name=kernel.name, framework="tinyjit", file=file, line=line, unit=unit, clock="host"
        )
        return row.start_call()

    def _place_of(self, kernel: Any) -> tuple[str | None, int | None]:
        """The line that made the kernel, which is unknown if that was before the recording began."""
        return self._places.get(kernel, (None, None))

    def _unit_of(self, kernel: Any) -> str:
        """What ties a kernel's builds and calls together, in every process."""
        file, line = self._place_of(kernel)
        return f"tinyjit:{file}:{line}:{kernel.name}"


def _changed_types(old: Types, new: Types) -> causes.Cause:
    changes = []
    for name in old | new:
        before, after = old.get(name, "absent"), new.get(name, "absent")
        if before != after:
            changes.append(causes.argument(name, causes.Cause(causes.BECAME, old=before, new=after)))
    if not changes:
        return causes.statement("its arguments came in another order")
    return causes.several(changes)
