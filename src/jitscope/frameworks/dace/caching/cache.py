"""Hooks DaCe, and hands what it does to the attempt that is under way on that thread."""

from __future__ import annotations

import functools
import inspect
from _thread import _local
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from dace.frontend.python.parser import DaceProgram

from jitscope.buildcache.manifest import digest, digest_of
from jitscope.frameworks.dace.caching import settings
from jitscope.frameworks.dace.caching.attempts import Attempt
from jitscope.frameworks.dace.caching.folders import Turn
from jitscope.frameworks.dace.caching.pipelines import PipelineAttempt
from jitscope.frameworks.dace.caching.programs import Hit, ProgramAttempt
from jitscope.frameworks.dace.caching.reading import Preprocessed
from jitscope.frameworks.dace.caching.sources import ORIGIN, rehearsal
from jitscope.frameworks.dace.caching.values import Rule, Values
from jitscope.recorder import session

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_PROGRAM = "dace.frontend.python.parser:DaceProgram"
_MEMORY = "dace.frontend.python.cached_program:DaceProgramCache"
_NEEDS = "the cache"

_Attempt = TypeVar("_Attempt", bound=Attempt)


class _Current(_local):
    attempt: Attempt | None = None
    turns: list[Turn] | None = None  # within `SDFG.compile`: the one in its build folder, once that is written to


