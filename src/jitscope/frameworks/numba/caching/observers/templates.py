"""Notices what type inference asks of the templates that type calls and attributes."""

from __future__ import annotations

from collections.abc import Hashable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from jitscope.frameworks.numba.caching import origins, ownership, questions, registries
from jitscope.frameworks.numba.caching.answers import Walk
from jitscope.frameworks.numba.caching.switches import MEASURES
from jitscope.frameworks.numba.caching.traces import Scope, Scopes, Trace

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks


class TypingObserver:
    """Notices which templates are looked up, and what the foreign ones say."""

    def __init__(self, scopes: Scopes, hooks: Hooks) -> None:
        self._scopes = scopes
        # What own templates asked in finding an answer that Numba keeps, by the template and the arguments.
        self._kept: dict[type, dict[Hashable, Trace]] = {}
        context, templates = "numba.core.typing.context:BaseContext", "numba.core.typing.templates"
        hooks.wrap(f"{context}.resolve_value_type", MEASURES, self._resolving_function)
        hooks.wrap(f"{context}.resolve_function_type", MEASURES, self._resolving_function)
        hooks.wrap(f"{context}.find_matching_getattr_template", MEASURES, self._resolving_attribute)
        hooks.wrap(f"{context}.resolve_setattr", MEASURES, self._resolving_attribute)
        hooks.wrap(f"{templates}:_OverloadFunctionTemplate._get_impl", MEASURES, self._asking_overload)
        hooks.wrap(f"{templates}:_OverloadFunctionTemplate._build_impl", MEASURES, self._running_overload)
        hooks.wrap(f"{templates}:_IntrinsicTemplate.generic", MEASURES, self._asking_intrinsic)
        for kind in ("Abstract", "Callable", "Concrete"):
            hooks.wrap(f"{templates}:{kind}Template.apply", MEASURES, self._applying)
        hooks.wrap("numba.core.compiler:CompilerBase._compile_core", MEASURES, _forget_failures)

    def _resolving_function(self, _: object, key: Any = None, *_args: object, **_keywords: object) -> None:
        trace = self._scopes.trace
        if trace is None or ownership.is_type(key) or isinstance(key, Dispatcher):
            return
        is_key = type(key) is str or (callable(key) and _is_hashable(key))
        if is_key and not trace.has_asked(registries.Templates(key)) and self._scopes.can_ask_about(key):
            trace.ask(registries.Templates(key))

    def _resolving_attribute(self, _: object, target: Any, attr: str, value: object = None) -> None:
        trace, question = self._scopes.trace, registries.AttributeTemplates(type(target), attr)
        if trace is not None and not trace.has_asked(question) and self._scopes.can_ask_about(question.kind):
            trace.ask(question)

    # Foreign templates

    def _asking_overload(self, template: Any, args: Any, kws: Any) -> Finish | None:
        kind = type(template)
        if registries.verdicts.get(kind) and template.context is cpu_target.typing_context:
            finish = self._repeatable(questions.Overload, template, args, kws, questions.implementation_of)
            if finish:
                return finish
        if kind in self._kept:
            self._inherit_kept(kind, (template.context, tuple(args), tuple(kws.items()), ConfigStack.top_or_none()))
        return None

    def _applying(self, template: Any, args: Any, kws: Any) -> Finish | None:
        kind = type(template)
        # One without a verdict was never listed: it was made during the compile, by code that is accounted for.
        if not registries.verdicts.get(kind) or self._scopes.trace is None or ownership.is_overload(kind):
            return None
        finish = self._repeatable(questions.Typing, template, args, kws, lambda sig: questions.typing_of(template, sig))
        if finish is None:
            self._walk_instead(kind, kind, args, kws)
        return finish

    def _repeatable(self, question_class: Any, template: Any, args: Any, kws: Any, value_of: Any) -> Finish | None:
        """Start a question that a look-up can put again, or return None if it could not."""
        trace, kind, flags = self._scopes.trace, type(template), ConfigStack.top_or_none()
        question = question_class(kind, tuple(args), dict(kws), flags)
        can_be_stored = self._scopes.knows(kind) and self._scopes.can_name((question.args, question.kws))
        if trace is not None and not can_be_stored:
            return None
        look_again = self._scopes.look_away()

        def finish(result: Any, error: BaseException | None) -> None:
            look_again(result, error)
            if trace is not None:
                trace.note(question, questions.raised(error) if error else value_of(result))

        return finish

    def _walk_instead(self, template: Any, code: Any, args: Any, kws: Any) -> None:
        """Account for a foreign template that cannot be asked again, such as about an inner function."""
        trace = self._scopes.trace
        if trace is None:
            return
        if self._scopes.knows(template):
            handed = filter(self._scopes.knows, questions.objects_in((tuple(args), dict(kws))))
            trace.ask_once(Walk((code, *handed)))
            return
        for part in ownership.template_parts(template).values():  # it was made during the compile
            function = getattr(part, "__func__", part)
            if self._is_unaccounted_for(function):
                trace.refuse_unforeseen(function)

    def _is_unaccounted_for(self, function: Any) -> bool:
        if not isinstance(function, FunctionType) or ownership.is_own_function(function):
            return False
        code = function.__code__
        return not (ownership.is_generated(code) or self._scopes.knows(function) or self._scopes.has_walked(code))

    # Own templates, whose answers Numba keeps

    def _running_overload(self, template: Any, key: Hashable, args: Any, kws: Any) -> Finish | None:
        kind = type(template)
        is_foreign = registries.is_foreign(kind)
        is_being_repeated = is_foreign and bool(self._scopes.stack) and self._scopes.trace is None
        if is_being_repeated or template.context is not cpu_target.typing_context:
            return None
        trace = Trace(is_reused=not is_foreign)
        scope = Scope(trace)
        self._scopes.open(scope)
        if is_foreign and not ownership.is_jitable(kind):
            self._walk_instead(kind, kind._overload_func, args, kws)

        def finish(result: Any, error: BaseException | None) -> None:
            self._scopes.close(scope)
            if error:
                return
            dispatcher, _ = result
            if dispatcher is None:
                self._keep(kind, key, trace)
                return
            for compiled in getattr(dispatcher, "overloads", {}).values():
                origin = origins.of_library(compiled.library)
                if isinstance(origin, Trace):
                    origin.inherit(trace)

        return finish

    def _asking_intrinsic(self, template: Any, args: Any, kws: Any) -> Finish | None:
        kind, key = type(template), (tuple(args), tuple(kws.items()))
        is_being_repeated = self._scopes.trace is None and registries.is_foreign(kind)
        if is_being_repeated or self._inherit_kept(kind, key):
            return None
        trace = Trace(is_reused=not registries.is_foreign(kind))
        scope = Scope(trace)
        self._scopes.open(scope)

        def finish(_: object, error: BaseException | None) -> None:
            self._scopes.close(scope)
            if not error:
                self._keep(kind, key, trace)

        return finish

    def _keep(self, template: type, key: Hashable, trace: Trace) -> None:
        if not trace.is_empty:
            self._kept.setdefault(template, {})[key] = trace

    def _inherit_kept(self, template: type, key: Hashable) -> bool:
        kept = self._kept.get(template, {}).get(key)
        if kept is not None and self._scopes.trace is not None:
            self._scopes.trace.inherit(kept)
        return kept is not None


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _forget_failures(pipeline: Any) -> Finish | None:
    """Give each function its own memory of calls that failed to type, or else their questions would be in one trace."""
    call_stack = pipeline.state.typingctx.callstack
    if not hasattr(call_stack, "_fail_cache"):
        return None
    outer, call_stack._fail_cache = call_stack._fail_cache, {}
    return lambda *_: setattr(call_stack, "_fail_cache", outer)
