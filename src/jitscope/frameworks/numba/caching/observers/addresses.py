"""Takes the addresses of this process out of compiled code: those of C functions, large arrays and the like.

Numba keeps each in a variable. Once the code is optimised, a symbol takes the place of each variable that is left, and
a question says whose address that is. A look-up binds the symbol by asking the question.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core.registry import cpu_target

from jitscope.buildcache.manifest import Input, digest
from jitscope.frameworks.numba.caching import pointers, symbols
from jitscope.frameworks.numba.caching.answers import Answer, Question
from jitscope.frameworks.numba.caching.descriptions import Description
from jitscope.frameworks.numba.caching.pickling import Itself
from jitscope.frameworks.numba.caching.switches import MEASURES
from jitscope.frameworks.numba.caching.traces import Scopes, Trace

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_BOXING = "numba.experimental.jitclass.boxing"
_HEX_NUMBER = re.compile(r"0x[0-9a-f]+")  # as in the name of a parallel loop's body


class _Source(NamedTuple):
    """Where an address comes from."""

    holder: Itself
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


class AddressObserver:
    """Puts symbols in the place of addresses."""

    def __init__(self, scopes: Scopes, hooks: Hooks) -> None:
        self._scopes = scopes
        hooks.wrap("numba.core.codegen:CPUCodeLibrary._finalize_dynamic_globals", MEASURES, after=self._listed)
        hooks.wrap_here(f"{_BOXING}:_specialize_box", MEASURES, self._making_box)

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
        sources = self._sources_of(variable.name)
        if not sources:
            return
        holder, part = sources[0]
        purpose = digest(user, part, Description("an address").token(holder.value))
        variable.name = trace.ask(Address(purpose, sources))
        variable.linkage = "available_externally"  # so that its value is left out of the machine code
        symbols.give_to_llvm(variable.name)

    def _sources_of(self, variable: str) -> tuple[_Source, ...]:
        digits, _, _ = variable.removeprefix(symbols.NUMBAS_PREFIX).partition(".")  # a repeat has a suffix
        known: dict[int, Any] = {}
        for trace in self._scopes.traces():
            known |= trace.objects
        sources = []
        for holder in known.values():
            for part, address in pointers.addresses_of(holder).items():
                if digits == f"{address:x}":
                    sources.append(_Source(Itself(holder), part))
        return tuple(sources)
