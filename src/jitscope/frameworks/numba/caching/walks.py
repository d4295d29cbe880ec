"""Walks the foreign code that a look-up cannot run again, such as a lowering function, which needs a builder.

All that such code can reach counts, and what cannot be seen into refuses the builds that use it.
"""

from __future__ import annotations

import abc
import importlib.util
import logging
import sys
from types import FunctionType, MethodType
from typing import Any

import numpy
from numba.core import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

from jitscope.buildcache import bytecode
from jitscope.buildcache.packages import full_name, top_level
from jitscope.buildcache.walker import Walker
from jitscope.frameworks.numba.caching import ownership, pointers, tables, threads
from jitscope.frameworks.numba.caching.tokens import NumbaTokens

# What Numba itself keeps on a dispatcher.
_DISPATCHER_STATE = {"typingctx", "targetctx", "overloads", "py_func", "func_code", "doc", "locals", "targetoptions"}
_DISPATCHER_STATE |= {"_tm", "_types_active_call", "_compiling_counter", "_enable_sysmon", "_cache", "_compiler"}
_DISPATCHER_STATE |= {"_cache_hits", "_cache_misses", "_type", "_MemoMixin__uuid"}

_MAX_VALUES = 20_000  # in one walk, which then takes about as long as a small compile


class CodeWalker(NumbaTokens, Walker):
    """A walk in which all code is taken to be running."""

    def __init__(self) -> None:
        super().__init__()
        self._values_met = 0

    def special(self, value: Any) -> str | None:
        self._values_met += 1
        if self._values_met > _MAX_VALUES:
            return self.refuse("leads to more code and data than can be checked quickly")
        token = super().special(value)
        if token:
            return token
        if isinstance(value, numpy.ndarray) and value.nbytes > pointers.MAX_CONSTANT_BYTES:
            return self.refuse("is a large array, which the compiler may read")
        if pointers.type_of_c_function(value):
            return self.refuse("is a C function, which the compiler may run")
        if threads.tells_count(value):  # under whatever name
            self.know_names({value.__name__})
        if type(value) is logging.Logger:
            return f"logger {value.getEffectiveLevel()}"
        if isinstance(value, (Dispatcher, _Intrinsic)):
            address = ownership.address_of(value)
            return ".".join(address) if address else self.reach(value, f"jitted {full_name(value)}")
        if ownership.is_template(value) and not ownership.address_of(value):
            return f"template {self.tokens(value.__bases__, ownership.template_parts(value))}"
        if _is_own_class_method(value):  # such as the one that boxes a structref, which runs nothing of the class
            return f"method {self.token(value.__func__)} of {self.mention(value.__self__)}"
        return None

    def finish(self) -> None:
        super().finish()
        if self._attribute_names & threads.NAMES:
            counts = threads.counts()
            self.note("the number of threads", str(counts), str(counts[0]))

    def stands_for_its_instances(self, value: Any) -> bool:
        if type(value) is not type(types.Type) or ownership.is_own_class(value):
            return False
        has_test_of_its_own = any("__subclasshook__" in vars(base) for base in value.__mro__[:-1])
        return not has_test_of_its_own and not _virtual_subclasses(value)

    def add_import(self, function: FunctionType, statement: bytecode.Import) -> None:
        """An import that has been done before only looks up a module. Any other runs code, and may fail."""
        name = importlib.util.resolve_name(statement.module, function.__globals__.get("__package__"))
        module = sys.modules.get(name)
        if module is None or not vars(module).keys() >= set(statement.names):
            self.refuse(f"imports {name} as it runs, which nothing has imported before")
            return
        for each in (top_level(name), name):
            self.add(f"the module {each}", sys.modules[each], running=True)

    def visit(self, subject: Any, label: str) -> None:
        if isinstance(subject, _Intrinsic):
            self.add(label, subject._defn, running=True)
        elif isinstance(subject, Dispatcher):
            self._visit_dispatcher(subject, label)
        else:
            super().visit(subject, label)
            self._add_extensions(subject, label)

    def _visit_dispatcher(self, dispatcher: Any, label: str) -> None:
        """Running code may call a jitted function, or read what the program has put on it."""
        options = {name: value for name, value in dispatcher.targetoptions.items() if value is not None}
        self.add(label, (dispatcher.py_func, options), running=True)
        for name, value in vars(dispatcher).items():
            if name not in _DISPATCHER_STATE and not name.startswith("__"):
                self.add(f"{label}.{name}", value, running=True)

    def _add_extensions(self, subject: Any, label: str) -> None:
        """Add a class's models and boxing, or the overloads of a function, which a jitted one may call."""
        if isinstance(subject, type):
            extensions: list[Any] = tables.rows_for(subject) + _virtual_subclasses(subject)
        else:
            extensions = ownership.overloads_of(subject)
        if extensions:
            self.add(f"the extensions for {label}", extensions, running=True)


def _virtual_subclasses(cls: type) -> list[Any]:
    """The names of the classes that have been given to an abstract class's `register`."""
    if not isinstance(cls, abc.ABCMeta):
        return []
    registered, *_ = abc._get_dump(cls)  # type: ignore[attr-defined]
    return sorted(full_name(each()) for each in registered)


def _is_own_class_method(value: Any) -> bool:
    if type(value) is not MethodType or not isinstance(value.__self__, type):
        return False
    return bool(value.__func__.__module__.startswith("numba.") and ownership.is_own_function(value.__func__))
