"""Hooks the ways into a DaCe build and its way to a library, and hands what it does to that build's attempt."""

from __future__ import annotations

import functools
import inspect
from _thread import _local
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from dace.frontend.python.parser import DaceProgram
from dace.transformation.passes import simplify

from jitscope.buildcache import reporting
from jitscope.buildcache.interception import intercept
from jitscope.buildcache.manifest import Manifest, UntrackableError
from jitscope.frameworks.dace.caching import programs, settings
from jitscope.frameworks.dace.caching.folders import FolderLock
from jitscope.frameworks.dace.caching.following import Following
from jitscope.frameworks.dace.caching.parsing import ParserHooks
from jitscope.frameworks.dace.caching.pipelines import PipelineAttempt, PipelineRequest
from jitscope.frameworks.dace.caching.programs import Arguments, Order, ProgramAttempt, SkipBuild
from jitscope.frameworks.dace.caching.values import Values
from jitscope.recorder import session

if TYPE_CHECKING:
    from jitscope.buildcache.backends import Rule
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.dace.adapter import Adapter
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_PROGRAM = "dace.frontend.python.parser:DaceProgram"
_MEASURES = "the cache"


class _SdfgCompile:
    """A call of `SDFG.compile`. It locks its build folder once it starts to write there."""

    def __init__(self) -> None:
        self.lock: FolderLock | None = None


class _Thread(_local):
    compile: _SdfgCompile | None = None


