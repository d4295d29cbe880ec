"""Hooks DaCe's way from Python to an SDFG, where programs are looked up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jitscope.buildcache import reporting
from jitscope.buildcache.interception import intercept
from jitscope.frameworks.dace.caching import nested
from jitscope.frameworks.dace.caching.functions import Preprocessed
from jitscope.frameworks.dace.caching.nested import NestedAttempt, NestedCall
from jitscope.frameworks.dace.caching.pipelines import PipelineAttempt
from jitscope.frameworks.dace.caching.programs import ProgramAttempt
from jitscope.frameworks.dace.caching.sources import ORIGIN, DryRun, Parse, dry_run
from jitscope.model.causes import statement

if TYPE_CHECKING:
    from jitscope.buildcache.backends import Rule
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.dace.caching.following import Following
    from jitscope.recorder.hooks import Hooks

_PROGRAM = "dace.frontend.python.parser:DaceProgram"
_MEMORY = "dace.frontend.python.cached_program:DaceProgramCache"
_MEASURES = "the cache"


class ParserHooks:
    """Hands what DaCe's preprocessor and parser do to the attempts that are under way."""

    def __init__(self, runtime: Runtime, rules: Sequence[Rule], following: Following) -> None:
        self._runtime = runtime
        self._rules = rules
        self._following = following

    def install(self, hooks: Hooks) -> None:
        intercept(hooks, f"{_PROGRAM}._generate_pdp", self._generate_sdfg)
        intercept(hooks, f"{_MEMORY}.make_key", self._make_key)
        intercept(hooks, "dace.frontend.python.newast:parse_dace_program", self._parse_tree)
        hooks.wrap("dace.frontend.python.preprocessing:preprocess_dace_program", _MEASURES, after=self._preprocessed)
        hooks.wrap(f"{_PROGRAM}._parse", _MEASURES, after=self._parsed)
        hooks.wrap(f"{_PROGRAM}.to_sdfg", _MEASURES, self._handing_out)
        hooks.wrap(f"{_MEMORY}.add", _MEASURES, after=self._remembered)

    def _generate_sdfg(self, original: Any, program: Any, /, args: Any, kwargs: Any, simplify: Any = None) -> Any:
        """Preprocess and parse a program. Returns its SDFG, and whether DaCe is to leave that as it is."""
        if dry_run.results is not None:
            return original(program, args, kwargs, simplify)
        self._parsing(Parse(program, args, kwargs))
        if not self._following.is_parsing:
            return original(program, args, kwargs, simplify)
        outermost = self._following.attempt
        extras = outermost.extras if isinstance(outermost, ProgramAttempt) else {}
        attempt = NestedAttempt(self._runtime, self._rules, NestedCall(program, simplify, extras))
        with self._following.nested_program(attempt):
            sdfg, was_in_memory = original(program, args, kwargs, simplify)
            if was_in_memory:
                reporting.Outcome().hit(statement("DaCe had its SDFG in memory"))
                return sdfg, True
            return sdfg, attempt.finish(sdfg)

    def _parsing(self, parse: Parse) -> None:
        if isinstance(self._following.attempt, PipelineAttempt):
            self._following.attempt.parsing(parse)

    def _preprocessed(self, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> None:
        if kwargs and "parent_closure" in kwargs:  # DaCe only wants the closure, which becomes part of the caller's
            return
        source = Preprocessed(args[0], args[1], *result)
        if dry_run.results is not None:
            dry_run.results.append(source)
            return
        for attempt in self._following.attempts:
            attempt.preprocessed(source)

    def _make_key(self, original: Any, memory: Any, /, *args: Any, **kwargs: Any) -> Any:
        key = original(memory, *args, **kwargs)
        if isinstance(self._following.attempt, ProgramAttempt):
            self._following.attempt.made_key(memory, key)
        return key

    def _parse_tree(self, original: Any, /, name: str, preprocessed_ast: Any, *args: Any, **kwargs: Any) -> Any:
        hit = self._following.nested[-1].find_sdfg(preprocessed_ast) if self._following.nested else None
        if hit:
            self._stand_in_for(hit.request.sources.dry_runs)
            return hit.result
        with self._following.parser():
            return original(name, preprocessed_ast, *args, **kwargs)

    def _stand_in_for(self, skipped: Sequence[DryRun]) -> None:
        """Tell a nested program's callers what its hit has skipped, so that they can check that against their keys."""
        nested.pass_on_globals(skipped)
        for each in skipped:
            self._parsing(each.parse)
            for attempt in self._following.attempts:
                attempt.preprocessed(each.source)

    def _parsed(self, sdfg: Any, args: tuple[Any, ...], _: object) -> None:
        if isinstance(self._following.attempt, ProgramAttempt):
            self._following.attempt.parsed(args[0], sdfg)

    # DaCe's in-memory cache

    def _handing_out(self, program: Any, /, *_: object, use_cache: bool = False, **__: object) -> None:
        """Forget what the remembered SDFGs were made from, since whoever gets one may change it."""
        if use_cache:
            for entry in program._cache.cache.values():
                vars(entry).pop(ORIGIN, None)

    def _remembered(self, _: object, args: tuple[Any, ...], __: object) -> None:
        if isinstance(self._following.attempt, ProgramAttempt):
            self._following.attempt.remembered(args[0], args[1])
