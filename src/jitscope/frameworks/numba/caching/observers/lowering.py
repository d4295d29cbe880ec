"""Notices the lowerings that a compile uses, and the compiled code that it links."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numba.core.runtime import rtsys
from numba.core.targetconfig import ConfigStack

from jitscope.frameworks.numba.caching import origins, questions, registries
from jitscope.frameworks.numba.caching.answers import Walk
from jitscope.frameworks.numba.caching.origins import Version
from jitscope.frameworks.numba.caching.switches import MEASURES
from jitscope.frameworks.numba.caching.traces import Scopes, Trace

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks


class LoweringObserver:
    """Notices which lowerings are looked up, and which compiled code is linked."""

    def __init__(self, scopes: Scopes, hooks: Hooks) -> None:
        self._scopes = scopes
        hooks.wrap("numba.core.base:OverloadSelector.find", MEASURES, self._finding)
        hooks.wrap("numba.core.codegen:CPUCodeLibrary.__init__", MEASURES, self._library_made)
        hooks.wrap("numba.core.codegen:CPUCodeLibrary.add_linking_library", MEASURES, self._linking)

    def _finding(self, selector: Any, sig: Any) -> Finish | None:
        trace = self._scopes.trace
        place = None if trace is None else registries.place_of(selector)
        if trace is None or place is None:
            return None
        question = registries.Lowerings(*place, registries.foreign_kinds(map(type, sig)))
        if not trace.has_asked(question) and self._scopes.can_ask_about(question.name):
            trace.ask(question)
        foreign = registries.foreign_lowerings(selector)
        if not foreign:
            return None

        def finish(chosen: Any, _: object) -> None:
            if any(chosen is lowering for _, lowering in foreign):
                self._using_foreign(trace, chosen, sig)

        return finish

    def _using_foreign(self, trace: Trace, lowering: Any, sig: Any) -> None:
        if self._scopes.knows(lowering):
            handed = filter(self._scopes.knows, questions.objects_in(tuple(sig)))
            trace.ask_once(Walk((lowering, *handed)))
        elif not self._scopes.has_walked(getattr(lowering, "__code__", None)):
            trace.refuse_unforeseen(lowering)

    def _library_made(self, library: Any, *_: object, **__: object) -> None:
        if self._scopes.trace is not None:
            origins.mark(library, self._scopes.stack[-1].version or self._scopes.trace)

    def _linking(self, _: object, library: Any) -> None:
        if self._scopes.trace is None or library is rtsys.library:
            return
        origin = origins.of_library(library)
        if origin is None:
            reason = f"it uses the code of `{library.name}`, which was compiled before the cache was switched on"
            self._scopes.trace.refuse(reason)
        else:
            note_use(self._scopes, origin)


def note_use(scopes: Scopes, origin: Version | Trace, return_type: Any = None) -> None:
    """Note that the compile under way uses some compiled code."""
    trace = scopes.trace
    is_under_way = any(origin is scope.version or origin is scope.trace for scope in scopes.stack)
    if trace is None or is_under_way:
        return
    if isinstance(origin, Trace):
        trace.inherit(origin)
        return
    owner = origin.owner()
    if owner is None:
        trace.refuse("it calls a jitted function that no longer exists")
    else:
        trace.note(questions.Callee(owner, origin.arguments, return_type, ConfigStack.top_or_none()), origin)
