"""Gives values their *tokens*: texts that are equal for equal values, in any process.

Code is either compiled, so that only its text and the values it names matter, or *running*: run by the compiler, as a
lowering function is. Running code must keep to `purity` as well.
"""

from __future__ import annotations

import enum
import functools
import re
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from jitscope.buildcache import classes, purity
from jitscope.buildcache.manifest import digest
from jitscope.buildcache.packages import full_name, is_standard, module_of, package_of, top_level, without_hooks
from jitscope.recorder.values import cells_of, describe_value

ABSENT = object()  # the value of a name that does not exist
MAX_TEXT = 80  # of a value in a message

_UNKNOWN = "?"  # stands in for a token after a refusal
_MAX_DEPTH = 60
_DESCRIPTORS = (staticmethod, classmethod, property, functools.cached_property)


class Tokens(ABC):
    """Makes tokens, or a refusal for the first value that it cannot describe. After that it does no more work.

    A framework derives from this, names its `compilers`, and describes its own objects in `special`.
    """

    compilers: frozenset[str] = frozenset({"numpy"})  # packages whose contents the caller adds to the manifest

    def __init__(self, where: str = "the build") -> None:
        self.refusal: str | None = None
        self.running = False
        self._where = where  # the label that a refusal would name
        self._open_containers: list[int] = []  # the identities of those whose tokens are being made
        self._attribute_names: set[str] = set()  # all that may be looked up on a module
        self._reads_any_attribute = False

    @abstractmethod
    def reach(self, subject: Any, name: str) -> str:
        """Take note of a function, a class or the like, and return the label that stands for it."""

    @abstractmethod
    def module_token(self, module: ModuleType) -> str:
        """The token of a module that is used as a value."""

    def refuse(self, why: str) -> str:
        """Keep the first reason, and return a stand-in token."""
        if self.refusal is None:
            self.refusal = f"`{self._where}` {why}"
        return _UNKNOWN

    @contextmanager
    def mode(self, running: bool, where: str | None = None) -> Iterator[None]:
        """Say whether the code that is met within is running, and what a refusal should name."""
        outer = self.running, self._where
        self.running, self._where = running, where or self._where
        try:
            yield
        finally:
            self.running, self._where = outer

    def is_library(self, thing: Any) -> bool:
        """Whether a function or a class is known by its name, because its package's contents are accounted for."""
        return self.is_library_module(module_of(thing))

    def is_library_module(self, module: str) -> bool:
        package = top_level(module)
        return package in self.compilers or is_standard(package)

    def special(self, value: Any) -> str | None:
        """The token of a framework's own object."""
        return None

    def token(self, value: Any) -> str:
        if type(value) is str and value.isidentifier():  # it may be given to getattr
            self._attribute_names.add(value)
        simple = _simple_token(value)
        if simple is not None:
            return simple
        if self.refusal:
            return _UNKNOWN
        bare = without_hooks(value)
        if bare is not value:
            return self.token(bare)
        if id(value) in self._open_containers:
            return f"cycle {self._open_containers.index(id(value))}"
        if len(self._open_containers) > _MAX_DEPTH:
            return self.refuse("is nested too deeply")
        self._open_containers.append(id(value))
        try:
            return self.special(value) or self._container_token(value) or self._object_token(value)
        finally:
            self._open_containers.pop()

    def tokens(self, *values: Any) -> str:
        return f"({','.join(map(self.token, values))})"

    def _container_token(self, value: Any) -> str | None:
        kind = type(value)
        if isinstance(value, enum.Enum):
            return f"member {self.tokens(kind, value.name, value.value, classes.member_state(value))}"
        if isinstance(value, (tuple, list)) and not getattr(value, "__dict__", None):
            return self.token(kind) + self.tokens(*value)
        if kind in (set, frozenset):  # compiled code cannot use one, and only its order could change what runs
            return f"{kind.__name__} {sorted(map(self.token, value))}"
        if kind in (dict, MappingProxyType):
            return f"dict {self.tokens(*value.items())}"
        if kind is slice:
            return f"slice {self.tokens(value.start, value.stop, value.step)}"
        if kind is re.Pattern:
            return f"pattern {self.tokens(value.pattern, value.flags)}"
        if kind is functools.partial:
            return f"partial {self.tokens(value.func, value.args, value.keywords)}"
        if kind in _DESCRIPTORS:
            functions = [getattr(value, name, None) for name in ("__func__", "fget", "fset", "func")]
            return kind.__name__ + self.tokens(*functions)
        return None

    def _object_token(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, ModuleType):
            return self.module_token(value)
        if callable(value):
            token = self._library_token(value)
            if token:
                return token
        elif package_of(kind).startswith("numpy"):
            return self._numpy_token(value)
        if kind is FunctionType or isinstance(value, type):
            return self.reach(value, full_name(value))
        if kind is MethodType:
            return f"method {self.tokens(value.__func__, value.__self__)}"
        if kind is SimpleNamespace or self._is_plain(kind):
            with self.mode(running=True):
                return f"object {self.tokens(kind, vars(value))}"
        return self.refuse(f"holds a {full_name(kind)}, whose state cannot be read")

    def _is_plain(self, kind: type) -> bool:
        """Whether it is a class of the program's whose instances have all their state in `__dict__`."""
        bases = classes.python_bases(kind)
        if not bases or any(map(self.is_library, bases)):
            return False
        return classes.has_only_a_dict(kind)

    def _numpy_token(self, value: Any) -> str:
        numpy = sys.modules["numpy"]
        if isinstance(value, numpy.dtype):
            return f"dtype {value!r} {value.str} {value.isalignedstruct} {self.token(value.metadata)}"
        is_array_or_scalar = type(value) in (numpy.ndarray, numpy.recarray) or isinstance(value, numpy.generic)
        if not is_array_or_scalar or value.dtype.hasobject:
            return self.refuse(f"holds a {type(value).__name__} whose contents cannot be read")
        layout = value.shape, value.strides, value.flags.writeable, value.flags.aligned
        return f"{type(value).__name__} {self._numpy_token(value.dtype)} {layout} {digest(value.tobytes())}"

    def _library_token(self, value: Any) -> str | None:
        """The token of a library's function or class: its name, and any state that it was made with."""
        name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
        if not isinstance(name, str):
            return None
        module, bound_to = _origin(value, name)
        if not self.is_library_module(module):
            return None
        if not isinstance(value, type) and not self.is_library(type(value)):
            return None
        if self.running and not purity.is_pure(module, name, self.compilers):
            return self.refuse(f"is {module}.{name}, which the compiler would run and we cannot see into")
        if self.running and purity.reads_any_attribute(name):
            self._reads_any_attribute = True
        if "random" in module:  # Numba has a generator of its own in place of this one
            bound_to = None
        wrapped = getattr(value, "__wrapped__", None) if "<locals>" in name else None
        return f"{module}.{name}" + self.tokens(bound_to, *cells_of(value).values(), wrapped)


