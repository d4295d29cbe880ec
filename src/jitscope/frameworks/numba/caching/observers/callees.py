"""Notices what a compile reads from the jitted functions, ufuncs and stencils that it calls, and does to them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.numba.caching import origins, questions, stencils
from jitscope.frameworks.numba.caching.answers import NOTHING, Answer, Question, described
from jitscope.frameworks.numba.caching.descriptions import Description
from jitscope.frameworks.numba.caching.observers.lowering import note_use
from jitscope.frameworks.numba.caching.switches import MEASURES
from jitscope.frameworks.numba.caching.traces import Scopes

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_UFUNCS = ("numba.np.ufunc.dufunc:DUFunc", "numba.np.ufunc.gufunc:GUFunc")


@dataclass(eq=False, repr=False)
class Loop(Question):
    """The loop for some types of a ufunc without declared signatures, which gains it if need be."""

    ufunc: Any
    elements: tuple[Any, ...]
    return_type: Any

    def ask(self) -> Any:
        return questions.outcome(self._loop, flags=None)

    def _loop(self) -> Any:
        if self.ufunc.find_ewise_function(self.elements)[1] is None:
            self.ufunc._compile_for_argtys(self.elements, self.return_type)
        return self.ufunc.find_ewise_function(self.elements)[1]

    def answer(self, value: Any) -> Answer:
        if isinstance(value, questions.Raised):
            return Answer(value.token)
        callee = questions.Callee(self.ufunc._dispatcher, tuple(value.signature.args), None, None)
        return callee.answer(origins.of_library(value.library))


@dataclass(eq=False, repr=False)
class FirstSignature(Question):
    """The signature that a jitted function was first compiled for. A tuple of functions takes its type from that."""

    dispatcher: Any

    def ask(self) -> Any:
        return next((each.signature for each in self.dispatcher.overloads.values()), None)

    def answer(self, value: Any) -> Answer:
        description = Description(f"the first signature of {self.dispatcher.py_func.__name__}")
        return described(description, description.token(value))


@dataclass(eq=False, repr=False)
class Neighborhood(Question):
    """Gives a stencil the neighborhood that its first compile works out."""

    stencil: Any
    derived: Any

    @property
    def key(self) -> Hashable:
        return Neighborhood, self.stencil

    def ask(self) -> None:
        stencils.set_derived_neighborhood(self.stencil, self.derived)

    def answer(self, value: None) -> Answer:
        return NOTHING


class CalleeObserver:
    """Notices the uses of callees that do not go through `Dispatcher.compile`."""

    def __init__(self, scopes: Scopes, hooks: Hooks) -> None:
        self._scopes = scopes
        hooks.wrap("numba.core.dispatcher:Dispatcher.get_compile_result", MEASURES, after=self._got_version)
        hooks.wrap("numba.core.types.function_type:UndefinedFunctionType.get_precise", MEASURES, self._making_precise)
        for ufunc in _UFUNCS:
            hooks.wrap(f"{ufunc}.find_ewise_function", MEASURES, self._finding_loop)
            hooks.wrap(f"{ufunc}._compile_for_argtys", MEASURES, self._adding_loop)
        stencil = "numba.stencils.stencil:StencilFunc"
        hooks.wrap(f"{stencil}.get_return_type", MEASURES, self._typing_stencil)
        hooks.wrap(f"{stencil}._stencil_wrapper", MEASURES, self._generating_stencil)

    def _got_version(self, result: Any, *_: object) -> None:
        origin = origins.of_library(result.library)
        if origin is not None:
            note_use(self._scopes, origin)

    def _making_precise(self, function_type: Any) -> None:
        trace = self._scopes.trace
        if trace is not None:
            for dispatcher in filter(self._scopes.knows, function_type.dispatchers):
                trace.ask(FirstSignature(dispatcher))

    def _finding_loop(self, ufunc: Any, elements: Any) -> Finish | None:
        trace = self._scopes.trace
        if trace is None or ufunc._frozen:
            return None

        def finish(found: Any, error: BaseException | None) -> None:
            if not error and found[1] is not None:
                trace.note(Loop(ufunc, tuple(elements), None), found[1])

        return finish

    def _adding_loop(self, ufunc: Any, argtys: Any, return_type: Any = None) -> Finish | None:
        """The loop is a build of its own, and what is compiled around it is no part of the caller."""
        trace = self._scopes.trace
        if trace is None:
            return None
        look_again = self._scopes.look_away()

        def finish(result: Any, error: BaseException | None) -> None:
            value = questions.raised(error) if error else ufunc.find_ewise_function(argtys)[1]
            look_again(result, error)
            trace.note(Loop(ufunc, tuple(argtys), return_type), value)

        return finish

    def _typing_stencil(self, *_: object) -> Finish | None:
        """A stencil that is called from Python is typed before its build begins."""
        return None if self._scopes.stack else self._scopes.look_away()

    def _generating_stencil(self, stencil: Any, *_: object) -> Finish:
        trace, was_unknown = self._scopes.trace, stencil.neighborhood is None

        def finish(*_: object) -> None:
            if was_unknown:
                stencils.set_derived_neighborhood(stencil, stencil.neighborhood)
            derived = stencils.derived_neighborhood(stencil)
            if trace is not None and derived is not None and self._scopes.knows(stencil):
                trace.note(Neighborhood(stencil, derived), None)

        return finish
