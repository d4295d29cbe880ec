"""Hooks DaCe, and hands what it does to the attempt that is under way on that thread."""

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
from jitscope.buildcache.states import Failed
from jitscope.frameworks.dace.caching import nested, programs, settings
from jitscope.frameworks.dace.caching.folders import FolderLock
from jitscope.frameworks.dace.caching.functions import Preprocessed
from jitscope.frameworks.dace.caching.nested import NestedAttempt, NestedCall
from jitscope.frameworks.dace.caching.pipelines import PipelineAttempt, PipelineRequest
from jitscope.frameworks.dace.caching.programs import Arguments, Order, ProgramAttempt, SkipBuild
from jitscope.frameworks.dace.caching.sources import ORIGIN, Parse, dry_run
from jitscope.frameworks.dace.caching.values import Values
from jitscope.recorder import session

if TYPE_CHECKING:
    from jitscope.buildcache.backends import Rule
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.dace.adapter import Adapter
    from jitscope.frameworks.dace.caching.sources import DryRun
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_PROGRAM = "dace.frontend.python.parser:DaceProgram"
_MEMORY = "dace.frontend.python.cached_program:DaceProgramCache"
_MEASURES = "the cache"


class _SdfgCompile:
    """A call of `SDFG.compile`. It locks its build folder once it starts to write there."""

    def __init__(self) -> None:
        self.lock: FolderLock | None = None


class _Thread(_local):
    attempt: ProgramAttempt | PipelineAttempt | None = None
    nested: tuple[NestedAttempt, ...] = ()  # within that, the innermost last
    is_parsing = False  # whether DaCe's parser is at work, so that a program that comes up is a nested one
    compile: _SdfgCompile | None = None


