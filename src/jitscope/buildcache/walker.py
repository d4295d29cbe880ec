"""Builds a manifest from everything that a function can reach.

The walk errs on the side of too much: a needless item costs a miss, and a missing one a wrong result. What it cannot
describe becomes a refusal. Code is either *compiled*, so that only its text and the values it names matter, or *run*
by the compiler, like an overload's body, and must then keep to `purity` as well.
"""

from __future__ import annotations

import builtins
import enum
import functools
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from jitscope.buildcache import bytecode, classes, purity
from jitscope.buildcache.manifest import Manifest, digest
from jitscope.recorder.timer import timer
from jitscope.recorder.values import cells_of, describe_value, without_locals

ABSENT = object()
_MAX_DEPTH = 60
_HEAP_TYPE = 1 << 9


def package_of(thing: Any) -> str:
    module = getattr(thing, "__module__", None)
    return module.partition(".")[0] if isinstance(module, str) else ""


def package_of_code(function: Any) -> str:
    """Not by `__module__`, which `functools.wraps` copies."""
    return str(getattr(function, "__globals__", {}).get("__name__")).partition(".")[0]


def shortened(name: str) -> str:
    """A qualified name as the user would write it."""
    return without_locals(name).replace("__main__.", "")


def python_bases(kind: type) -> list[type]:
    """Its classes, if they keep an instance's state in `__dict__` alone. Otherwise none."""
    own = [base for base in kind.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
    return own if all(base.__flags__ & _HEAP_TYPE and not vars(base).get("__slots__") for base in own) else []


def without_hooks(value: Any) -> Any:
    """The function behind our own hooks and decorators."""
    while type(value) is timer.Hook or (
        type(value) is FunctionType and package_of_code(value) == "jitscope" and hasattr(value, "__wrapped__")
    ):
        value = value.__wrapped__
    return value


class Walker:
    """`token` gives a text that is equal for equal values in any process, and notes what they refer to.

    A framework derives from this, names its `compilers`, and describes its own objects in `special`.
    """

    compilers: frozenset[str] = frozenset({"numpy"})  # packages whose contents the caller adds to the manifest

    def __init__(self) -> None:
        self.manifest: Manifest = {}
        self.refusal: str | None = None
        self.objects: dict[str, Any] = {}  # the functions and classes reached, by their labels
        self.code: set[CodeType] = set()
        self.running = False
        self._labels: dict[int, str] = {}
        self._visited: set[tuple[int, bool]] = set()
        self._queue: list[tuple[Any, bool]] = []
        self._loose_modules: dict[tuple[ModuleType, bool], set[str]] = {}  # with the names looked up so far
        self._names: set[str] = set()
        self._reads_any_attribute = self._runs_code = False
        self._data_classes: list[type] = []  # whose methods only matter if the compiler runs some code
        self._containers: list[int] = []
        self._where = "the build"

    def add(self, label: str, value: Any, running: bool = False) -> str:
        with self.mode(running, label):
            token = self.token(value)
        short = isinstance(value, (bool, int, float, complex, str, tuple, enum.Enum)) or value is None
        short = short or package_of(type(value)) == "numpy" or type(value) is FunctionType
        text = "undefined" if value is ABSENT else describe_value(value)[:80] if short else ""
        known = self.manifest.setdefault(label, (digest(token), text))
        if known[0] != digest(token):  # two namespaces with one name
            self.manifest[label] = digest(known[0], token), ""
        return token

    def note(self, label: str, token: str, text: str = "") -> None:
        """Add an item. Values that share a label, as those of two objects of one class do, are numbered."""
        item, count, numbered = (digest(token), text[:80]), 1, label
        while self.manifest.setdefault(numbered, item)[0] != item[0]:
            count += 1
            numbered = f"{label} #{count}"

    def know_names(self, names: set[str]) -> None:
        """Attributes that code outside the walk may look up on a module that is passed around."""
        self._names |= names

    def finish(self) -> None:
        """Follow all that has been reached."""
        while self._queue:
            while self._queue:
                subject, running = self._queue.pop(0)
                with self.mode(running, self._labels[id(subject)]):
                    self.visit(subject, self._labels[id(subject)])
            self._search_loose_modules()
            while self._runs_code and self._data_classes:
                with self.mode(True):
                    self.token(self._data_classes.pop())

    def refuse(self, why: str) -> str:
        """The walk goes on, since the caller may need to know all that was reached."""
        self.refusal = self.refusal or f"`{self._where}` {why}"
        return "?"

    @contextmanager
    def mode(self, running: bool, where: str | None = None) -> Iterator[None]:
        outer = self.running, self._where
        self.running, self._where = running, where or self._where
        try:
            yield
        finally:
            self.running, self._where = outer

    def is_library(self, thing: Any) -> bool:
        """Whether it is known by name. A module of the user's may shadow a standard one."""
        package = package_of(thing)
        return package in self.compilers or is_standard(package)

    def label_of(self, subject: Any) -> str | None:
        return self._labels.get(id(subject))

    def reach(self, subject: Any, name: str) -> str:
        """Have `visit` called for an object that may refer back to itself. Returns its label."""
        if id(subject) not in self._labels:
            name = shortened(name)
            label = next(
                each for n in range(1, 1 << 30) if (each := f"{name} #{n}" if n > 1 else name) not in self.objects
            )
            self._labels[id(subject)], self.objects[label] = label, subject
        if (id(subject), self.running) not in self._visited:
            self._visited.add((id(subject), self.running))
            self._queue.append((subject, self.running))
        return self._labels[id(subject)]

    # Values

    def special(self, value: Any) -> str | None:
        """The token of a framework's own object."""
        return None

    def token(self, value: Any) -> str:
        kind = type(value)
        if value is ABSENT:
            return "absent"
        if kind is str and value.isidentifier():  # it may be given to getattr
            self._names.add(value)
        if value is None or value is ... or value is NotImplemented or kind in (bool, str, bytes, range):
            return ascii(value)
        if kind is int:
            return hex(value)
        if kind in (float, complex):
            return f"{kind.__name__} {struct.pack('dd', value.real, value.imag).hex()}"
        if (bare := without_hooks(value)) is not value:
            return self.token(bare)
        if id(value) in self._containers:
            return f"cycle {self._containers.index(id(value))}"
        if len(self._containers) > _MAX_DEPTH:
            return self.refuse("is nested too deeply")
        self._containers.append(id(value))
        try:
            return self.special(value) or self._compound(value, kind)
        finally:
            self._containers.pop()

    def tokens(self, *values: Any) -> str:
        return f"({','.join(map(self.token, values))})"

    def _compound(self, value: Any, kind: type) -> str:
        if isinstance(value, ModuleType):
            return self._loose(value)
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
        if kind in (staticmethod, classmethod, property, functools.cached_property):
            parts = (getattr(value, name, None) for name in ("__func__", "fget", "fset", "func"))
            return kind.__name__ + self.tokens(*parts)
        if package_of(kind).startswith("numpy") and not callable(value):
            return self._numpy(value)
        if callable(value) and (named := self._by_name(value)):
            return named
        if kind is FunctionType or isinstance(value, type):
            return self.reach(value, f"{value.__module__}.{value.__qualname__}")
        if kind is MethodType:
            return f"method {self.tokens(value.__func__, value.__self__)}"
        if kind is SimpleNamespace or self._is_plain(kind):
            with self.mode(True):
                return f"object {self.tokens(kind, vars(value))}"
        return self.refuse(f"holds a {kind.__module__}.{kind.__qualname__}, whose state cannot be read")

    def _is_plain(self, kind: type) -> bool:
        """Whether an instance's state is all in its `__dict__`."""
        own = python_bases(kind)
        sized = kind.__basicsize__ <= _Plain.__basicsize__ and kind.__dictoffset__ != 0
        return bool(own) and sized and not any(map(self.is_library, own))

    def _numpy(self, value: Any) -> str:
        numpy = sys.modules["numpy"]
        if isinstance(value, numpy.dtype):
            return f"dtype {value!r} {value.str} {value.isalignedstruct} {self.token(value.metadata)}"
        if not (type(value) is numpy.ndarray or isinstance(value, numpy.generic)) or value.dtype.hasobject:
            return self.refuse(f"holds a {type(value).__name__} whose contents cannot be read")
        layout = value.shape, value.strides, value.flags.writeable, value.flags.aligned
        return f"{type(value).__name__} {self._numpy(value.dtype)} {layout} {digest(value.tobytes())}"

    def _by_name(self, value: Any) -> str | None:
        """A function or class of a library whose contents are accounted for."""
        name, owner = getattr(value, "__qualname__", None) or getattr(value, "__name__", None), None
        if not isinstance(name, str):
            return None
        if type(value) is FunctionType:  # not by `__module__`, which `functools.wraps` copies
            module = str(value.__globals__.get("__name__"))
        elif type(value).__name__ == "ufunc":
            module = "numpy" if getattr(sys.modules["numpy"], name, None) is value else "?"
        else:
            owner = getattr(value, "__self__", None) if not isinstance(value, type) else None
            owner = None if isinstance(owner, ModuleType) else owner
            source = type(owner) if owner is not None else getattr(value, "__objclass__", value)
            module = str(getattr(source, "__module__", None))
        package = module.partition(".")[0]
        if not (package in self.compilers or is_standard(package)):
            return None
        if not isinstance(value, type) and not self.is_library(type(value)):
            return None
        if self.running and not purity.is_pure(module, name, self.compilers):
            return self.refuse(f"is {module}.{name}, which the compiler would run and we cannot see into")
        self._reads_any_attribute |= self.running and purity.reads_any_attribute(name)
        is_generator = owner is not None and "random" in module  # Numba replaces these with its own
        state = [*cells_of(value).values(), getattr(value, "__wrapped__", None) if "<locals>" in name else None]
        return f"{module}.{name}" + self.tokens(None if is_generator else owner, *state)

    # Functions and classes

    def visit(self, subject: Any, label: str) -> None:
        if isinstance(subject, type):
            self._visit_class(subject, label)
        else:
            self.visit_function(subject, label)

    def visit_function(self, function: FunctionType, label: str) -> list[str]:
        """Returns the tokens of all that the function itself holds or names."""
        reading = bytecode.read(function.__code__)
        self.code.update(reading.nested)
        self._names |= reading.names
        self.manifest[f"the code of {label}"] = reading.digest, ""
        tokens = [reading.digest]
        if defaults := (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items()):
            tokens.append(self.add(f"the defaults of {label}", defaults, self.running))
        if self.running and (attributes := {k: v for k, v in vars(function).items() if k != "__wrapped__"}):
            tokens.append(self.add(f"the attributes of {label}", attributes, True))
        module = str(function.__globals__.get("__name__", "<dynamic>"))
        cells = cells_of(function)
        for scope, name, chain in reading.references:
            if scope == "cell":
                tokens.append(self._follow(f"{label}.{name}", cells.get(name, ABSENT), chain))
            else:
                value = function.__globals__.get(name, vars(builtins).get(name, ABSENT))
                tokens.append(self.follow_global(function, f"{module}.{name}".removeprefix("__main__."), value, chain))
        self._runs_code |= self.running
        if self.running and (stateful := purity.stateful_names(reading.names, bool(reading.imports))):
            self.refuse(f"uses `{stateful[0]}`, which the compiler would run and we cannot see into")
        for name in reading.imports:
            if not purity.is_pure(name, "", self.compilers):
                self.refuse(f"imports {name or 'a module'} as it runs")
        return tokens

    def follow_global(self, function: FunctionType, label: str, value: Any, chain: tuple[str, ...]) -> str:
        return self._follow(label, value, chain)

    def _follow(self, label: str, value: Any, chain: tuple[str, ...]) -> str:
        """Resolve `module.attribute` as the compiler will, so that a module's other contents do not count."""
        passed = []
        for attribute in chain:
            if not isinstance(value, ModuleType):
                break
            passed.append(self.add(label, value.__name__))
            label, value = f"{value.__name__}.{attribute}", getattr(value, attribute, ABSENT)
        return "".join(passed) + self.add(label, value, self.running)

    def _visit_class(self, cls: type, label: str) -> None:
        self.add(f"class {label}", (cls.__name__, cls.__bases__, type(cls), classes.content(cls)), self.running)
        if classes.is_data(cls) and not self.running:  # compiled code uses no more of it than that
            self._data_classes += [cls] * (not issubclass(cls, BaseException))
            return
        for name, value in classes.members(cls):
            self.add(f"{label}.{name}", value, True)

    # Modules that are passed around

    def _loose(self, module: ModuleType) -> str:
        package = module.__name__.partition(".")[0]
        known = is_standard(package) or package in self.compilers
        if self.running and known and not purity.is_pure(module.__name__, "", self.compilers):
            return self.refuse(f"is the module {module.__name__}, which the compiler would use and we cannot see into")
        if package not in self.compilers or module.__name__.endswith(".config"):
            if "__getattr__" in vars(module) or type(module) is not ModuleType:
                return self.refuse(f"is the module {module.__name__}, which computes its attributes")
            self._loose_modules.setdefault((module, self.running), set())
        return f"module {module.__name__}"

    def _search_loose_modules(self) -> None:
        """Any attribute name in any of the code may be looked up on them."""
        done = False
        while not done:
            done = True
            for (module, running), searched in list(self._loose_modules.items()):
                for name in sorted(self._names & vars(module).keys() - searched - {"__file__", "__doc__"}):
                    self.note_loose(module, name, self.add(f"{module.__name__}.{name}", vars(module)[name], running))
                    searched.add(name)
                    done = False
                if self._reads_any_attribute and not is_standard(module.__name__):
                    with self.mode(running, module.__name__):
                        self.refuse("is a module that may be read with getattr")

    def note_loose(self, module: ModuleType, name: str, token: str) -> None:
        """An attribute of a module that is passed around has been added."""


class _Plain:
    pass


@functools.cache
def is_standard(package: str) -> bool:
    if package not in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or (file.startswith(sys.base_prefix) and "-packages" not in file)