class Cache:
    """DaCe's side of the build cache, which is also the `Backend` of the frameworks on top of DaCe."""

    def __init__(self, runtime: Runtime, rules: Sequence[Rule]) -> None:
        self._runtime = runtime
        self._rules = rules
        self._following = Following()
        self._thread = _Thread()

    def install(self, hooks: Hooks) -> None:
        intercept(hooks, f"{_PROGRAM}.__call__", self._call_program)
        intercept(hooks, f"{_PROGRAM}.compile", self._compile_program)
        ParserHooks(self._runtime, self._rules, self._following).install(hooks)
        hooks.wrap("dace.sdfg.nodes:LibraryNode.expand", _MEASURES, self._expanding)
        hooks.wrap("dace.sdfg.sdfg:SDFG.compile", _MEASURES, self._compiling_sdfg)
        hooks.wrap("dace.codegen.compiler:generate_program_folder", _MEASURES, self._writing)
        hooks.wrap("dace.codegen.compiler:configure_and_compile", _MEASURES, self._compiling_source)
        hooks.wrap_here("dace.codegen.targets.cuda:CUDACodeGen.cmake_options", _MEASURES, after=self._configuring_cuda)
        hooks.wrap("dace.codegen.compiler:get_program_handle", _MEASURES, after=self._loaded)
        intercept(hooks, "dace.codegen.compiler:load_precompiled_sdfg", self._load_folder)

    # The ways into a build

    def _call_program(self, original: Any, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self._following.attempt, PipelineAttempt):
            self._following.attempt.refuse("the function runs a program, which a hit would not")
        call = Arguments(args, kwargs)
        with self._following.build(ProgramAttempt(self._runtime, self._rules, Order(program, {}, call))):
            try:
                return original(program, *args, **kwargs)
            except SkipBuild as skip:
                loaded = skip.loaded
            arguments = programs.adopt(program, call, loaded)
        return loaded.compiled(**arguments)

    def _compile_program(self, original: Any, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        make = functools.partial(original, program, *args, **kwargs)
        if isinstance(self._following.attempt, PipelineAttempt):
            return make()
        extras = {"the simplify option of compile()": kwargs.get("simplify")}
        refusal = "`save=True` asks for the parsed SDFG as a file" if kwargs.get("save") else None
        return self.build(program, make, lambda compiled: compiled, extras, refusal)

    def build(
        self,
        program: Any,
        make: Callable[[], Any],
        use: Callable[[Any], Any],
        extras: dict[str, Any],
        refusal: str | None = None,
    ) -> Any:
        with self._following.build(ProgramAttempt(self._runtime, self._rules, Order(program, extras, refusal=refusal))):
            try:
                return make()
            except SkipBuild as skip:
                compiled = skip.loaded.compiled
        return use(compiled)

    def run_pipeline(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        arguments = _by_name(function, args, kwargs)
        is_part_of_another = isinstance(self._following.attempt, PipelineAttempt)
        if arguments is None or is_part_of_another:
            return function(*args, **kwargs)
        attempt = PipelineAttempt(self._runtime)
        with self._following.build(attempt), _recorded_as_one_build(function, arguments):
            hit = attempt.look_up(lambda: PipelineRequest(self._runtime.leases, self._rules, function, arguments))
            if hit:
                return hit.result.compiled
            result = function(*args, **kwargs)
            attempt.store(result)
            return result

    codegen_inputs = staticmethod(settings.codegen_manifest)

    def graph_inputs(self, options: dict[str, Any]) -> Manifest:
        values = Values(self._rules)
        values.add("the options", options, running=True)  # which may hold passes
        values.add("the code of simplify's passes", simplify.SIMPLIFY_PASSES, running=True)
        values.add_patches()
        values.finish()
        if values.refusal:
            raise UntrackableError(values.refusal)
        return values.manifest | settings.parse_manifest()

    # From an SDFG to a library

    def _expanding(self, node: Any, /, *_: object, **__: object) -> None:
        if self._following.attempt:
            self._following.attempt.observe(lambda request: request.expanding(node))
        for attempt in self._following.nested:
            attempt.refuse("a library node is expanded while it is parsed")

    def _compiling_sdfg(self, *_: object, **__: object) -> Finish:
        current = _SdfgCompile()
        outer, self._thread.compile = self._thread.compile, current

        def finish(_: object, __: object) -> None:
            self._thread.compile = outer
            if current.lock:
                current.lock.release()

        return finish

    def _writing(self, sdfg: Any, code_objects: list[Any], out_path: str, *_: object, **__: object) -> None:
        current = self._thread.compile
        if current and current.lock is None:  # also for a build that is not cached, which could spoil one that is
            current.lock = FolderLock(self._runtime.leases, out_path)
        if self._following.attempt:
            self._following.attempt.observe(lambda request: request.writing(code_objects))

    def _compiling_source(self, *_: object, **__: object) -> None:
        attempt = self._following.attempt
        if attempt and attempt.is_building:
            lock = self._thread.compile.lock if self._thread.compile else None
            attempt.observe(lambda request: request.compiling(lock))
        elif attempt or _is_daces_build():
            reporting.Outcome().refused("its SDFG is compiled by hand, outside a `jitscope.cached_build` function")

    def _configuring_cuda(self, cmake_options: list[str], *_: object) -> None:
        if self._following.attempt:
            self._following.attempt.observe(lambda request: request.configuring_cuda(cmake_options))

    def _loaded(self, compiled: Any, *_: object) -> None:
        attempt = self._following.attempt
        if attempt and attempt.is_building:
            attempt.loaded(compiled)

    def _load_folder(self, original: Any, /, folder: Any, *args: Any, **kwargs: Any) -> Any:
        """NDSL drops the library that it has built, and loads it again. Reading its SDFG for that takes long."""
        attempt = self._following.attempt
        is_given_sdfg = bool(args or kwargs)
        built = attempt.take_library(folder) if isinstance(attempt, ProgramAttempt) and not is_given_sdfg else None
        return built or original(folder, *args, **kwargs)


def _is_daces_build() -> bool:
    """Whether the recorded build is DaCe's own. gt4py.next compiles SDFGs too, and has its own cache for them."""
    build = reporting.current_build()
    return build is not None and build.framework == "dace"


def _by_name(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """A call's arguments by their names, or None if they do not fit the function."""
    try:
        return dict(inspect.signature(function).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        return None


@contextmanager
def _recorded_as_one_build(function: Any, arguments: dict[str, Any]) -> Iterator[None]:
    """Record a pipeline as one build. It is named after the program that it is given, if there is just one."""
    adapter = session.active.adapters.get("dace") if session.active else None
    if adapter is None:
        yield
        return
    given = [each.f for each in arguments.values() if isinstance(each, DaceProgram)]
    finish = cast("Adapter", adapter).enter_pipeline(given[0] if len(given) == 1 else function)
    try:
        yield
    except BaseException as error:
        finish(None, error)
        raise
    finish(None, None)