def _simple_token(value: Any) -> str | None:
    """The token of a value that refers to no other."""
    kind = type(value)
    if value is ABSENT:
        return "absent"
    if value is None or value is ... or value is NotImplemented or kind in (bool, str, bytes, range):
        return ascii(value)
    if kind is int:
        return hex(value)  # which has no limit on its digits
    if kind in (float, complex):
        return f"{kind.__name__} {struct.pack('dd', value.real, value.imag).hex()}"
    return None


def text_of(value: Any) -> str:
    """A value in a few words, if it is of a kind that has some."""
    if value is ABSENT:
        return "undefined"
    is_plain = value is None or isinstance(value, (bool, int, float, complex, str, tuple, enum.Enum))
    if is_plain or type(value) is FunctionType or package_of(type(value)) == "numpy":
        return describe_value(value)[:MAX_TEXT]
    return ""


def _origin(value: Any, name: str) -> tuple[str, Any]:
    """The module that defines a callable, and the object that it is bound to, if any."""
    if type(value) is FunctionType:  # not by `__module__`, which `functools.wraps` copies
        return str(value.__globals__.get("__name__")), None
    if type(value).__name__ == "ufunc":
        is_numpys = getattr(sys.modules["numpy"], name, None) is value
        return ("numpy" if is_numpys else "?"), None
    bound_to = None if isinstance(value, type) else getattr(value, "__self__", None)
    if bound_to is None or isinstance(bound_to, ModuleType):
        return module_of(getattr(value, "__objclass__", value)), None
    return module_of(type(bound_to)), bound_to
