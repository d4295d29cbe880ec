"""The part of a manifest that describes a program and all that it calls.

DaCe preprocesses a nested program only when its parser gets there. We have it do so in advance, in a *dry run* with
placeholders for the arguments. A miss checks each real outcome against these, and is refused if one was not foreseen.
"""

from __future__ import annotations

import ast
import copy
import re
import warnings
from _thread import _local
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import dace
from dace.frontend.common.op_repository import Replacements
from dace.frontend.python import astutils
from dace.frontend.python.parser import DaceProgram

from jitscope.buildcache.manifest import UNNAMED, Input, Manifest, UntrackableError, digest
from jitscope.buildcache.packages import package_of_code
from jitscope.frameworks.dace.caching.functions import Call, Description, Preprocessed, describe_data
from jitscope.frameworks.dace.caching.values import Values, name_of, source_digest

if TYPE_CHECKING:
    from jitscope.buildcache.backends import Rule

ORIGIN = "jitscope_origin"  # on an entry of DaCe's in-memory cache: the digest of what it was built from

_OPTIONS = ("name", "dec_kwargs", "autoopt", "device", "use_explicit_cf", "validate", "argnames")
_UNSAFE = {"recreate_sdfg": False, "regenerate_code": False, "recompile": False, "distributed_compilation": True}
_UNROLLED = re.compile(r"\bgen\d+_")  # an unrolled loop's items are named after its line
_MAX_DEPTH = 40
_MAX_RECURSION = 2
_NO_GLOBALS: dict[str, Any] = {}
_REPLACEMENTS_BY_NAME = ("_rep", "_method_rep", "_attr_rep")
_REPLACEMENTS_BY_TYPE = ("_oprep", "_ufunc_rep")

# The digest of the preprocessed programs is the exact input. Most of the others are there to say what changed.
_WHAT_ELSE = "a type, a symbol, a shared array or callback, or a value computed at compile time"


class Parse(NamedTuple):
    """A program that is about to be parsed, with its arguments."""

    program: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]


class DryRun(NamedTuple):
    """A parse that we expect, and what the preprocessor has made of it."""

    parse: Parse
    inherited: dict[str, Any]  # the globals that the program gets from its caller
    source: Preprocessed


class _EndOfDryRun(BaseException):
    """Leaves DaCe's parse once the preprocessor is done."""


class _StoppingCache:
    """Stands for DaCe's in-memory cache, which is consulted between the preprocessor and the parser."""

    def make_key(self, *_: object) -> NoReturn:
        raise _EndOfDryRun


class _Thread(_local):
    results: list[Preprocessed] | None = None  # while one is under way, the hook on the preprocessor adds to this


dry_run = _Thread()


