"""XLA's passes, from a session of its own profiler round each compile."""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from jitscope.model.vocabulary import CUDA

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.session import Session

_ONE_SESSION = threading.Lock()  # is all that a process may have
_LLVM = ("TaskDispatcher::dispatch", "CompileToPtx", "CompileTargetBinary")


def start(session: Session, platform: str) -> Finish | None:
    from jax._src import profiler
    from jax._src.lib import _profiler

    if any(getattr(profiler._profile_state, name, None) for name in ("profile_session", "session")):  # by version
        return _skip(session, "while jax.profiler was tracing")
    if platform != "cpu" and session.wants(CUDA):
        return _skip(session, "for a GPU under --cuda, since XLA's profiler needs CUPTI too")
    if not _ONE_SESSION.acquire(blocking=False):
        return _skip(session, "while another thread was compiling")
    try:
        options = _profiler.ProfileOptions()
        options.python_tracer_level, options.host_tracer_level, options.enable_hlo_proto = 0, 1, False
        trace = session.passes.aside(_profiler.ProfilerSession, options)
    except BaseException:
        _ONE_SESSION.release()
        raise

    def collect() -> None:
        try:
            data = profiler.ProfileData.from_serialized_xspace(trace.stop())
        finally:
            _ONE_SESSION.release()
        times = defaultdict(list)
        for thread in (thread for plane in data.planes if plane.name.startswith("/host") for thread in plane.lines):
            for tool, name, ns in _passes(thread.events):
                times[tool, name].append(ns)
        for (tool, name), runs in times.items():
            session.passes.add(tool, name, len(runs), round(sum(runs)))

    return lambda _, __: session.passes.aside(collect)


def _skip(session: Session, when: str) -> Finish | None:
    session.warn("no-xla-passes", f"XLA's passes were not timed {when}.")
    return None


def _passes(events: Any) -> Iterator[tuple[str, str, float]]:
    """Own times. The trace also holds waits and kernels, so only what is inside a pipeline counts."""
    opened: list[list[Any]] = []  # the end, the tool of its children, its own tool, its name and its own time
    for event in sorted(events, key=lambda each: (each.start_ns, -each.duration_ns)):
        while opened and opened[-1][0] <= event.start_ns:
            yield from _row(*opened.pop())
        name, outer = event.name, opened[-1][1] if opened else None
        if name.startswith("ThreadpoolListener"):
            continue
        if opened:
            opened[-1][4] -= event.duration_ns
        inner = _pipeline(event)
        tool = "llvm" if name in _LLVM else None if inner or "OpToOpPassAdaptor" in name else outer
        label = (
            "LLVM optimisation and machine code" if tool == "llvm" else re.sub(r"\(anonymous namespace\)::", "", name)
        )
        opened.append([event.start_ns + event.duration_ns, inner or outer, tool, label, event.duration_ns])
    while opened:
        yield from _row(*opened.pop())


def _pipeline(event: Any) -> str | None:
    if event.name == "FusionCompiler::Compile":
        return "mlir"
    is_pipeline = event.name.endswith(")") and "hlo_pass_pipeline" in dict(event.stats).get("_src", "")
    return "xla" if is_pipeline else None


def _row(_: float, __: str | None, tool: str | None, name: str, own: float) -> list[tuple[str, str, float]]:
    return [(tool, name, max(own, 0))] if tool else []
