"""Notices what a compile reads from the program's functions and modules."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from jitscope.buildcache import bytecode
from jitscope.frameworks.numba.caching import ownership, questions
from jitscope.frameworks.numba.caching.switches import MEASURES
from jitscope.frameworks.numba.caching.traces import Scopes, Trace

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks


class ReadObserver:
    """Notices the functions that are read, the attributes of modules, and the start of the thread pool."""

    def __init__(self, scopes: Scopes, hooks: Hooks) -> None:
        self._scopes = scopes
        hooks.wrap("numba.core.interpreter:Interpreter.__init__", MEASURES, self._reading_bytecode)
        hooks.wrap("numba.core.typing.context:BaseContext.resolve_module_constants", MEASURES, self._reading_module)
        hooks.wrap("numba.np.ufunc.parallel:_launch_threads", MEASURES, self._launching_threads)

    def _reading_bytecode(self, _: object, function_identity: Any) -> None:
        trace, function = self._scopes.trace, function_identity.func
        if trace is None or ownership.is_own_function(function):
            return
        code = function.__code__
        if self._scopes.knows(function):
            self._check_reuse(trace, function)
            trace.read(function)
        elif self._scopes.has_read(code):
            pass  # an inner function, whose names were read with those of the function around it
        elif self._scopes.has_walked(code):
            self._check_reuse(trace, function)
        elif ownership.is_numbas_file(code.co_filename) or ownership.is_generated(code):
            self._read_borrowed_globals(trace, function)
        else:
            trace.refuse_unforeseen(function)
            trace.read(function)  # so that its callees are known, and have entries

    def _check_reuse(self, trace: Trace, function: Any) -> None:
        """A helper of Numba's keeps the values that it first had, and after a hit nobody would know what those were."""
        if not trace.is_reused:
            return
        for scope, name, _ in bytecode.summarize(function.__code__).references:
            if scope == "global" and name in function.__globals__ and not _is_own_object(function.__globals__[name]):
                trace.refuse(f"`{function.__qualname__}` reads `{name}`, and is compiled into a helper that is shared")

    def _read_borrowed_globals(self, trace: Trace, function: Any) -> None:
        """Numba gives some of its own code the globals of the function that it is put into."""
        module = function.__globals__.get("__name__")
        lenders = [each for each in trace.objects.values() if getattr(each, "__code__", None) in trace.read_code]
        for lender in lenders:
            if module and getattr(lender, "__globals__", {}).get("__name__") == module:
                for reference in bytecode.summarize(function.__code__).references:
                    if reference.scope == "global":
                        trace.read_name(lender, reference)
                return

    def _reading_module(self, _: object, module_type: Any, name: str) -> None:
        trace, module = self._scopes.trace, module_type.pymod
        if trace is None:
            return
        is_numbas = module.__name__.startswith("numba") and ownership.is_own_module(module.__name__)
        if not is_numbas:  # whose constants and patches are in the key
            trace.ask(questions.Attribute(module, name))

    def _launching_threads(self) -> None:
        if self._scopes.trace is not None:
            self._scopes.trace.note(questions.ThreadPool(), None)


def _is_own_object(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return ownership.is_own_module(value.__name__)
    return ownership.is_type(value) or (callable(value) and ownership.address_of(value) is not None)
