"""Counts and times the calls of jitted functions."""

from __future__ import annotations

import contextlib
import weakref
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import jax
from jax._src import xla_bridge

from jitscope.frameworks.jax import functions
from jitscope.frameworks.jax.functions import Function
from jitscope.model.vocabulary import EAGER, WAIT
from jitscope.recorder.calls import Targets
from jitscope.recorder.kernels import Work
from jitscope.recorder.timer import timer
from jitscope.recorder.values import cells_of

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.kernels import Kernel
    from jitscope.recorder.session import Session

Place = tuple[str | None, int | None]
Cost = tuple[int | None, int | None]  # FLOPs and bytes


class Calls:
    """Gives each jitted function its kernel, with XLA's estimate of its FLOPs and bytes."""

    def __init__(self, session: Session, hooks: Hooks) -> None:
        self._session = session
        self._targets = Targets(hooks)
        self._waits = session.wants(WAIT)
        self.executables: weakref.WeakKeyDictionary[Any, Function] = weakref.WeakKeyDictionary()
        self._counted: dict[Place, dict[Kernel, Cost | None]] = defaultdict(dict)  # None once variants differ
        self._transformed: set[Place] = set()
        # What was compiled before the recording began has a cost that we have not seen.
        self._saw_all = not xla_bridge.backends_are_initialized()
        hooks.at("jaxlib._jax:PjitFunction", "calls of jitted functions", self._time)

    def _time(self, module: Any, name: str) -> None:
        wait = _wait if self._waits else None
        timer.time_calls(getattr(module, name), self._resolve, self._session.failed, False, True, wait)

    def note_built(self) -> None:
        """Other threads may be waiting for this build, deep in JAX where no hook can see them."""
        target = timer.current_call()
        if type(target).__name__ == "PjitFunction":
            timer.built(self._resolve(target))

    def _resolve(self, target: Any) -> Any:
        return self._targets.kernel_of(target, lambda _: self._kernel(self._function_of(target))).tally

    def note_cost(self, function: Function, executable: Any) -> None:
        """A call does not show which variant it ran, so work is counted only while all variants have the same."""
        if function.is_eager:
            return
        place = function.file, function.line
        if function.name.endswith(functions.TRANSFORMED):  # its calls look like those of the function itself
            self._transformed.add(place)
            for kernel in self._counted.pop(place, {}):
                kernel.flat_work = None
            return
        kernel = self._kernel(function, executable.local_devices()[0])
        if self._saw_all and place not in self._transformed:
            cost = _cost(executable)
            if self._counted[place].setdefault(kernel, cost) == cost:
                kernel.flat_work = Work(*cost, None, True)
            else:
                self._counted[place][kernel] = None
                kernel.flat_work = None

    def _kernel(self, function: Function, device: Any = None) -> Kernel:
        name, file, line, _ = Function(EAGER, None, None) if function.is_eager else function
        if not device and xla_bridge.backends_are_initialized():
            device = jax.local_devices()[0]
        return self._session.kernel(
            function.unit,
            name=name,
            framework="jax",
            file=file,
            line=line,
            unit=function.unit,
            clock="host" if self._waits else "dispatch",
            device=device.device_kind if device and device.platform != "cpu" else None,
        )

    def _function_of(self, target: Any) -> Function:
        """JAX also makes such objects for what is compiled ahead of time, and for what a transformation gives."""
        if "_fun" in vars(target):
            return functions.of_callable(target._fun)
        cells = cells_of(target._cache_miss)
        if "jaxpr" in cells:
            function = functions.of_trace(getattr(cells["jaxpr"], "jaxpr", cells["jaxpr"]).debug_info)
            return function._replace(name=function.name + functions.TRANSFORMED, layers="called")
        call = cells["self"].unsafe_call
        return self.executables.get(call) or Function(call.name, None, None)


def _cost(executable: Any) -> Cost:
    try:
        analysis = executable.cost_analysis()
    except Exception:  # not every backend has one
        return None, None
    return _amount(analysis, "flops"), _amount(analysis, "bytes accessed")


def _amount(analysis: dict[str, float], key: str) -> int | None:
    amount = analysis.get(key, -1)
    return int(amount) if amount >= 0 else None


def _wait(result: Any) -> None:
    with contextlib.suppress(jax.errors.JaxRuntimeError):  # the program gets it where it would have: on first use
        jax.block_until_ready(result)
