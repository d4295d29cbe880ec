"""Times the calls of the graphs that Inductor has compiled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from jitscope.model.vocabulary import WAIT
from jitscope.recorder.calls import Targets
from jitscope.recorder.callsite import callsite
from jitscope.recorder.timer import timer

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.kernels import Kernel
    from jitscope.recorder.session import Session

_GRAPH = "torch._inductor.output_code:CompiledFxGraph"


class Calls:
    """Gives each compiled graph its kernel, named after the build that made it."""

    def __init__(self, session: Session, hooks: Hooks) -> None:
        self.units: set[str] = set()  # that have such a graph
        self._session = session
        self._targets = Targets(hooks)
        self._waits = session.wants(WAIT)
        hooks.at(_GRAPH, "calls of compiled graphs", self._time)
        hooks.wrap_here(f"{_GRAPH}.post_compile", "the names of compiled graphs", self._made)

    def _time(self, module: Any, name: str) -> None:
        def resolve(graph: Any) -> Any:
            return self._targets.kernel_of(graph, self._kernel).tally

        wait = _wait if self._waits else None
        timer.time_calls(getattr(module, name), resolve, self._session.failed, False, False, wait)

    def _made(self, graph: Any, *_: object, **__: object) -> None:
        """It has just been compiled, or read from the cache."""
        self._targets.kernel_of(graph, self._kernel)

    def _kernel(self, graph: Any) -> Kernel:
        build = self._session.builds.current
        if build and build.framework == "torch":
            name, file, line = build.name, build.file, build.line
            self.units.add(build.unit)
        else:
            name = "a graph compiled earlier"
            file, line = callsite()
        if graph.fx_kwargs.get("is_backward") and not name.endswith(" (backward)"):
            name += " (backward)"
        unit = f"torch:{file}:{line}:{name}"
        on_gpu = "cuda" in graph.device_types
        on_accelerator = bool(set(graph.device_types) - {"cpu", "meta"})
        is_waited_for = on_gpu and self._waits
        is_async = on_accelerator and not is_waited_for
        return self._session.kernel(
            f"{unit}:{on_gpu}",
            name=name,
            framework="torch",
            file=file,
            line=line,
            unit=unit,
            clock="dispatch" if is_async else "host",
            device=torch.cuda.get_device_name() if on_gpu and torch.cuda.is_initialized() else None,
        )


def _wait(_: object) -> None:
    if torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing():
        torch.cuda.synchronize()
