"""Describes DaCe's own objects for a manifest."""

from __future__ import annotations

import ast
import enum
import inspect
import json
import textwrap
from collections import OrderedDict
from collections.abc import Sequence
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import dace
from dace.frontend.python.parser import DaceProgram
from dace.symbolic import sympy

from jitscope.buildcache import bytecode, classes
from jitscope.buildcache.manifest import digest
from jitscope.buildcache.packages import package_of, shortened, top_level
from jitscope.buildcache.patches import Patches, is_programs
from jitscope.buildcache.walker import Walker
from jitscope.frameworks.dace.caching import settings

if TYPE_CHECKING:
    from jitscope.buildcache.backends import Rule

# Functions and methods of DaCe and NumPy, which the walk does not enter, that read files.
_FILE_READERS = {"from_file", "load_sdfg", "load_precompiled_sdfg", "get_latest_report", "get_program_handle"}
_FILE_READERS |= {"fromfile", "loadtxt"}


def _is_compiler(module: str) -> bool:
    return top_level(module) in ("dace", "gt4py", "ndsl")


# What an installed package patches in cannot be told from the many things that these three import.
_patches = Patches(_is_compiler, lambda module: is_programs(module) and not _is_compiler(module))


def is_convertible(value: Any) -> bool:
    """Whether DaCe can turn the value into an SDFG."""
    return isinstance(value, dace.SDFG) or hasattr(type(value), "__sdfg__")


def name_of(function: Any) -> str:
    return shortened(str(getattr(function, "__qualname__", "program")))


def source_digest(function: Any) -> str:
    """A digest of the function's text as it is in the file now. DaCe compiles that, whatever Python imported."""
    try:
        return digest(ast.dump(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    except (OSError, TypeError, SyntaxError):
        return "no source"


class Values(Walker):
    """A walk that knows DaCe's objects, and through `rules` those of the frameworks on top of it."""

    compilers = frozenset({"numpy", "sympy", "dace", "gt4py", "ndsl", "jitscope"})

    def __init__(self, rules: Sequence[Rule]) -> None:
        super().__init__()
        self.rules = rules

    def add_patches(self) -> None:
        for label, patch in _patches.find().items():
            self.add(label, patch, running=True)

    def visit_function(self, function: FunctionType, label: str) -> list[str]:
        readers = sorted(bytecode.summarize(function.__code__).names & _FILE_READERS)
        if self.running and readers:
            self.refuse(f"may use `{readers[0]}`, whose result is not tracked")
        if self.running and settings.may_be_read_by(function):  # and decide more than they do in DaCe
            self.note("DaCe's configuration", ascii(settings.options()))
        return super().visit_function(function, label)

    def unwrap(self, convertible: Any) -> Any:
        """The program that DaCe will parse in its place, or else its token."""
        if type(convertible) is DaceProgram:
            return convertible
        for rule in self.rules:
            if found := rule(convertible, self):
                return found
        return self.refuse(f"uses a {type(convertible).__name__}, whose SDFG cannot be known in advance")

    def program_token(self, program: Any) -> str:
        """The token of a program that is held as a value, not called."""
        return self.refuse(f"holds the program {name_of(program.f)}, and we cannot tell how it is called")

    def special(self, value: Any) -> str | None:
        kind: Any = type(value)
        reads_files = kind in (FunctionType, MethodType) and getattr(value, "__name__", "") in _FILE_READERS
        if self.running and reads_files:
            return self.refuse(f"is `{value.__name__}`, whose result is not tracked")
        if package_of(kind) == "jitscope" and kind.__name__ == "span":
            return "span"
        if isinstance(value, (type, ModuleType, enum.Enum)):
            return None
        if is_convertible(value):
            found = self.unwrap(value)
            return found if isinstance(found, str) else self.program_token(found)
        if kind is OrderedDict:
            return f"ordered {self.token(dict(value))}"
        if isinstance(value, dace.symbol):
            return f"symbol {value.name} {self.token(value.dtype)} {sorted(value.assumptions0.items())}"
        if isinstance(value, sympy.Basic):
            return str(sympy.srepr(value)) + self._symbols_of(value)
        if isinstance(value, dace.typeclass):
            return f"{kind.__name__} {value.ctype} {_json(value)} {self._additions(value, {})}"
        if isinstance(value, dace.data.Data):
            return _json(value) + self._symbols_of(value) + self._additions(value, _attached(value))
        if kind.__name__ == "MethodWrapper":
            return self.refuse("holds a dace.method, and we cannot tell how it is called")
        return self._instance_token(value, kind)

    def _additions(self, value: Any, attached: dict[str, Any]) -> str:
        """What a type's or a descriptor's JSON leaves out."""
        with self.mode(running=True):
            return self.tokens(type(value), attached if self.is_library(type(value)) else vars(value))

    def _symbols_of(self, value: Any) -> str:
        symbols = sorted(value.free_symbols, key=str)
        return self.tokens(*(each if isinstance(each, dace.symbol) else str(each) for each in symbols))

    def _instance_token(self, value: Any, kind: type) -> str | None:
        """The token of an object such as a pass, whose class is, or derives from, one of a compiler's."""
        packages = set(map(package_of, classes.python_bases(kind)))
        is_a_compilers = bool(packages & (self.compilers - {"numpy"}))
        if not is_a_compilers or not hasattr(value, "__dict__"):
            return None
        with self.mode(running=True):
            return f"object {self.tokens(kind, vars(value))}"


def _attached(data: Any) -> dict[str, Any]:
    """What others have attached to a descriptor, such as `__gt_origin__`, which tells a stencil where to begin."""
    attached = {}
    for name, value in sorted(vars(data).items()):
        is_daces_own = name.startswith("_") and not name.startswith("__")
        if not is_daces_own:
            attached[name] = value
    return attached


def _json(value: Any) -> str:
    return json.dumps(value.to_json(), sort_keys=True, default=str)
