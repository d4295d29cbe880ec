"""The build of a `cached_build` function. It is looked up before the function runs, by all that it can reach."""

from __future__ import annotations

import ast
import typing
import weakref
from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import dace
from dace.codegen.compiled_sdfg import CompiledSDFG

from jitscope.buildcache.manifest import Manifest, UntrackableError, digest
from jitscope.frameworks.dace.caching import settings
from jitscope.frameworks.dace.caching.attempts import Attempt
from jitscope.frameworks.dace.caching.sources import Sources
from jitscope.frameworks.dace.caching.values import Values, name_of, source_digest

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.dace.caching.reading import Preprocessed
    from jitscope.frameworks.dace.caching.values import Rule

# Attributes of DaCe and NumPy, which the walk does not enter, that lead to what is not tracked.
_READERS = {"random", "global_vars", "methodobj", "__sdfg_closure__"}


class _Reach(Values):
    """Programs are only listed here. What they resolve to depends on how the pipeline parses them."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        super().__init__(rules)
        self.programs: list[Any] = []
        self.words: set[str] = set()

    def program(self, program: Any) -> str:
        if program not in self.programs:
            self.programs.append(program)
        return f"program {self.programs.index(program)} {program.name}"

    def visit_function(self, function: FunctionType, label: str) -> list[str]:
        tokens = super().visit_function(function, label)
        self.words.update(name for code in self.code for name in (*code.co_names, *code.co_freevars))
        self.words.add(function.__name__)
        self.manifest[f"the code of {label}"] = digest(tokens[0], source_digest(function)), ""
        if hints := {name: self._hint(each) for name, each in function.__annotations__.items()}:
            self.add(f"the type hints of {label}", hints)
        return tokens

    def _hint(self, hint: Any) -> Any:
        """What DaCe would make of it, should the pipeline turn the function into a program."""
        if parts := (hint if isinstance(hint, tuple) else typing.get_args(hint)):
            return tuple(map(self._hint, parts))
        if hint is dace.compiletime or isinstance(hint, str):
            return str(hint)
        try:
            return dace.data.create_datadescriptor(hint)
        except Exception:  # it is no type of DaCe's
            return None


class PipelineAttempt(Attempt):
    """An entry's `parses` say which programs were parsed, and with which compile-time arguments."""

    def __init__(self, runtime: Runtime, rules: Sequence[Rule]) -> None:
        super().__init__(runtime, rules)
        self._reach = _Reach(rules)
        self._sources = Sources(rules)
        self._options: dict[str, str] = {}
        self._parses: list[str] = []
        self._parsing: tuple[Any, Sequence[Any], dict[str, Any]] = None, (), {}
        self._built: weakref.WeakKeyDictionary[Any, tuple[dict[str, Any], bytes]] = weakref.WeakKeyDictionary()

    def decide(self, function: Any, arguments: dict[str, Any]) -> Any:
        """The compiled program, if it need not be built."""
        self.begin()
        found = None
        if not self.obstacle:
            with self.guard("checking the cache"):
                signature = self._describe(function, arguments)
                found = self.look_up(str(function.__module__), name_of(function), signature)
        return found and found[0]

    def _describe(self, function: Any, arguments: dict[str, Any]) -> str:
        reach, self._options = self._reach, settings.options()
        tokens = [reach.add(f"argument {name}", value, running=True) for name, value in arguments.items()]
        reach.add("the build function", function, running=True)
        reach.finish()
        if reach.refusal:
            raise UntrackableError(reach.refusal)
        if readers := sorted(reach.words & _READERS):
            raise UntrackableError(f"`{name_of(function)}` may use `{readers[0]}`, whose result is not tracked")
        self.base = reach.manifest | settings.manifest()
        return "".join(tokens)

    def complete(self, details: dict[str, Any]) -> Manifest:
        sources = Sources(self.rules)
        sources.know_words(self._reach.words)
        for parse in details["parses"]:
            self._replay(parse, sources)
        parsed = {label + " as parsed" * (label in self.base): item for label, item in sources.manifest().items()}
        return parsed | super().complete(details)

    def _replay(self, parse: str, sources: Sources) -> None:
        index, args, kwargs = ast.literal_eval(parse.replace("Ellipsis", "..."))
        sources.add_call(self._reach.programs[index], args, kwargs, {})

    def parsing(self, program: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._parsing = program, args, kwargs

    def preprocessed(self, source: Preprocessed) -> None:
        if not self.building or self.obstacle:
            return
        with self.guard("recording for the cache"):
            program, args, kwargs = self._parsing
            if program in self._reach.programs:
                self._parses.append(self._recipe(program, args, kwargs))
                self._replay(self._parses[-1], self._sources)
            elif self._is_walked(program, source):
                return
            if not self._sources.foresaw(source):
                raise UntrackableError(f"we could not foresee how `{name_of(source.function)}` is parsed")

    def _is_walked(self, program: Any, source: Preprocessed) -> bool:
        """As a program that the pipeline defines is. But bytecode leaves out hints in strings and those of locals."""
        hints = [] if program.ignore_type_hints else getattr(source.function, "__annotations__", {}).values()
        if any(map(_is_text, hints)):
            return False
        nodes = ast.walk(source.tree.preprocessed_ast)
        is_reached = getattr(source.function, "__code__", None) in self._reach.code
        return is_reached and not any(isinstance(node, ast.AnnAssign) for node in nodes)

    def _recipe(self, program: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        def kept(name: str | None, value: Any) -> Any:
            if name not in program.constant_args:
                return None if value is None else ...
            if not _is_literal(value):
                raise UntrackableError(f"the compile-time argument `{name}` of `{name_of(program.f)}` is no literal")
            return value

        names = dict(enumerate(program.argnames))
        positional = [kept(names.get(index), each) for index, each in enumerate(args)]
        named = {name: kept(name, each) for name, each in kwargs.items()}
        return repr((self._reach.programs.index(program), positional, named))

    def loaded(self, compiled: Any) -> None:
        if not self.obstacle:
            with self.guard("storing in the cache"):
                self._built[compiled] = self.details_of(compiled), self.pack(compiled, None)

    def returned(self, result: Any) -> None:
        if not self.obstacle:
            with self.guard("storing in the cache"):
                if not isinstance(result, CompiledSDFG) or result not in self._built:
                    raise UntrackableError("the function does not return the result of its own `sdfg.compile()`")
                if result._initialized or result.do_not_execute or result.argnames != result.sdfg.arg_names:
                    raise UntrackableError("the function uses or changes the compiled program before returning it")
                if settings.options() != self._options:
                    raise UntrackableError("the function leaves DaCe's configuration changed, which a hit would not")
                details, payload = self._built[result]
                self.store(details | {"parses": self._parses}, payload)
        self.conclude()


def _is_text(hint: Any) -> bool:
    return isinstance(hint, (str, typing.ForwardRef)) or any(map(_is_text, typing.get_args(hint)))


def _is_literal(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_literal, value))
    if type(value) is float:
        return bool(value - value == 0)
    return value is None or type(value) in (bool, int) or (type(value) is str and "Ellipsis" not in value)
