"""The part of a manifest that describes a program and all that it calls.

DaCe preprocesses a nested program only when its parser gets there. We have it do so in advance, with placeholders
for the arguments. A miss checks each real outcome against these, and is refused if one was not foreseen.
"""

from __future__ import annotations

import ast
import copy
import re
import warnings
from _thread import _local
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import dace
from dace.frontend.common.op_repository import Replacements
from dace.frontend.python import astutils

from jitscope.buildcache.manifest import Manifest, UntrackableError, digest
from jitscope.buildcache.walker import package_of_code
from jitscope.frameworks.dace.caching.reading import Call, Preprocessed, Reading, describe_data
from jitscope.frameworks.dace.caching.values import Rule, Values, name_of, source_digest

WHOLE = "the preprocessed program"  # the exact item. The others are there to say what changed.
ORIGIN = "jitscope_origin"  # on an entry of DaCe's in-memory cache: the digest of what it was built from

_OPTIONS = ("name", "dec_kwargs", "autoopt", "device", "use_explicit_cf", "validate", "argnames")
_UNSAFE = {"recreate_sdfg": False, "regenerate_code": False, "recompile": False, "distributed_compilation": True}
_UNROLLED = re.compile(r"\bgen\d+_")  # an unrolled loop's items are named after its line
_MAX_DEPTH = 40
_NOTHING: dict[str, Any] = {}


class _Preprocessed(BaseException):
    """Ends a parse at the point where DaCe would consult its in-memory cache."""


class _Stop:
    def make_key(self, *_: object) -> NoReturn:
        raise _Preprocessed


class _Rehearsal(_local):
    results: list[Preprocessed] | None = None  # while one is under way, the hook on the preprocessor adds to this


rehearsal = _Rehearsal()


class Sources:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.values = Values(rules)
        self._foreseen: set[str] = set()
        self._parts: list[str] = []
        self._words: set[str] = set()
        self._stack: list[Any] = []
        self._seen: dict[object, tuple[int, object]] = {}
        self._aliases: dict[int, str] = {}
        self._callbacks: dict[int, tuple[int, object]] = {}  # a number for each, by its identity

    def add_root(self, program: Any, source: Preprocessed) -> None:
        self._aliases = source.closure.array_mapping
        for name, data in source.argtypes.items():
            if name not in source.closure.closure_arrays:
                self.values.note(f"argument {name}", self.values.token(data), describe_data(data))
        self._add(program, source)

    def add_call(self, program: Any, args: Sequence[Any], kwargs: dict[str, Any], inherited: dict[str, Any]) -> None:
        """`...` stands for an argument that is only known at run time."""
        key = id(program), id(inherited), *map(id, args), *((name, id(value)) for name, value in kwargs.items())
        if key in self._seen:
            self._parts.append(f"as {self._seen[key][0]}")
            return
        self._seen[key] = len(self._parts), (program, inherited, args, kwargs)  # so that no id is used again
        if len(self._stack) > _MAX_DEPTH or self._stack.count(program.f) > 2:
            raise UntrackableError(f"`{name_of(program.f)}` is recursive, or nested too deeply")
        _check_options(program)
        self._add_history(program, program._cache.cache.values())
        source = _rehearse(program, args, kwargs, inherited)
        if isinstance(source, str):  # DaCe will fail too, or make it a callback
            self._parts.append(source)
        else:
            self._add(program, source)

    def know_words(self, words: set[str]) -> None:
        """Names in code that is parsed without being added here, which may have replacements."""
        self._words |= words

    def foresaw(self, source: Preprocessed) -> bool:
        return Reading(self.values, source).digest in self._foreseen

    def manifest(self) -> Manifest:
        self._add_replacements()
        self.values.add_patches()
        self.values.know_names(self._words)
        self.values.finish()
        if any("Replacements" in code.co_names for code in self.values.code):  # one may call any other
            self._add_replacements(every=True)
            self.values.finish()
        if self.values.refusal:
            raise UntrackableError(self.values.refusal)
        return self.values.manifest | {WHOLE: (digest(*self._parts), "")}

    def _add(self, program: Any, source: Preprocessed) -> None:
        _check_options(program)
        values, name = self.values, name_of(program.f)
        reading = Reading(values, source)
        self._foreseen.add(reading.digest)
        self._words |= reading.words
        with values.mode(False, name):
            options = values.tokens(*(getattr(program, each) for each in _OPTIONS))
            self._parts += [reading.digest, reading.symbols, options, values.token(source.argtypes)]
        self._parts.append(self._aliasing(source.closure))
        values.note(f"the code of {name}", source_digest(program.f))
        values.note(f"the options of {name}", options)
        for label, (token, text) in reading.named.items():
            values.note(_qualified(label, program.f), token, text)
        self._stack.append(program.f)
        for call in reading.calls:
            if not isinstance(call.target, str):
                self._add_nested(call, source.tree.program_globals)
        self._stack.pop()

    def _add_nested(self, call: Call, scope: dict[str, Any]) -> None:
        program, node = call.target, call.node
        positional = zip(program.argnames, node.args, strict=False)
        args = [_argument(each, name in program.constant_args, scope) for name, each in positional]
        kwargs = {
            str(each.arg): _argument(each.value, each.arg in program.constant_args, scope) for each in node.keywords
        }
        self.add_call(program, args, kwargs, scope if hasattr(call.callee, "global_vars") else _NOTHING)

    def _aliasing(self, closure: Any) -> str:
        """An array or a callback that is reached by two names is passed once."""
        found = [each[2]() for each in closure.closure_arrays.values()]
        known, callbacks = self._callbacks, [each[1] for each in closure.callbacks.values()]
        numbers = [known.setdefault(id(each), (len(known), each))[0] for each in callbacks]
        return ascii(([self._aliases.get(id(each)) for each in found], numbers))

    def _add_history(self, program: Any, entries: Iterable[Any]) -> None:
        """DaCe may use the SDFG of an earlier call instead of parsing the program again."""
        for origin in origins(program, entries):
            self.values.note(f"an earlier call of {name_of(program.f)}", origin)

    def _add_replacements(self, every: bool = False) -> None:
        """The user's `@replaces` functions, which the parser runs."""
        for table in ("_rep", "_oprep", "_ufunc_rep", "_method_rep", "_attr_rep"):
            for key, function in getattr(Replacements, table).items():
                word = (key if isinstance(key, str) else key[-1]).rpartition(".")[2]
                may_be_used = every or word in self._words or table in ("_oprep", "_ufunc_rep")
                if may_be_used and package_of_code(function) != "dace":
                    self.values.add(f"the replacement of {key}", function, running=True)