class Cache:
    def __init__(self, runtime: Runtime, hooks: Hooks, rules: Sequence[Rule]) -> None:
        self._runtime, self._hooks, self._rules = runtime, hooks, rules
        self._current = _Current()
        self._around(f"{_PROGRAM}.__call__", self._call)
        self._around(f"{_PROGRAM}.compile", self._compile)
        self._around(f"{_MEMORY}.make_key", self._make_key)
        hooks.wrap(f"{_PROGRAM}.to_sdfg", _NEEDS, self._hand_out)
        hooks.wrap(f"{_PROGRAM}._generate_pdp", _NEEDS, self._parsing)
        hooks.wrap(f"{_PROGRAM}._parse", _NEEDS, after=self._parsed)
        hooks.wrap(f"{_MEMORY}.add", _NEEDS, after=self._remembered)
        hooks.wrap("dace.frontend.python.preprocessing:preprocess_dace_program", _NEEDS, after=self._preprocessed)
        hooks.wrap("dace.sdfg.nodes:LibraryNode.expand", _NEEDS, self._expanding)
        hooks.wrap("dace.sdfg.sdfg:SDFG.compile", _NEEDS, self._taking_turns)
        hooks.wrap("dace.codegen.compiler:generate_program_folder", _NEEDS, self._writing)
        hooks.wrap("dace.codegen.compiler:configure_and_compile", _NEEDS, self._compiling)
        hooks.wrap("dace.codegen.compiler:get_program_handle", _NEEDS, after=self._loaded)

    def _around(self, point: str, handler: Callable[..., Any]) -> None:
        """Unlike a hook, `handler(original, ...)` can skip the original."""

        def place(cls: type, name: str) -> None:
            original = getattr(cls, name)
            self._hooks.set(cls, name, functools.wraps(original)(lambda *a, **k: handler(original, *a, **k)))

        self._hooks.at(point, _NEEDS, place)

    @contextmanager
    def _making(self, attempt: _Attempt) -> Iterator[_Attempt]:
        """Attempts nest: the preprocessor runs the user's code, and so does a callback."""
        outer, self._current.attempt = self._current.attempt, attempt
        rehearsed, rehearsal.results = rehearsal.results, None
        try:
            yield attempt
        finally:
            self._current.attempt, rehearsal.results = outer, rehearsed
            attempt.end()

    # The ways into a build

    def _call(self, original: Any, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self._current.attempt, PipelineAttempt):
            self._current.attempt.refuse("the function runs a program, which a hit would not")
        with self._making(self._attempt_for(program, {}, (args, kwargs))) as attempt:
            try:
                return original(program, *args, **kwargs)
            except Hit as found:
                hit = found.with_traceback(None)
            arguments = attempt.adopt(hit)
        return hit.compiled(**arguments)

    def _compile(self, original: Any, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self._current.attempt, PipelineAttempt):
            return original(program, *args, **kwargs)
        extras = {"the simplify option of compile()": kwargs.get("simplify")}
        refusal = "`save=True` asks for the parsed SDFG as a file" if kwargs.get("save") else ""
        return self.build(program, extras, lambda: original(program, *args, **kwargs), lambda found: found, refusal)

    def build(
        self,
        program: Any,
        extras: dict[str, Any],
        make: Callable[[], Any],
        use: Callable[[Any], Any],
        refusal: str = "",
    ) -> Any:
        """`make` parses and compiles the program. On a hit it is cut short, and `use` gets the compiled program."""
        with self._making(self._attempt_for(program, extras)) as attempt:
            attempt.refusal = attempt.refusal or refusal or None
            try:
                return make()
            except Hit as hit:
                compiled = hit.compiled
        return use(compiled)

    def _attempt_for(self, program: Any, extras: dict[str, Any], call: Any = None) -> ProgramAttempt:
        attempt = ProgramAttempt(self._runtime, self._rules, program, extras, call)
        if type(program) is not DaceProgram:
            attempt.refuse(f"`{type(program).__name__}` may build in its own way")
        return attempt

    def run_pipeline(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """For `cached_build`. One that is called by another is a part of that one."""
        try:
            arguments = dict(inspect.signature(function).bind(*args, **kwargs).arguments)
        except (TypeError, ValueError):
            arguments = None
        if arguments is None or isinstance(self._current.attempt, PipelineAttempt):
            return function(*args, **kwargs)
        with _recorded(function, arguments), self._making(PipelineAttempt(self._runtime, self._rules)) as attempt:
            result = attempt.decide(function, arguments)
            if result is None:
                result = function(*args, **kwargs)
                attempt.returned(result)
            return result

    def stencil_salt(self, options: dict[str, Any]) -> str:
        """For GT4Py, whose stored SDFGs depend on DaCe's configuration and on any passes among a stencil's options."""
        values = Values(self._rules)
        values.add("options", options, running=True)
        values.add_patches()
        values.finish()
        chosen = [f"{name}={value}" for name, value in settings.options().items() if not name.startswith("compiler")]
        return digest(digest_of(values.manifest), *chosen)

    # What happens within one

    def _make_key(self, original: Any, memory: Any, /, *args: Any, **kwargs: Any) -> Any:
        key, attempt = original(memory, *args, **kwargs), self._current.attempt
        if isinstance(attempt, ProgramAttempt):
            attempt.decide(memory, key)
        return key

    def _hand_out(self, program: Any, /, *_: object, use_cache: bool = False, **__: object) -> None:
        """Whoever gets a remembered SDFG may change it."""
        for entry in program._cache.cache.values() if use_cache else ():
            vars(entry).pop(ORIGIN, None)

    def _parsing(self, program: Any, args: Sequence[Any], kwargs: dict[str, Any], *_: object, **__: object) -> None:
        if self._current.attempt and rehearsal.results is None:
            self._current.attempt.parsing(program, args, kwargs)

    def _preprocessed(self, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> None:
        if kwargs and "parent_closure" in kwargs:  # DaCe only wants the closure, which becomes part of the caller's
            return
        source = Preprocessed(args[0], args[1], *result)
        if rehearsal.results is not None:
            rehearsal.results.append(source)
        elif self._current.attempt:
            self._current.attempt.preprocessed(source)

    def _parsed(self, sdfg: Any, args: tuple[Any, ...], _: object) -> None:
        if isinstance(self._current.attempt, ProgramAttempt):
            self._current.attempt.parse_ended(args[0], sdfg)

    def _remembered(self, _: object, args: tuple[Any, ...], __: object) -> None:
        if isinstance(self._current.attempt, ProgramAttempt):
            self._current.attempt.remembered(args[0], args[1])

    def _building(self) -> Attempt | None:
        attempt = self._current.attempt
        return attempt if attempt and attempt.building else None

    def _expanding(self, node: Any, /, *_: object, **__: object) -> None:
        if attempt := self._building():
            attempt.expanding(node)

    def _taking_turns(self, *_: object, **__: object) -> Finish:
        turns: list[Turn] = []
        outer, self._current.turns = self._current.turns, turns

        def finish(_: object, __: object) -> None:
            self._current.turns = outer
            for turn in turns:
                turn.end()

        return finish

    def _writing(self, sdfg: Any, code_objects: list[Any], out_path: str, *_: object, **__: object) -> None:
        if self._current.turns == []:  # also for a build that is not cached, which could spoil one that is
            self._current.turns.append(Turn(self._runtime, out_path))
        if attempt := self._building():
            attempt.generated = [each for each in code_objects if each.linkable]

    def _compiling(self, *_: object, **__: object) -> None:
        attempt = self._building()
        if attempt is None:
            self._runtime.report("refused", "its SDFG is compiled by hand, outside a `jitscope.cached_build` function")
        elif not attempt.obstacle:
            attempt.compiling(self._current.turns[0] if self._current.turns else None)

    def _loaded(self, compiled: Any, *_: object) -> None:
        if attempt := self._building():
            attempt.loaded(compiled)


@contextmanager
def _recorded(function: Any, arguments: dict[str, Any]) -> Iterator[None]:
    """In a recording, a pipeline is one build. It is named after the program that it is given, if there is one."""
    adapter: Any = session.active and session.active.adapters.get("dace")
    programs = [each.f for each in arguments.values() if isinstance(each, DaceProgram)]
    finish = adapter and adapter.enter_pipeline(programs[0] if len(programs) == 1 else function)
    error = None
    try:
        yield
    except BaseException as raised:
        error = raised
        raise
    finally:
        if finish:
            finish(None, error)