class Cache:
    """DaCe's side of the build cache, which is also the `Backend` of the frameworks on top of DaCe."""

    def __init__(self, runtime: Runtime, rules: Sequence[Rule]) -> None:
        self._runtime = runtime
        self._rules = rules
        self._thread = _Thread()

    def install(self, hooks: Hooks) -> None:
        intercept(hooks, f"{_PROGRAM}.__call__", self._call_program)
        intercept(hooks, f"{_PROGRAM}.compile", self._compile_program)
        intercept(hooks, f"{_MEMORY}.make_key", self._make_key)
        hooks.wrap(f"{_PROGRAM}.to_sdfg", _MEASURES, self._handing_out)
        intercept(hooks, f"{_PROGRAM}._generate_pdp", self._generate_sdfg)
        intercept(hooks, "dace.frontend.python.newast:parse_dace_program", self._parse_tree)
        hooks.wrap(f"{_PROGRAM}._parse", _MEASURES, after=self._parsed)
        hooks.wrap(f"{_MEMORY}.add", _MEASURES, after=self._remembered)
        hooks.wrap("dace.frontend.python.preprocessing:preprocess_dace_program", _MEASURES, after=self._preprocessed)
        hooks.wrap("dace.sdfg.nodes:LibraryNode.expand", _MEASURES, self._expanding)
        hooks.wrap("dace.sdfg.sdfg:SDFG.compile", _MEASURES, self._compiling_sdfg)
        hooks.wrap("dace.codegen.compiler:generate_program_folder", _MEASURES, self._writing)
        hooks.wrap("dace.codegen.compiler:configure_and_compile", _MEASURES, self._compiling_source)
        hooks.wrap_here("dace.codegen.targets.cuda:CUDACodeGen.cmake_options", _MEASURES, after=self._configuring_cuda)
        hooks.wrap("dace.codegen.compiler:get_program_handle", _MEASURES, after=self._loaded)
        intercept(hooks, "dace.codegen.compiler:load_precompiled_sdfg", self._load_folder)

    @contextmanager
    def _following(self, attempt: ProgramAttempt | PipelineAttempt) -> Iterator[None]:
        """Make it this thread's attempt. They nest: the preprocessor runs the user's code, and so does a callback."""
        thread = self._thread
        outer = thread.attempt, thread.nested, thread.is_parsing, dry_run.results
        thread.attempt, thread.nested, thread.is_parsing, dry_run.results = attempt, (), False, None
        try:
            yield
        finally:
            thread.attempt, thread.nested, thread.is_parsing, dry_run.results = outer
            attempt.end()

    @contextmanager
    def _following_nested(self, attempt: NestedAttempt) -> Iterator[None]:
        outer = self._thread.nested
        self._thread.nested = (*outer, attempt)
        try:
            yield
        finally:
            self._thread.nested = outer
            attempt.end()
            if isinstance(attempt.state, Failed):  # what a hook has missed of it is missing from its callers too
                for caller in self._attempts():
                    caller.refuse(attempt.state.reason)

    def _attempts(self) -> list[ProgramAttempt | PipelineAttempt | NestedAttempt]:
        """All that are under way on this thread, for one build."""
        outermost = [self._thread.attempt] if self._thread.attempt else []
        return [*outermost, *self._thread.nested]

    # The ways into a build

    def _call_program(self, original: Any, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self._thread.attempt, PipelineAttempt):
            self._thread.attempt.refuse("the function runs a program, which a hit would not")
        call = Arguments(args, kwargs)
        with self._following(ProgramAttempt(self._runtime, self._rules, Order(program, {}, call))):
            try:
                return original(program, *args, **kwargs)
            except SkipBuild as skip:
                loaded = skip.loaded
            arguments = programs.adopt(program, call, loaded)
        return loaded.compiled(**arguments)

    def _compile_program(self, original: Any, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        make = functools.partial(original, program, *args, **kwargs)
        if isinstance(self._thread.attempt, PipelineAttempt):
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
        with self._following(ProgramAttempt(self._runtime, self._rules, Order(program, extras, refusal=refusal))):
            try:
                return make()
            except SkipBuild as skip:
                compiled = skip.loaded.compiled
        return use(compiled)

    def run_pipeline(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        arguments = _by_name(function, args, kwargs)
        is_part_of_another = isinstance(self._thread.attempt, PipelineAttempt)
        if arguments is None or is_part_of_another:
            return function(*args, **kwargs)
        attempt = PipelineAttempt(self._runtime)
        with self._following(attempt), _recorded_as_one_build(function, arguments):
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

    # From Python to an SDFG

    def _make_key(self, original: Any, memory: Any, /, *args: Any, **kwargs: Any) -> Any:
        key = original(memory, *args, **kwargs)
        if isinstance(self._thread.attempt, ProgramAttempt):
            self._thread.attempt.made_key(memory, key)
        return key

    def _handing_out(self, program: Any, /, *_: object, use_cache: bool = False, **__: object) -> None:
        """Forget what the remembered SDFGs were made from, since whoever gets one may change it."""
        if use_cache:
            for entry in program._cache.cache.values():
                vars(entry).pop(ORIGIN, None)

    def _generate_sdfg(self, original: Any, program: Any, /, args: Any, kwargs: Any, simplify: Any = None) -> Any:
        """Preprocess and parse a program. Returns its SDFG, and whether DaCe is to leave that as it is."""
        if dry_run.results is not None:
            return original(program, args, kwargs, simplify)
        self._parsing(Parse(program, args, kwargs))
        if not self._thread.is_parsing:
            return original(program, args, kwargs, simplify)
        outermost = self._thread.attempt
        extras = outermost.extras if isinstance(outermost, ProgramAttempt) else {}
        attempt = NestedAttempt(self._runtime, self._rules, NestedCall(program, simplify, extras))
        with self._following_nested(attempt):
            sdfg, was_in_memory = original(program, args, kwargs, simplify)
            return sdfg, was_in_memory or attempt.finish(sdfg)

    def _parse_tree(self, original: Any, /, name: str, preprocessed_ast: Any, *args: Any, **kwargs: Any) -> Any:
        hit = self._thread.nested[-1].find_sdfg(preprocessed_ast) if self._thread.nested else None
        if hit:
            self._stand_in_for(hit.request.sources.dry_runs)
            return hit.result
        was_parsing, self._thread.is_parsing = self._thread.is_parsing, True
        try:
            return original(name, preprocessed_ast, *args, **kwargs)
        finally:
            self._thread.is_parsing = was_parsing

    def _stand_in_for(self, skipped: Sequence[DryRun]) -> None:
        """Tell a nested program's callers what its hit has skipped, so that they can check that against their keys."""
        nested.pass_on_globals(skipped)
        for each in skipped:
            self._parsing(each.parse)
            for attempt in self._attempts():
                attempt.preprocessed(each.source)

    def _parsing(self, parse: Parse) -> None:
        if isinstance(self._thread.attempt, PipelineAttempt):
            self._thread.attempt.parsing(parse)

    def _preprocessed(self, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> None:
        if kwargs and "parent_closure" in kwargs:  # DaCe only wants the closure, which becomes part of the caller's
            return
        source = Preprocessed(args[0], args[1], *result)
        if dry_run.results is not None:
            dry_run.results.append(source)
        else:
            for attempt in self._attempts():
                attempt.preprocessed(source)

    def _parsed(self, sdfg: Any, args: tuple[Any, ...], _: object) -> None:
        if isinstance(self._thread.attempt, ProgramAttempt):
            self._thread.attempt.parsed(args[0], sdfg)

    def _remembered(self, _: object, args: tuple[Any, ...], __: object) -> None:
        if isinstance(self._thread.attempt, ProgramAttempt):
            self._thread.attempt.remembered(args[0], args[1])

    # From an SDFG to a library

    def _expanding(self, node: Any, /, *_: object, **__: object) -> None:
        if self._thread.attempt:
            self._thread.attempt.observe(lambda request: request.expanding(node))
        for attempt in self._thread.nested:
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
        if self._thread.attempt:
            self._thread.attempt.observe(lambda request: request.writing(code_objects))

    def _compiling_source(self, *_: object, **__: object) -> None:
        attempt = self._thread.attempt
        if attempt and attempt.is_building:
            lock = self._thread.compile.lock if self._thread.compile else None
            attempt.observe(lambda request: request.compiling(lock))
        else:
            reporting.Outcome().refused("its SDFG is compiled by hand, outside a `jitscope.cached_build` function")

    def _configuring_cuda(self, cmake_options: list[str], *_: object) -> None:
        if self._thread.attempt:
            self._thread.attempt.observe(lambda request: request.configuring_cuda(cmake_options))

    def _loaded(self, compiled: Any, *_: object) -> None:
        attempt = self._thread.attempt
        if attempt and attempt.is_building:
            attempt.loaded(compiled)

    def _load_folder(self, original: Any, /, folder: Any, *args: Any, **kwargs: Any) -> Any:
        """NDSL drops the library that it has built, and loads it again. Reading its SDFG for that takes long."""
        attempt = self._thread.attempt
        is_given_sdfg = bool(args or kwargs)
        built = attempt.take_library(folder) if isinstance(attempt, ProgramAttempt) and not is_given_sdfg else None
        return built or original(folder, *args, **kwargs)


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
