"""Follows a JAX build from its trace, through lowering, to XLA. The three may happen at different moments."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple
from zlib import crc32

from jax._src import core

from jitscope.frameworks.jax import causes, compiler, functions
from jitscope.frameworks.jax.calls import Calls
from jitscope.frameworks.jax.functions import Function
from jitscope.frameworks.jax.history import History
from jitscope.model import vocabulary
from jitscope.recorder import adapters
from jitscope.recorder.callsite import called_at, own_callsite
from jitscope.recorder.timer import timer

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Finish

_PJIT, _PXLA = "jax._src.pjit", "jax._src.interpreters.pxla"
_LOWERING = "lowering to StableHLO"
_SHOWN = 12  # types in a signature


@dataclass
class _Trace:
    """What is known of a jaxpr."""

    function: Function
    build: Build | None = None  # until it has been lowered
    placements: Sequence[Any] | None = None  # of its arguments, when it was last lowered


class _Arguments(NamedTuple):
    placed: Sequence[Any] = ()
    donated: Sequence[bool] = ()


class _Origin(NamedTuple):
    """What a jaxpr was rewritten from, on its way to being lowered."""

    jaxpr: weakref.ref[Any]
    arguments: _Arguments | None


class _Thread(threading.local):
    """What one hook leaves for the next."""

    key: Sequence[Any] = ()
    arguments = _Arguments()


class Adapter(adapters.Adapter):
    """A build's `state` is its `Function`. It is a draft until XLA has it, and void until something was not cached."""

    def install(self) -> None:
        self._traces: weakref.WeakKeyDictionary[Any, _Trace] = weakref.WeakKeyDictionary()
        self._origins: weakref.WeakKeyDictionary[Any, _Origin] = weakref.WeakKeyDictionary()
        self._lowered: weakref.WeakKeyDictionary[Any, Build] = weakref.WeakKeyDictionary()
        self._thread = _Thread()
        self._calls = Calls(self.session, self.hooks)
        self._history = History()
        compiler.install(self.session, self.hooks, self._calls)
        wrap = self.hooks.wrap_here
        wrap(f"{_PJIT}:_infer_params_cached", "the causes of builds", after=self._looked_up)
        wrap(f"{_PJIT}:_infer_params", "rejected calls", self._slow_call)
        wrap(f"{_PJIT}:_trace_for_jit", "the time for tracing", self._trace)
        wrap(f"{_PJIT}:_resolve_and_lower", "changes of placement", self._placed)
        for name in ("lower_jaxpr", "convert_const_himutables"):
            wrap(f"jax._src.interpreters.partial_eval:{name}", "the causes of builds", self._expand, optional=True)
        wrap(f"{_PJIT}:_finalize_lojax", "the causes of builds", self._finalize, optional=True)  # since 0.12.2
        wrap(f"{_PXLA}:lower_sharding_computation", "builds", self._lower)
        wrap(f"{_PXLA}:MeshComputation.compile", "the time for compiling", self._compile)
        wrap("jax._src.interpreters.mlir:lower_jaxpr_to_module", "builds that are only lowered", self._really_lower)
        wrap("jax._src.xla_bridge:_init_backend", "the time for starting JAX", self._start_backend)

    def _in_trace(self) -> bool:
        frame = self.builds.frame
        return frame is not None and frame.build.framework == "jax"

    def _slow_call(self, function: Any, *_: object) -> Finish | None:
        """A call that is only staged, or whose arguments or trace are refused, never reaches the kernel."""
        target = timer.current_call()
        if self._in_trace() or getattr(target, "_fun", None) is not function:
            return None
        return lambda _, error: timer.discard_call(target) if error or _is_staging() else None

    def _looked_up(self, entry: Any, args: Sequence[Any], _: object) -> None:
        """Every call that misses JAX's fast path comes here."""
        if self._in_trace():
            return
        if entry.pjit_params is None:
            self._thread.key = args[1:]
        elif (jaxpr := entry.pjit_params.params["jaxpr"]) not in self._traces:
            self._traces[jaxpr] = _Trace(functions.of_callable(args[0]))

    def _trace(self, traced: Any, _: object, __: object, debug_info: Any, avals: Any, *___: object) -> Finish | None:
        if self._in_trace():
            return None
        function, key = functions.of_callable(traced), self._thread.key
        self._thread.key = ()
        if function.is_eager and _is_staging():
            return None
        build = self._new(function, avals)
        finish = self._enter(build, "parse", "tracing")

        def end(result: Any, error: BaseException | None) -> None:
            jaxpr = None if error else result.params["jaxpr"]
            build.discarded = jaxpr is not None and jaxpr in self._traces  # only the wrapper was new
            try:
                if not build.discarded and jaxpr is not None:
                    self._traces[jaxpr] = _Trace(function, build)
                if not build.discarded and not function.is_eager and key:
                    names = debug_info.arg_names or ()
                    self._give(
                        build, self.session.passes.aside(self._history.explain_trace, function, traced, key, names)
                    )
            finally:
                finish(result, error)

        return end

    def _placed(self, arguments: Any, *_: object, donated_invars: Sequence[bool] = (), **__: object) -> Finish:
        self._thread.arguments = _Arguments(arguments, donated_invars)
        return lambda _, __: setattr(self._thread, "arguments", _Arguments())

    def _expand(self, jaxpr: Any, *_: object) -> Finish | None:
        """JAX replaces high-level operations, such as those of `jax_remat3`, by tracing the jaxpr once more."""
        return None if self._in_trace() else self._rewrite(jaxpr, None, lambda result: result[0])

    def _finalize(self, placed: Any, jaxpr: Any, *options: Any) -> Finish:
        """JAX drops the inputs that the function does not use."""
        *_, donated, _ = options
        return self._rewrite(jaxpr, _Arguments(placed, donated), lambda result: result.jaxpr)

    def _rewrite(self, jaxpr: Any, arguments: _Arguments | None, rewritten: Callable[[Any], Any]) -> Finish:
        original = self._origin_of(jaxpr)
        trace = self._traces.get(original)
        finish = self._enter(trace.build, "codegen", _LOWERING) if trace and trace.build else None

        def end(result: Any, error: BaseException | None) -> None:
            if finish:
                finish(result, error)
            if not error:
                self._origins[rewritten(result)] = _Origin(weakref.ref(original), arguments)

        return end

    def _origin_of(self, jaxpr: Any) -> Any:
        origin = self._origins.get(jaxpr)
        return (origin.jaxpr() if origin else None) or jaxpr

    def _lower(self, jaxpr: Any, *_: object, **__: object) -> Finish:
        origin = self._origins.get(jaxpr)
        placements = causes.placements_of(*(origin.arguments if origin else None) or self._thread.arguments)
        jaxpr = self._origin_of(jaxpr)
        info = getattr(jaxpr, "jaxpr", jaxpr).debug_info
        avals, names = jaxpr.in_avals, info.arg_names or ()
        known = self._traces.get(jaxpr)
        trace = known or self._traces.setdefault(jaxpr, _Trace(_derived(jaxpr, info)))
        build, trace.build = trace.build, None
        is_first = build is not None or known is None
        build = build or self._new(trace.function, avals)
        if trace.function.is_eager:
            name = trace.function.name if known is None else info.func_name
            self._give(build, self._history.explain_eager((build.file, build.line), name, avals, names))
        elif known is None:
            self._give(build, self._history.explain_derived(trace.function, avals, names or [""]))
        elif not is_first:
            self._give(build, causes.of_placement(trace.placements, placements, names))
        trace.placements = placements
        finish = self._enter(build, "codegen", _LOWERING)

        def end(computation: Any, error: BaseException | None) -> None:
            finish(computation, error)
            if not error:
                self._lowered[computation] = build

        return end

    def _really_lower(self, *_: object, **__: object) -> None:
        if self._in_trace() and self.builds.current:
            self.builds.current.discarded = False

    def _compile(self, computation: Any, compiler_options: object = None, **devices: object) -> Finish | None:
        is_custom = compiler_options is not None or any(each is not None for each in devices.values())
        if computation._executable is not None and not is_custom:
            return None
        build = self._lowered.get(computation)
        if build is None:  # lowered before the recording began
            build = self._new(Function(computation._name, *own_callsite()), ())
        elif not build.uncompiled:
            signature, build = build.signature, self._new(build.state, ())
            build.signature = signature
            self._give(build, ("it was compiled again with other compiler options", vocabulary.OPTIONS))
        self._lowered[computation] = build
        finish = self._enter(build, "load", "preparing the executable")

        def end(executable: Any, error: BaseException | None) -> None:
            finish(executable, error)
            if not error:
                self._calls.executables[executable.unsafe_call] = build.state
                self._calls.note_built()

        return end

    def _start_backend(self, *_: object) -> Finish:
        return self.builds.step("setup", "starting JAX's backend") or self.builds.wait()

    def _new(self, function: Function, avals: Sequence[Any]) -> Build:
        types = ", ".join([aval.str_short() for aval in avals[:_SHOWN]] + ["..."] * (len(avals) > _SHOWN))
        if function.is_eager:
            build = self.builds.new("jax", vocabulary.EAGER, *own_callsite())
        else:
            build = self.builds.new("jax", function.name, function.file, function.line)
        build.signature = f"{function.name * function.is_eager}({types})"
        build.unit, build.state, build.cache = function.unit, function, None
        build.uncompiled = build.discarded = True
        return build

    @staticmethod
    def _give(build: Build, cause: causes.Cause | None) -> None:
        if cause:
            words, build.reason = cause
            is_placed = build.state.is_eager or " (called at " in words
            build.cause = words + ("" if is_placed else called_at())

    def _enter(self, build: Build, stage: str, step: str) -> Finish:
        """Jitted functions that are called during a build are only traced, so they do not count as calls."""
        finish, was_busy = self.builds.enter(build, stage, step), timer.set_busy(True)

        def end(result: object, error: BaseException | None) -> None:
            timer.set_busy(was_busy)
            build.discarded &= error is None
            finish(result, error)

        return end


def _is_staging() -> bool:
    """Whether a call now would only add to some other function's jaxpr."""
    trace = core.trace_ctx.trace
    while trace is not None and type(trace).__name__ != "DynamicJaxprTrace":
        trace = getattr(trace, "parent_trace", None)
    return trace is not None


def _derived(jaxpr: Any, debug_info: Any) -> Function:
    """A jaxpr that no trace gave. Its operations tell a forward pass from a backward one, whatever the shapes."""
    function = functions.of_trace(debug_info)
    operations = crc32(" ".join([each.primitive.name for each in jaxpr.eqns]).encode())
    shape = f"{len(jaxpr.in_avals)},{operations:x},{len(jaxpr.out_avals)}"
    return (
        function if function.is_eager else function._replace(name=function.name + functions.TRANSFORMED, layers=shape)
    )
