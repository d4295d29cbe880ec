"""Takes the addresses of this process out of compiled code: those of C functions, large arrays and the like.

Numba keeps each in a variable. Once the code is optimised, a symbol takes the place of each variable that is left, and
a question says whose address that is. A look-up binds the symbol by asking the question.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import types
from numba.core.registry import cpu_target
from numba.np.ufunc import parallel

from jitscope.buildcache.manifest import Input, digest
from jitscope.frameworks.numba.caching import pointers, symbols
from jitscope.frameworks.numba.caching.answers import NOTHING, Answer, Question
from jitscope.frameworks.numba.caching.descriptions import Description
from jitscope.frameworks.numba.caching.pickling import Itself
from jitscope.frameworks.numba.caching.switches import MEASURES
from jitscope.frameworks.numba.caching.traces import Scopes, Trace

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_BOXING = "numba.experimental.jitclass.boxing"
_HEX_NUMBER = re.compile(r"0x[0-9a-f]+")  # as in the name of a parallel loop's body


class _ThreadPoolFunction(NamedTuple):
    """One of the C functions through which Numba's own code asks for the number of threads and the like."""

    name: str

    @property
    def value(self) -> Any:
        if not hasattr(parallel, self.name):
            parallel._launch_threads()
        return getattr(parallel, self.name)


class _Source(NamedTuple):
    """Where an address comes from."""

    holder: Itself | _ThreadPoolFunction
    part: str  # as in `pointers.addresses_of`

    def address(self) -> int | None:
        if self.part == "box":
            from numba.experimental.jitclass.boxing import _specialize_box

            _specialize_box(self.holder.value.instance_type)
        return pointers.addresses_of(self.holder.value).get(self.part)


@dataclass(eq=False, repr=False)
class Address(Question):
    """The symbol for an address. If several objects had it, such as two views of an array, they must still agree."""

    purpose: str
    sources: tuple[_Source, ...]

    @property
    def key(self) -> Hashable:
        return self.purpose, *(id(each.holder.value) for each in self.sources)

    def ask(self) -> str | None:
        first, *others = (each.address() for each in self.sources)
        if first is None or any(each != first for each in others):
            return None
        return symbols.symbol_for(self.purpose, first)

    def answer(self, value: str | None) -> Answer:
        return Answer(str(value), inputs={"which pointer or array it is bound to": Input(digest(str(value)))})


@dataclass(eq=False, repr=False)
class InnerFunction(Question):
    """The symbol for an inner function that is only passed on and called, as the `key` of `sorted` is.

    Calls go by its type, so nothing reads its address. After a hit there is no such function, and None stands in.
    """

    symbol: str

    def ask(self) -> None:
        symbols.bind(self.symbol, id(None))

    def answer(self, value: None) -> Answer:
        return NOTHING


class AddressObserver:
    """Puts symbols in the place of addresses."""

    def __init__(self, scopes: Scopes, hooks: Hooks) -> None:
        self._scopes = scopes
        # By their identities, for as long as no code has given them to Python.
        self._inner_functions: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        hooks.wrap("numba.core.registry:CPUDispatcher.__init__", MEASURES, after=self._made_dispatcher)
        hooks.wrap("numba.core.pythonapi:PythonAPI.from_native_value", MEASURES, self._boxing)
        hooks.wrap("numba.core.dispatcher:Dispatcher.get_compile_result", MEASURES, self._taking_as_pointer)
        hooks.wrap("numba.core.codegen:CPUCodeLibrary._finalize_dynamic_globals", MEASURES, after=self._listed)
        hooks.wrap_here(f"{_BOXING}:_specialize_box", MEASURES, self._making_box)

    def _made_dispatcher(self, _: object, args: tuple[Any, ...], _keywords: object) -> None:
        dispatcher = args[0]
        if self._scopes.has_read(dispatcher.py_func.__code__):
            self._inner_functions[id(dispatcher)] = dispatcher

    def _boxing(self, _: object, typ: Any, *_args: object, **_keywords: object) -> None:
        if type(typ) is types.Dispatcher:
            self._inner_functions.pop(id(typ.dispatcher), None)

    def _taking_as_pointer(self, dispatcher: Any, *_: object) -> None:
        self._inner_functions.pop(id(dispatcher), None)

    def _making_box(self, _: object) -> Finish:
        """The getters of a jitclass are compiled when it is first boxed, but are no part of that build."""
        return self._scopes.look_away()

    def _listed(self, _: object, args: tuple[Any], _keywords: object) -> None:
        """Numba has listed the variables that hold addresses, and is about to make the machine code."""
        trace, (library,) = self._scopes.trace, args
        if trace is None or trace.refusal or library.codegen is not cpu_target.target_context.codegen():
            return
        for position, name in enumerate(library._dynamic_globals):
            if not name.startswith(symbols.PREFIX):
                variable = library._final_module.get_global_variable(name)
                self._replace(trace, variable, user=_HEX_NUMBER.sub("", library.name))
                library._dynamic_globals[position] = variable.name

    def _replace(self, trace: Trace, variable: Any, user: str) -> None:
        """An address that is no known object's stays, and the code is then not stored."""
        digits, _, _ = variable.name.removeprefix(symbols.NUMBAS_PREFIX).partition(".")  # a repeat has a suffix
        address = int(digits, 16)
        if sources := self._sources_of(address):
            holder, part = sources[0]
            purpose = digest(user, part, Description("an address").token(holder.value))
            symbol = trace.ask(Address(purpose, sources))
        elif address in self._inner_functions:
            symbol = symbols.new_symbol()
            symbols.bind(symbol, address)
            trace.ask(InnerFunction(symbol))
        else:
            return
        variable.name = symbol
        variable.linkage = "available_externally"  # so that its value is left out of the machine code
        symbols.give_to_llvm(variable.name)

    def _sources_of(self, address: int) -> tuple[_Source, ...]:
        known: dict[int, Any] = {}
        for trace in self._scopes.traces():
            known |= trace.objects
        holders: list[Any] = [Itself(each) for each in known.values()]
        holders += [
            _ThreadPoolFunction(name) for name, value in vars(parallel).items() if pointers.type_of_c_function(value)
        ]
        sources = []
        for holder in holders:
            parts = pointers.addresses_of(holder.value)
            sources += [_Source(holder, part) for part in parts if parts[part] == address]
        return tuple(sources)
