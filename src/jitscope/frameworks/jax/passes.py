"""XLA's passes, from a session of its own profiler round each compile."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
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
        for thread in _host_threads(data):
            for span in _spans(thread.events):
                if span.tool:
                    times[span.tool, span.name].append(max(span.own_ns, 0))
        for (tool, name), runs in times.items():
            session.passes.add(tool, name, len(runs), round(sum(runs)))

    return lambda _, __: session.passes.aside(collect)


def _skip(session: Session, when: str) -> Finish | None:
    session.warn("no-xla-passes", f"XLA's passes were not timed {when}.")
    return None


def _host_threads(data: Any) -> Iterator[Any]:
    for plane in data.planes:
        if plane.name.startswith("/host"):
            yield from plane.lines


@dataclass
class _Span:
    """An event of the trace. That also holds waits and kernels, so only what is inside a pipeline is a pass."""

    name: str
    tool: str | None  # None unless it is a pass
    tool_within: str | None  # that of the passes inside it
    end_ns: float
    own_ns: float


def _spans(events: Any) -> Iterator[_Span]:
    """One thread's events as they end, each with its own time."""
    stack: list[_Span] = []
    for event in sorted(events, key=lambda each: (each.start_ns, -each.duration_ns)):
        while stack and stack[-1].end_ns <= event.start_ns:
            yield stack.pop()
        if event.name.startswith("ThreadpoolListener"):
            continue
        enclosing_tool = None
        if stack:
            stack[-1].own_ns -= event.duration_ns
            enclosing_tool = stack[-1].tool_within
        stack.append(_span(event, enclosing_tool))
    yield from reversed(stack)


def _span(event: Any, enclosing_tool: str | None) -> _Span:
    name = event.name.replace("(anonymous namespace)::", "")
    pipeline = _pipeline(event)
    tool = enclosing_tool
    if event.name in _LLVM:
        name, tool = "LLVM optimisation and machine code", "llvm"
    elif pipeline or "OpToOpPassAdaptor" in name:  # these only run other passes
        tool = None
    return _Span(name, tool, pipeline or enclosing_tool, event.start_ns + event.duration_ns, event.duration_ns)


def _pipeline(event: Any) -> str | None:
    """The tool whose pipeline of passes this event is, if it is one."""
    if event.name == "FusionCompiler::Compile":
        return "mlir"
    is_pipeline = event.name.endswith(")") and "hlo_pass_pipeline" in dict(event.stats).get("_src", "")
    return "xla" if is_pipeline else None
