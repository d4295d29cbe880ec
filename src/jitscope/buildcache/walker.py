"""Builds a manifest from everything that a function can reach.

The walk errs on the side of too much: a needless input costs a miss, and a missing one a wrong result. What it cannot
describe becomes a refusal. Three words are its own:

- A value's *token* is a text that is equal for equal values, in any process.
- A *subject* is a function or a class. It is visited once, and elsewhere its label stands for it.
- Code is either compiled, so that only its text and the values it names matter, or *running*: run by the compiler,
  as an overload's body is. Running code must keep to `purity` as well.
"""

from __future__ import annotations

import builtins
import enum
import functools
import struct
import sys
from collections import deque
from collections.abc import Container, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from jitscope.buildcache import bytecode, classes, purity
from jitscope.buildcache.manifest import Input, Manifest, digest
from jitscope.buildcache.packages import (
    full_name,
    is_standard,
    module_of,
    package_of,
    shortened,
    top_level,
    without_hooks,
)
from jitscope.recorder.values import cells_of, describe_value

ABSENT = object()  # the value of a name that does not exist

_MAX_DEPTH = 60
_MAX_TEXT = 80
_DESCRIPTORS = (staticmethod, classmethod, property, functools.cached_property)


class Walker:
    """Gives values their tokens, and collects what they refer to in `manifest`.

    A framework derives from this, names its `compilers`, and describes its own objects in `special`.
    """

    compilers: frozenset[str] = frozenset({"numpy"})  # packages whose contents the caller adds to the manifest

    def __init__(self) -> None:
        self.manifest: Manifest = {}
        self.refusal: str | None = None
        self.subjects: dict[str, Any] = {}  # by their labels
        self.code: set[CodeType] = set()  # of the functions visited, with all that is nested in it
        self.running = False
        self._where = "the build"  # the label that a refusal would name
        self._labels: dict[int, str] = {}  # by the subject's identity
        self._reached: set[tuple[int, bool]] = set()
        self._queue: deque[tuple[Any, bool]] = deque()
        self._open_containers: list[int] = []  # the identities of those whose tokens are being made
        self._passed_modules: dict[tuple[ModuleType, bool], set[str]] = {}  # with the names looked up so far
        self._is_numpy_passed = False  # to running code
        self._attribute_names: set[str] = set()
        self._reads_any_attribute = False
        self._has_running_code = False
        self._data_classes: list[type] = []  # whose methods only matter if there is running code

    # Making the manifest

    def add(self, label: str, value: Any, running: bool = False) -> str:
        """Add a value to the manifest, and return its token."""
        with self.mode(running, label):
            token = self.token(value)
        added = Input(digest(token), text_of(value))
        known = self.manifest.setdefault(label, added)
        if known.digest != added.digest:  # two namespaces with one name
            self.manifest[label] = Input(digest(known.digest, token))
        return token

    def note(self, label: str, token: str, text: str = "") -> None:
        """Add a token. Different ones that share a label, as those of two objects of one class do, are numbered."""
        added = Input(digest(token), text[:_MAX_TEXT])
        for numbered in _numbered(label):
            if self.manifest.setdefault(numbered, added).digest == added.digest:
                return

    def know_names(self, names: set[str]) -> None:
        """Name the attributes that code outside the walk may look up on a module that is passed around."""
        self._attribute_names |= names

    def finish(self) -> None:
        """Follow all that has been reached."""
        while self._queue:
            self._visit_queued()
            self._search_passed_modules()
            while self._has_running_code and self._data_classes:
                with self.mode(running=True):
                    self.token(self._data_classes.pop())
        self._check_passed_numpy()

    def refuse(self, why: str) -> str:
        """Keep the first reason, and return a stand-in token. The walk goes on, to find all that can be reached."""
        if self.refusal is None:
            self.refusal = f"`{self._where}` {why}"
        return "?"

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

    # Values

    def special(self, value: Any) -> str | None:
        """The token of a framework's own object."""
        return None

    def token(self, value: Any) -> str:
        if type(value) is str and value.isidentifier():  # it may be given to getattr
            self._attribute_names.add(value)
        simple = _simple_token(value)
        if simple is not None:
            return simple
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
        if kind is functools.partial:
            return f"partial {self.tokens(value.func, value.args, value.keywords)}"
        if kind in _DESCRIPTORS:
            functions = [getattr(value, name, None) for name in ("__func__", "fget", "fset", "func")]
            return kind.__name__ + self.tokens(*functions)
        return None

    def _object_token(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, ModuleType):
            return self._passed_module_token(value)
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

    # Functions and classes

    def reach(self, subject: Any, name: str) -> str:
        """Have `visit` called for a subject, which may refer back to itself. Returns its label."""
        if id(subject) not in self._labels:
            label = _first_free(shortened(name), self.subjects)
            self._labels[id(subject)] = label
            self.subjects[label] = subject
        if (id(subject), self.running) not in self._reached:
            self._reached.add((id(subject), self.running))
            self._queue.append((subject, self.running))
        return self._labels[id(subject)]

    def _visit_queued(self) -> None:
        while self._queue:
            subject, running = self._queue.popleft()
            label = self._labels[id(subject)]
            with self.mode(running, label):
                self.visit(subject, label)

    def visit(self, subject: Any, label: str) -> None:
        """Add all that a subject holds or names."""
        if isinstance(subject, type):
            self._visit_class(subject, label)
        else:
            self.visit_function(subject, label)

    def visit_function(self, function: FunctionType, label: str) -> list[str]:
        """Add a function's code and all that it holds or names. Returns their tokens, the code's first."""
        summary = bytecode.summarize(function.__code__)
        self.code.update(summary.nested)
        self._attribute_names |= summary.names
        self.manifest[f"the code of {label}"] = Input(summary.digest)
        tokens = [summary.digest, *self._add_held(function, label), *self._add_named(function, label, summary)]
        if self.running:
            self._has_running_code = True
            stateful = purity.stateful_names(summary.names, bool(summary.imports))
            if stateful:
                self.refuse(f"uses `{stateful[0]}`, which the compiler would run and we cannot see into")
        for module in summary.imports:
            if not purity.is_pure(module, "", self.compilers):
                self.refuse(f"imports {module or 'a module'} as it runs")
        return tokens

    def _add_held(self, function: FunctionType, label: str) -> list[str]:
        """Add a function's defaults and, since running code can read them, its attributes."""
        tokens = []
        keyword_defaults = function.__kwdefaults__ or {}
        defaults = (*(function.__defaults__ or ()), *keyword_defaults.items())
        if defaults:
            tokens.append(self.add(f"the defaults of {label}", defaults, self.running))
        if self.running and vars(function):
            tokens.append(self.add(f"the attributes of {label}", vars(function), running=True))
        return tokens

    def _add_named(self, function: FunctionType, label: str, summary: bytecode.Summary) -> list[str]:
        """Add the globals and the closure cells that a function reads."""
        module = str(function.__globals__.get("__name__", "<dynamic>"))
        cells = cells_of(function)
        tokens = []
        for scope, name, attributes in summary.references:
            if scope == "cell":
                tokens.append(self._follow(f"{label}.{name}", cells.get(name, ABSENT), attributes))
            else:
                value = function.__globals__.get(name, vars(builtins).get(name, ABSENT))
                global_label = f"{module}.{name}".removeprefix("__main__.")
                tokens.append(self._follow(global_label, value, attributes))
        return tokens

    def _follow(self, label: str, value: Any, attributes: tuple[str, ...]) -> str:
        """Resolve `module.attribute` as the compiler will, so that a module's other contents do not count."""
        token = ""
        for attribute in attributes:
            if not isinstance(value, ModuleType):
                break
            token += self.add(label, value.__name__)
            label = f"{value.__name__}.{attribute}"
            value = getattr(value, attribute, ABSENT)
        return token + self.add(label, value, self.running)

    def _visit_class(self, cls: type, label: str) -> None:
        self.add(f"class {label}", (cls.__name__, cls.__bases__, type(cls), classes.content(cls)), self.running)
        if self.running or not classes.is_data(cls):
            for name, value in classes.members(cls):
                self.add(f"{label}.{name}", value, running=True)
        elif not issubclass(cls, BaseException):  # compiled code uses none of its members, but running code may
            self._data_classes.append(cls)

    # Modules that are passed around as values, so that the bytecode does not show which attributes are read

    def _passed_module_token(self, module: ModuleType) -> str:
        name = module.__name__
        is_library = self.is_library_module(name)
        if self.running and is_library and not purity.is_pure(name, "", self.compilers):
            return self.refuse(f"is the module {name}, which the compiler would use and we cannot see into")
        is_compilers = is_library and top_level(name) in self.compilers and not name.endswith(".config")
        if is_compilers and self.running and top_level(name) == "numpy":
            self._is_numpy_passed = True
        if not is_compilers:
            if "__getattr__" in vars(module) or type(module) is not ModuleType:
                return self.refuse(f"is the module {name}, which computes its attributes")
            self._passed_modules.setdefault((module, self.running), set())
        return f"module {name}"

    def _search_passed_modules(self) -> None:
        """Add each attribute whose name occurs in any of the code. Adding one may bring more names and modules."""
        has_found_more = True
        while has_found_more:
            has_found_more = False
            for (module, running), searched in list(self._passed_modules.items()):
                names = (self._attribute_names & vars(module).keys()) - searched - {"__file__", "__doc__"}
                for name in sorted(names):
                    self.add(f"{module.__name__}.{name}", vars(module)[name], running)
                    searched.add(name)
                    has_found_more = True
                if self._reads_any_attribute and not is_standard(module.__name__):
                    with self.mode(running, module.__name__):
                        self.refuse("is a module that may be read with getattr")

    def _check_passed_numpy(self) -> None:
        """Its contents are accounted for, but some of its functions read files and the like."""
        stateful = purity.stateful_names(frozenset(self._attribute_names), has_unknown_modules=True)
        if self._is_numpy_passed and stateful:
            with self.mode(running=True, where="numpy"):
                self.refuse(f"is passed around, and its `{stateful[0]}` may be run, which we cannot see into")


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
        return describe_value(value)[:_MAX_TEXT]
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


def _numbered(label: str) -> Iterator[str]:
    """The label, then "label #2", "label #3" and so on."""
    yield label
    number = 2
    while True:
        yield f"{label} #{number}"
        number += 1


def _first_free(label: str, taken: Container[str]) -> str:
    return next(each for each in _numbered(label) if each not in taken)