class Sources:
    """The preprocessed code of some programs and of those that they call."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.values = Values(rules)
        self.dry_runs: list[DryRun] = []
        self._foreseen: set[str] = set()  # the digests of the descriptions
        self._parts: list[str] = []
        self._words: set[str] = set()
        self._stack: list[Any] = []  # the functions whose calls are being added
        self._seen: dict[object, tuple[int, object]] = {}  # for each call, its place among the parts
        self._aliases: dict[int, str] = {}
        self._callbacks: dict[int, tuple[int, object]] = {}  # a number for each, by its identity

    def add_root(self, program: Any, source: Preprocessed, extras: dict[str, Any]) -> None:
        """Add the program that is being built, as DaCe has preprocessed it, and whatever else decides its build."""
        if type(program) is not DaceProgram:
            raise UntrackableError(f"`{type(program).__name__}` may build in its own way")
        self._aliases = source.closure.array_mapping
        for name, data in source.argtypes.items():
            if name not in source.closure.closure_arrays:
                self.values.note(f"argument {name}", self.values.token(data), describe_data(data))
        self._add(program, source)
        for label, value in extras.items():
            self.values.add(label, value)

    def add_call(self, program: Any, args: Sequence[Any], kwargs: dict[str, Any], inherited: dict[str, Any]) -> None:
        """Add a program by a dry run. `...` stands for an argument that is only known at run time."""
        key = id(program), id(inherited), *map(id, args), *((name, id(value)) for name, value in kwargs.items())
        if key in self._seen:
            self._parts.append(f"as {self._seen[key][0]}")
            return
        self._seen[key] = len(self._parts), (program, inherited, args, kwargs)  # so that no id is used again
        if len(self._stack) > _MAX_DEPTH or self._stack.count(program.f) > _MAX_RECURSION:
            raise UntrackableError(f"`{name_of(program.f)}` is recursive, or nested too deeply")
        _check_options(program)
        self._add_earlier_calls(program)
        source = _preprocess_copy(program, args, kwargs, inherited)
        if isinstance(source, str):  # DaCe will fail too, or make it a callback
            self._parts.append(source)
        else:
            self.dry_runs.append(DryRun(Parse(program, args, kwargs), inherited, source))
            self._add(program, source)

    def know_words(self, words: set[str]) -> None:
        """Add the names in code that is parsed without being added here, which may have replacements."""
        self._words |= words

    def foresaw(self, source: Preprocessed) -> bool:
        """Whether a real outcome of the preprocessor is among those that have been added."""
        return Description(self.values, source).digest in self._foreseen

    def check_foreseen(self, source: Preprocessed) -> None:
        if not self.foresaw(source):
            raise UntrackableError(f"`{name_of(source.function)}` depends on how its caller is parsed")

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
        return self.values.manifest | {UNNAMED: Input(digest(*self._parts), _WHAT_ELSE)}

    def _add(self, program: Any, source: Preprocessed) -> None:
        _check_options(program)
        values, name = self.values, name_of(program.f)
        description = Description(values, source)
        self._foreseen.add(description.digest)
        self._words |= description.words
        with values.mode(running=False, where=name):
            options = values.tokens(*(getattr(program, each) for each in _OPTIONS))
            self._parts += [description.digest, description.symbols, options, values.token(source.argtypes)]
        self._parts.append(self._aliasing(source.closure))
        values.note(f"the code of {name}", source_digest(program.f))
        values.note(f"the options of {name}", options)
        for label, (token, text) in description.named.items():
            values.note(_qualified(label, program.f), token, text)
        self._stack.append(program.f)
        for call in description.calls:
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
        inherited = scope if hasattr(call.callee, "global_vars") else _NO_GLOBALS
        self.add_call(program, args, kwargs, inherited)

    def _aliasing(self, closure: Any) -> str:
        """Which arrays and callbacks are the same object. One that is reached by two names is passed once."""
        arrays = [get_array() for _path, _data, get_array, _nested in closure.closure_arrays.values()]
        names = [self._aliases.get(id(array)) for array in arrays]
        numbers = []
        for _name, callback, _nested in closure.callbacks.values():
            number, _ = self._callbacks.setdefault(id(callback), (len(self._callbacks), callback))
            numbers.append(number)
        return ascii((names, numbers))

    def _add_earlier_calls(self, program: Any) -> None:
        """Add what the program's remembered SDFGs were made from. DaCe may use one instead of parsing it again."""
        for origin in origins(program, program._cache.cache.values()):
            self.values.note(f"an earlier call of {name_of(program.f)}", origin)

    def _add_replacements(self, every: bool = False) -> None:
        """Add the user's `@replaces` functions that the parser may run, or else `every` one."""
        for table in (*_REPLACEMENTS_BY_NAME, *_REPLACEMENTS_BY_TYPE):
            for key, function in getattr(Replacements, table).items():
                name = key if isinstance(key, str) else key[-1]
                word = name.rpartition(".")[2]
                may_be_used = every or word in self._words or table in _REPLACEMENTS_BY_TYPE
                if may_be_used and package_of_code(function) != "dace":
                    self.values.add(f"the replacement of {key}", function, running=True)


def origins(program: Any, entries: Iterable[Any]) -> list[str]:
    """What the SDFGs in these entries of DaCe's in-memory cache were made from."""
    found = {getattr(entry, ORIGIN, "") for entry in entries}
    if "" in found:
        raise UntrackableError(f"`{name_of(program.f)}` holds an SDFG from earlier, which we did not see being built")
    return sorted(found)


def _check_options(program: Any) -> None:
    for option, unsafe in _UNSAFE.items():
        if bool(getattr(program, option)) is unsafe:
            raise UntrackableError(f"`{name_of(program.f)}` has {option}={unsafe}")


def _qualified(label: str, function: Any) -> str:
    """A value's label, with its module if it is a global."""
    label = _UNROLLED.sub("item_", label)
    scope = getattr(function, "__globals__", {})
    return f"{scope.get('__name__')}.{label}".removeprefix("__main__.") if label in scope else label


def _argument(node: ast.expr, is_constant: bool, scope: dict[str, Any]) -> Any:
    """An argument's value if the preprocessor can see that, and otherwise `...`."""
    is_none = isinstance(node, ast.Constant) and node.value is None
    if is_constant or is_none:
        try:
            return astutils.evalnode(node, scope)
        except SyntaxError:
            pass
    return ...


def _preprocess_copy(
    program: Any, args: Sequence[Any], kwargs: dict[str, Any], inherited: dict[str, Any]
) -> Preprocessed | str:
    """Do the dry run, on a copy of the program. If that fails, say how."""
    clone = copy.copy(program)
    clone.global_vars = inherited | program.global_vars
    clone._cache = _StoppingCache()
    scalar = dace.data.Scalar(dace.float64)
    args = tuple(scalar if each is ... else each for each in args)
    kwargs = {name: scalar if each is ... else each for name, each in kwargs.items()}
    results: list[Preprocessed] = []
    outer, dry_run.results = dry_run.results, results
    try:
        with warnings.catch_warnings(action="ignore"):
            clone._generate_pdp(args, kwargs)
    except _EndOfDryRun:
        return results[-1]
    except Exception as error:
        return f"{source_digest(program.f)} raises {type(error).__name__}"
    finally:
        dry_run.results = outer
    raise UntrackableError(f"`{name_of(program.f)}` is parsed in a way that we do not know")
