"""Describes DaCe's own objects for a manifest."""

from __future__ import annotations

import ast
import enum
import inspect
import json
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any

import dace
from dace.frontend.python.parser import DaceProgram
from dace.symbolic import sympy

from jitscope.buildcache.manifest import digest
from jitscope.buildcache.walker import Walker, package_of
from jitscope.recorder.timer import timer

# How another framework explains its objects that have an `__sdfg__`. It returns the program that the object stands
# for, or the object's token, or None for an object that is not its own.
Rule = Callable[[Any, "Values"], Any]

_HEAP_TYPE = 1 << 9


def is_convertible(value: Any) -> bool:
    return isinstance(value, dace.SDFG) or hasattr(type(value), "__sdfg__")


def name_of(function: Any) -> str:
    return str(getattr(function, "__qualname__", "program")).replace("<locals>.", "")


def source_digest(function: Any) -> str:
    """DaCe compiles the text that is in the file now, which need not be what Python imported."""
    try:
        return digest(ast.dump(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    except (OSError, TypeError, SyntaxError):
        return "no source"


class Values(Walker):
    compilers = frozenset({"numpy", "sympy", "dace", "gt4py", "ndsl", "jitscope"})

    def __init__(self, rules: Sequence[Rule]) -> None:
        super().__init__()
        self.rules = rules

    def note(self, label: str, token: str, text: str = "") -> None:
        """Add an item. Values that share a label, as those of two objects of one class do, are numbered."""
        item, count, numbered = (digest(token), text[:80]), 1, label
        while self.manifest.setdefault(numbered, item)[0] != item[0]:
            count += 1
            numbered = f"{label} #{count}"

    def unwrap(self, convertible: Any) -> Any:
        """The program that DaCe will parse in its place, or else its token."""
        if type(convertible) is DaceProgram:
            return convertible
        found = next(filter(None, (rule(convertible, self) for rule in self.rules)), None)
        return found or self.refuse(f"uses a {type(convertible).__name__}, whose SDFG cannot be known in advance")

    def program(self, program: Any) -> str:
        """The token of a program that is held as a value, not called."""
        return self.refuse(f"holds the program {name_of(program.f)}, and we cannot tell how it is called")

    def special(self, value: Any) -> str | None:
        kind: Any = type(value)
        if kind is timer.Hook or (kind is FunctionType and _is_our_wrapper(value)):
            return self.token(value.__wrapped__)
        if package_of(kind) == "jitscope" and kind.__name__ == "span":
            return "span"
        if isinstance(value, (type, ModuleType, enum.Enum)):
            return None
        if is_convertible(value):
            found = self.unwrap(value)
            return found if isinstance(found, str) else self.program(found)
        if kind is OrderedDict:
            return f"ordered {self.token(dict(value))}"
        if isinstance(value, dace.symbol):
            return f"symbol {value.name} {self.token(value.dtype)} {sorted(value.assumptions0.items())}"
        if isinstance(value, sympy.Basic):
            return str(sympy.srepr(value)) + self._symbols_of(value)
        if isinstance(value, dace.typeclass):
            return f"{kind.__name__} {value.ctype} {_json(value)}"
        if isinstance(value, dace.data.Data):
            return _json(value) + self._symbols_of(value)
        if kind.__name__ == "MethodWrapper":
            return self.refuse("holds a dace.method, and we cannot tell how it is called")
        return self._instance(value, kind)

    def _symbols_of(self, value: Any) -> str:
        symbols = sorted(value.free_symbols, key=str)
        return self.tokens(*(each if isinstance(each, dace.symbol) else str(each) for each in symbols))

    def _instance(self, value: Any, kind: type) -> str | None:
        """An object such as a pass, whose class is, or derives from, one of a compiler's."""
        bases = [base for base in kind.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
        is_python = all(base.__flags__ & _HEAP_TYPE and not vars(base).get("__slots__") for base in bases)
        packages = set(map(package_of, bases))
        if not (is_python and packages & (self.compilers - {"numpy"}) and hasattr(value, "__dict__")):
            return None
        with self.mode(True):
            return f"object {self.tokens(kind, vars(value))}"


def _is_our_wrapper(function: Any) -> bool:
    return hasattr(function, "__wrapped__") and package_of_code(function) == "jitscope"


def package_of_code(function: Any) -> str:
    """Not by `__module__`, which `functools.wraps` copies."""
    return str(getattr(function, "__globals__", {}).get("__name__")).partition(".")[0]


def _json(value: Any) -> str:
    return json.dumps(value.to_json(), sort_keys=True, default=str)
