"""Records a build for each variant of a function from `actx.compile`.

Only a call that needs a new variant is a build. Any other is only noted while it runs.
"""

from __future__ import annotations

from _thread import _local
from functools import partial
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any
from zlib import crc32

from jitscope.frameworks.arraycontext import causes, steps
from jitscope.recorder.callsite import is_library, own_callsite
from jitscope.recorder.changes import calling_site

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds, Finish
    from jitscope.recorder.hooks import Hooks

_COMPILE = "arraycontext.impl.pytato.compile"
_CALLER = f"{_COMPILE}:BaseLazilyCompilingFunctionCaller"
_MAX_WRAPPERS = 32


class _Call:
    """A call of a compiled function that is under way."""

    __slots__ = ("args", "caller", "end_build", "end_step", "is_traced", "kwargs")

    def __init__(self, caller: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.caller = caller
        self.args = args
        self.kwargs = kwargs
        self.end_build: Finish | None = None
        self.end_step: Finish | None = None
        self.is_traced = False


class _Thread(_local):
    def __init__(self) -> None:
        self.calls: list[_Call] = []


class Functions:
    def __init__(self, hooks: Hooks, builds: Builds) -> None:
        self._builds = builds
        self._thread = _Thread()
        self._latest: dict[str, causes.Variant] = {}  # by unit
        hooks.wrap(f"{_CALLER}.__call__", "the builds of compiled functions", self._call)
        hooks.wrap(f"{_COMPILE}:_get_f_placeholder_args", "the time for tracing", self._trace)
        hooks.wrap_overrides(_CALLER, "the time after tracing", {"_dag_to_compiled_func": self._lower})

    def _call(self, caller: Any, /, *args: Any, **kwargs: Any) -> Finish:
        call = _Call(caller, args, kwargs)
        if not caller.program_cache:
            self._begin(call)
        self._thread.calls.append(call)
        return self._end_call

    def _end_call(self, result: object, error: BaseException | None) -> None:
        call = self._thread.calls.pop()
        if call.end_step:
            call.end_step(result, error)
        if call.end_build:
            call.end_build(result, error)

    def _trace(self, *_: object, **__: object) -> None:
        """An argument is becoming a placeholder, so no variant fitted."""
        calls = self._thread.calls
        if calls and not calls[-1].end_build:
            self._begin(calls[-1])

    def _lower(self, *_: object, **__: object) -> Finish | None:
        """Tracing is over. A subclass may call its base's method, which is then passed over."""
        self._trace()  # a call without arguments has made no placeholder
        calls = self._thread.calls
        if not calls or not calls[-1].end_build or calls[-1].is_traced:
            return None
        call = calls[-1]
        call.is_traced = True
        self._next_step(call, steps.PREPARING)
        return lambda _, __: self._next_step(call, steps.FIRST_LAUNCH)

    def _next_step(self, call: _Call, step: tuple[str, str]) -> None:
        if call.end_step:
            call.end_step(None, None)
        call.end_step = self._builds.step(*step)

    def _begin(self, call: _Call) -> None:
        if not hasattr(call.caller.actx, "queue"):  # the context for JAX, whose own adapter records it
            return
        variant = causes.Variant(call.caller, call.args, call.kwargs)
        build = self._new(call.caller)
        build.signature = variant.signature
        if build.unit in self._latest:
            cause, build.reason = causes.explain(self._latest[build.unit], variant, _parameters(call.caller.f))
            build.explain(cause.at(calling_site()))
        self._latest[build.unit] = variant
        call.end_build = self._builds.enter(build)
        self._next_step(call, steps.TRACING)

    def _new(self, caller: Any) -> Build:
        """A build at the function's definition, or, if a library defines it, at the user's line that led here."""
        function = _unwrapped(caller.f)
        name = function.__name__ if type(function) is FunctionType else type(function).__name__
        body = function if type(function) is FunctionType else type(function).__call__
        code = getattr(body, "__code__", None)
        if code and not is_library(body.__module__, code.co_filename):
            build = self._builds.new(steps.FRAMEWORK, name, code.co_filename, code.co_firstlineno)
            build.unit += f":{crc32(code.co_code + ascii(code.co_names).encode()):x}"  # lambdas may share a line
            return build
        build = self._builds.new(steps.FRAMEWORK, name, *own_callsite())
        build.set_library_kernel(str(build.id))
        earlier_units = (unit for unit, variant in self._latest.items() if variant.caller() is caller)
        build.unit = next(earlier_units, build.unit)
        return build


def _parameters(function: Any) -> tuple[str, ...]:
    """The names of the positional arguments of a plain function or a method."""
    if type(function) is MethodType:
        return _parameters(function.__func__)[1:]
    if type(function) is not FunctionType:
        return ()
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def _unwrapped(function: Any) -> Any:
    """The function inside partials, bound methods and decorators."""
    for _ in range(_MAX_WRAPPERS):
        if isinstance(function, partial):
            function = function.func
        elif type(function) is MethodType:
            function = function.__func__
        elif type(function) is FunctionType and "__wrapped__" in vars(function):
            function = vars(function)["__wrapped__"]
        else:
            break
    return function
