"""Times the calls that Python makes to Numba's functions, and lists those that cannot be seen."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.numba import definitions
from jitscope.frameworks.numba.definitions import Definition
from jitscope.recorder.calls import Targets
from jitscope.recorder.timer import timer

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.kernels import Kernel
    from jitscope.recorder.session import Session


def of_ufunc(dispatcher: Any, decorator: str) -> Definition:
    return Definition(dispatcher.py_func, decorator, dispatcher.targetoptions)


def of_stencil(stencil: Any) -> Definition:
    return Definition(stencil.kernel_ir.func_id.func, "stencil", stencil.options)


class Calls:
    """Puts the timer on each type of callable that Numba makes, and gives each such object its kernel."""

    def __init__(self, session: Session, hooks: Hooks) -> None:
        self._session = session
        self._targets = Targets(hooks)
        self._types: set[type] = set()
        self._time(hooks, "numba.core.registry:CPUDispatcher", self._of_dispatcher, reenters=False)
        # A ufunc hands a pandas or xarray argument the call, and is then called again with the bare array.
        self._time(hooks, "numba.np.ufunc.dufunc:DUFunc", self._of_dufunc, reenters=True)
        self._time(hooks, "numba.np.ufunc.gufunc:GUFunc", self._of_gufunc, reenters=True)
        self._time(hooks, "numba.stencils.stencil:StencilFunc", of_stencil, reenters=False)
        for method in ("reduce", "accumulate", "reduceat", "outer", "at"):
            hooks.wrap(f"numba.np.ufunc.dufunc:DUFunc.{method}", f"calls of ufunc.{method}", self._ufunc_method)

    def time_dispatchers(self, cls: type) -> None:
        """Subclasses do not inherit the timing, so each is added when it first appears."""
        if cls not in self._types:
            self._time_type(cls, self._of_dispatcher, reenters=False)

    def list_untimed(self, definition: Definition, why: str) -> None:
        self._session.wake(self._kernel(definition, why))

    def _time(self, hooks: Hooks, point: str, define: Callable[[Any], Definition], reenters: bool) -> None:
        def place(module: Any, name: str) -> None:
            self._time_type(getattr(module, name), define, reenters)

        hooks.at(point, f"calls of {point.partition(':')[2]} objects", place)

    def _time_type(self, cls: type, define: Callable[[Any], Definition], reenters: bool) -> None:
        self._types.add(cls)
        timer.time_calls(cls, lambda target: self._resolve(target, define).tally, self._session.failed, reenters)

    @staticmethod
    def _of_dispatcher(dispatcher: Any) -> Definition:
        return definitions.of_dispatcher(dispatcher)[0]

    @staticmethod
    def _of_dufunc(ufunc: Any) -> Definition:
        return of_ufunc(ufunc._dispatcher, "vectorize")

    @staticmethod
    def _of_gufunc(ufunc: Any) -> Definition:
        return of_ufunc(ufunc._dispatcher, "guvectorize")

    def _resolve(self, target: Any, define: Callable[[Any], Definition]) -> Kernel:
        def make(_: object) -> Kernel:
            definition = define(target)
            return self._kernel(definition, "a generator works between calls" if definition.generator else None)

        return self._targets.kernel_of(target, make)

    def _kernel(self, definition: Definition, untimed: str | None) -> Kernel:
        return self._session.kernel(
            f"{definition.key}:{untimed}",
            name=definition.name,
            framework="numba",
            file=definition.file,
            line=definition.line,
            unit=definition.unit,
            clock=None if untimed else "host",
            unseen=untimed,
        )

    def _ufunc_method(self, ufunc: Any, /, *_: object, **__: object) -> Finish:
        return self._resolve(ufunc, self._of_dufunc).start_call()
