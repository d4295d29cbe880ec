"""A torch build is one frame that Dynamo compiles, with what AOT autograd and Inductor do for it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, Any

import torch

from jitscope.frameworks.torch import causes
from jitscope.frameworks.torch.calls import Calls
from jitscope.frameworks.torch.events import Events
from jitscope.model import vocabulary
from jitscope.recorder import adapters
from jitscope.recorder.callsite import called_at, callsite

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Finish

_TORCH = os.path.dirname(torch.__file__) + os.sep
_RESUMED = re.compile(r"(?:torch_dynamo_resume_in_)+(.+?)(?:_at_\d+)*_at_(\d+)")
_FRAMES = "torch._dynamo.convert_frame"


@dataclass
class State:
    """Of a build that is under way."""

    breaks: set[tuple[str | None, int | None]] = field(default_factory=set)
    has_graph: bool = False
    is_first: bool = True


class Adapter(adapters.Adapter):
    def install(self) -> None:
        self._by_id: dict[str, Build] = {}  # by torch's own id, such as "0/1"
        self._units: set[str] = set()
        self._calls = Calls(self.session, self.hooks)
        Events(self.session, self.hooks, self._late_work)
        wrap = self.hooks.wrap_here
        wrap(f"{_FRAMES}:_compile", "builds", self._compile)
        wrap(f"{_FRAMES}:get_and_maybe_log_recompilation_reasons", "the causes of builds", after=self._guards_failed)
        wrap(f"{_FRAMES}:exceeds_recompile_limit", "the recompile limit", after=self._limit_checked)
        wrap("torch._dynamo.output_graph:OutputGraph.call_user_compiler", "untimed graphs", self._has_graph)
        translator = "torch._dynamo.symbolic_convert:InstructionTranslatorBase"
        wrap(f"{translator}.log_graph_break", "graph breaks", self._graph_break)
        # Between two graphs, Dynamo would take our own callbacks for the program's functions.
        self.hooks.at("torch._dynamo.trace_rules:add", "some transparency", lambda rules, _: rules.add("jitscope"))

    @property
    def _current(self) -> Build | None:
        build = self.builds.current
        return build if build and isinstance(build.state, State) else None

    def _compile(self, code: CodeType, _: object, names: Any, *args: Any, compile_id: Any, **__: object) -> Finish:
        build = self._by_id[str(compile_id)] = self.builds.new("torch", *_place(code, names))
        build.state, build.cache, build.can_cache = State(), None, False
        build.signature = causes.signature(code, names)
        if build.unit in self._units:  # unless a guard turns out to have failed
            build.cause = "it is new code, or torch._dynamo.reset() dropped what had been compiled" + called_at()
            build.reason, build.state.is_first = vocabulary.REDEFINED, False
        self._units.add(build.unit)
        finish = self.builds.enter(build, "parse", "Dynamo")

        def end(result: object, error: BaseException | None) -> None:
            falls_back = type(error).__name__ in ("Unsupported", "RecompileLimitExceeded") and not args[3]  # fullgraph
            has_graph, build.state = build.state.has_graph, None
            finish(result, None if falls_back else error)
            if has_graph and not error and build.unit not in self._calls.units:
                self.session.list_untimed(build, "only the graphs of torch.compile's default backend can be seen")

        return end

    def _guards_failed(self, reasons: list[str], args: tuple[Any, ...], _: object) -> None:
        if reasons and (build := self._current):
            words, build.reason = causes.of_guard(reasons[0], args[1].f_locals, args[1].f_globals)
            if args[1].f_code.co_filename.startswith(_TORCH):  # all of torch's own modules share one wrapper
                if build.state.is_first and words.startswith("argument `fn"):
                    build.reason = None
                    return
                words = words.replace("argument `fn", "`module").replace("`args[0]`", "`input`")
            build.cause = words + called_at()

    def _limit_checked(self, verdict: tuple[bool, str], *_: object) -> None:
        if verdict[0] and (build := self._current):
            build.uncompiled = True
            limit = f"torch._dynamo.config.{verdict[1]} ({getattr(torch._dynamo.config, verdict[1])})"
            self.builds.remark(build, "recompile-limit", limit, build.file, build.line)

    def _has_graph(self, *_: object, **__: object) -> None:
        if build := self._current:
            build.state.has_graph = True

    def _graph_break(self, _: object, __: object, reason: str, exc: Any) -> None:
        if (build := self._current) is None:
            return
        stack = getattr(exc, "real_stack", None) or torch._guards.TracingContext.extract_stack()
        own = [frame for frame in stack if not frame.filename.startswith(_TORCH)]
        place = (own[-1].filename, own[-1].lineno) if own else (build.file, build.line)
        if place not in build.state.breaks:
            build.state.breaks.add(place)
            self.builds.remark(build, "graph-break", causes.of_break(reason, exc), *place)

    def _late_work(self, compile_id: str, is_backward: bool) -> Build | None:
        """A backward graph is compiled, and kernels are tuned, when they first run."""
        forward = self._by_id.get(compile_id)
        if not is_backward:
            return forward
        name, *place = (forward.name, forward.file, forward.line) if forward else ("a graph", *callsite())
        build = self.builds.new("torch", f"{name} (backward)", *place)  # type: ignore[arg-type]
        build.cache, build.can_cache = None, False
        if forward:
            build.cause, build.reason = forward.cause, forward.reason
        return build


def _place(code: CodeType, names: dict[str, Any]) -> tuple[str, str | None, int | None]:
    if resumed := _RESUMED.fullmatch(code.co_name):
        return f"{resumed[1]} (after line {resumed[2]})", code.co_filename, int(resumed[2])
    if code.co_filename.startswith(_TORCH) and "fn" in names:  # its wrapper for a module or function of its own
        target = names["fn"]
        return getattr(target, "__name__", type(target).__name__), *callsite()
    return code.co_qualname.rpartition("<locals>.")[2], code.co_filename, code.co_firstlineno
