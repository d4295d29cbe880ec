"""Walks the foreign code that a look-up cannot run again, such as a lowering function, which needs a builder.

All that such code can reach counts, and what cannot be seen into refuses the builds that use it.
"""

from __future__ import annotations

from types import MethodType
from typing import Any

from numba.core import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target

from jitscope.buildcache.packages import full_name, shortened
from jitscope.frameworks.numba.caching import ownership, tables
from jitscope.frameworks.numba.caching.tokens import NumbaTokens

# What Numba itself keeps on a dispatcher.
_DISPATCHER_STATE = {"typingctx", "targetctx", "overloads", "py_func", "func_code", "doc", "locals", "targetoptions"}
_DISPATCHER_STATE |= {"_tm", "_types_active_call", "_compiling_counter", "_enable_sysmon", "_cache", "_compiler"}
_DISPATCHER_STATE |= {"_cache_hits", "_cache_misses", "_type", "_MemoMixin__uuid"}


class CodeWalker(NumbaTokens):
    """A walk in which all code is taken to be running."""

    def __init__(self) -> None:
        super().__init__()
        self.mentioned: list[Any] = []  # classes that are named, but not walked

    def special(self, value: Any) -> str | None:
        token = super().special(value)
        if token:
            return token
        if isinstance(value, (Dispatcher, _Intrinsic)):
            address = ownership.address_of(value)
            return ".".join(address) if address else self.reach(value, f"jitted {full_name(value)}")
        if ownership.is_template(value) and not ownership.address_of(value):
            return f"template {self.tokens(value.__bases__, ownership.template_parts(value))}"
        if _is_own_class_method(value):  # such as the one that boxes a structref, which runs nothing of the class
            self.mentioned.append(value.__self__)
            return f"method {self.token(value.__func__)} of {shortened(full_name(value.__self__))}"
        return None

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
            extensions: list[Any] = tables.rows_for(subject)
        else:
            extensions = _overloads_of(subject)
        if extensions:
            self.add(f"the extensions for {label}", extensions, running=True)


def _is_own_class_method(value: Any) -> bool:
    if type(value) is not MethodType or not isinstance(value.__self__, type):
        return False
    return bool(value.__func__.__module__.startswith("numba.") and ownership.is_own_function(value.__func__))


def _overloads_of(function: Any) -> list[Any]:
    function_type = cpu_target.typing_context._lookup_global(function)
    if type(function_type) is not types.Function:
        return []
    return [template._overload_func for template in function_type.templates if ownership.is_overload(template)]