def origins(program: Any, entries: Iterable[Any]) -> list[str]:
    found = {getattr(entry, ORIGIN, "") for entry in entries}
    if "" in found:
        raise UntrackableError(f"`{name_of(program.f)}` holds an SDFG from earlier, which we did not see being built")
    return sorted(found)


def _check_options(program: Any) -> None:
    for option, unsafe in _UNSAFE.items():
        if bool(getattr(program, option)) is unsafe:
            raise UntrackableError(f"`{name_of(program.f)}` has {option}={unsafe}")


def _qualified(label: str, function: Any) -> str:
    label = _UNROLLED.sub("item_", label)
    scope = getattr(function, "__globals__", {})
    return f"{scope.get('__name__')}.{label}".removeprefix("__main__.") if label in scope else label


def _argument(node: ast.expr, is_constant: bool, scope: dict[str, Any]) -> Any:
    if is_constant or (isinstance(node, ast.Constant) and node.value is None):
        try:
            return astutils.evalnode(node, scope)
        except SyntaxError:
            pass
    return ...


def _rehearse(
    program: Any, args: Sequence[Any], kwargs: dict[str, Any], inherited: dict[str, Any]
) -> Preprocessed | str:
    """Preprocess a copy of the program. If that fails, say how."""
    clone = copy.copy(program)
    clone.global_vars, clone._cache = inherited | program.global_vars, _Stop()
    scalar = dace.data.Scalar(dace.float64)
    args = tuple(scalar if each is ... else each for each in args)
    kwargs = {name: scalar if each is ... else each for name, each in kwargs.items()}
    results: list[Preprocessed] = []
    outer, rehearsal.results = rehearsal.results, results
    try:
        with warnings.catch_warnings(action="ignore"):
            clone._generate_pdp(args, kwargs)
    except _Preprocessed:
        return results[-1]
    except Exception as error:
        return f"{source_digest(program.f)} raises {type(error).__name__}"
    finally:
        rehearsal.results = outer
    raise UntrackableError(f"`{name_of(program.f)}` is parsed in a way that we do not know")
