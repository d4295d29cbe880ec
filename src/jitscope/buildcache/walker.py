"""Builds a manifest from everything that a function can reach.

The walk errs on the side of too much: a needless input costs a miss, and a missing one a wrong result. It ends at the
first thing that it cannot describe, with a refusal. A *subject* is a function or a class. It is visited once, and
elsewhere its label stands for it.
"""

from __future__ import annotations

import builtins
from collections import deque
from collections.abc import Container, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from jitscope.buildcache import bytecode, classes, purity
from jitscope.buildcache.manifest import Input, Manifest, digest
from jitscope.buildcache.packages import full_name, is_standard, shortened, top_level
from jitscope.buildcache.tokens import ABSENT, MAX_TEXT, Tokens, text_of
from jitscope.recorder.values import cells_of


class Walker(Tokens):
    """Gives values their tokens, and collects what they refer to in `manifest`."""

    def __init__(self) -> None:
        super().__init__()
        self.manifest: Manifest = {}
        self.subjects: dict[str, Any] = {}  # by their labels
        self.mentioned: list[type] = []  # classes that are named, but not visited
        self.code: set[CodeType] = set()  # of the functions visited, with all that is nested in it
        self._labels: dict[int, str] = {}  # by the subject's identity
        self._reached: set[tuple[int, bool]] = set()
        self._queue: deque[tuple[Any, bool]] = deque()
        self._passed_modules: dict[tuple[ModuleType, bool], set[str]] = {}  # with the names looked up so far
        self._is_numpy_passed = False  # to running code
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
        added = Input(digest(token), text[:MAX_TEXT])
        for numbered in _numbered(label):
            if self.manifest.setdefault(numbered, added).digest == added.digest:
                return

    def know_names(self, names: set[str]) -> None:
        """Name the attributes that code outside the walk may look up on a module that is passed around."""
        self._attribute_names |= names

    def finish(self) -> None:
        """Follow all that has been reached."""
        while self._queue and not self.refusal:
            self._visit_queued()
            self._search_passed_modules()
            while self._has_running_code and self._data_classes:
                with self.mode(running=True):
                    self.token(self._data_classes.pop())
        self._check_passed_numpy()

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
        while self._queue and not self.refusal:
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
        for statement in summary.imports:
            if not purity.is_pure(statement.module, "", self.compilers):
                self.add_import(function, statement)
        return tokens

    def add_import(self, function: FunctionType, statement: bytecode.Import) -> None:
        """Account for a module that a function imports."""
        self.refuse(f"imports {statement.module} as it runs")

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
        cells = cells_of(function)
        tokens = []
        for reference in summary.references:
            scope, name, attributes = reference
            if scope == "cell":
                place, value = f"{label}.{name}", cells.get(name, ABSENT)
            else:
                place, value = global_label(function, name), global_value(function, name)
            tokens.append(self._follow(place, value, attributes, is_only_tested=reference in summary.only_tested))
        return tokens

    def _follow(self, label: str, value: Any, attributes: tuple[str, ...], is_only_tested: bool) -> str:
        """Resolve `module.attribute` as the compiler will, so that a module's other contents do not count."""
        token = ""
        for attribute in attributes:
            if not isinstance(value, ModuleType):
                return token + self.add(label, value, self.running)
            token += self.add(label, value.__name__)
            label = f"{value.__name__}.{attribute}"
            value = getattr(value, attribute, ABSENT)
        if is_only_tested and self.stands_for_its_instances(value):
            return token + self.add(label, self.mention(value))
        return token + self.add(label, value, self.running)

    def stands_for_its_instances(self, value: Any) -> bool:
        """Whether it is a class that is visited wherever one of its instances is met, so `isinstance` need not."""
        return False

    def mention(self, cls: type) -> str:
        """Name a class of which nothing is run."""
        self.mentioned.append(cls)
        return f"class {shortened(full_name(cls))}"

    def _visit_class(self, cls: type, label: str) -> None:
        self.add(f"class {label}", (cls.__name__, cls.__bases__, type(cls), classes.content(cls)), self.running)
        if self.running or not classes.is_data(cls):
            for name, value in classes.members(cls):
                self.add(f"{label}.{name}", value, running=True)
        elif not issubclass(cls, BaseException):  # compiled code uses none of its members, but running code may
            self._data_classes.append(cls)

    # Modules that are passed around as values, so that the bytecode does not show which attributes are read

    def module_token(self, module: ModuleType) -> str:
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


def global_label(function: FunctionType, name: str) -> str:
    module = function.__globals__.get("__name__", "__main__")
    return f"{module}.{name}".removeprefix("__main__.")


def global_value(function: FunctionType, name: str) -> Any:
    return function.__globals__.get(name, vars(builtins).get(name, ABSENT))


def _numbered(label: str) -> Iterator[str]:
    """The label, then "label #2", "label #3" and so on."""
    yield label
    number = 2
    while True:
        yield f"{label} #{number}"
        number += 1


def _first_free(label: str, taken: Container[str]) -> str:
    return next(each for each in _numbered(label) if each not in taken)
