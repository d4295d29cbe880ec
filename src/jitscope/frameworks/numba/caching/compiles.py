"""Puts our cache in the place of Numba's for each compile, and follows who calls whom."""

from __future__ import annotations

import weakref
from _thread import _local
from typing import TYPE_CHECKING, Any

from numba.core import sigutils
from numba.core.targetconfig import ConfigStack

from jitscope.frameworks.numba.caching import extensions
from jitscope.frameworks.numba.caching.attempt import Attempt
from jitscope.frameworks.numba.caching.inputs import Subject
from jitscope.frameworks.numba.caching.memory import Callee, Memory, Overload
from jitscope.frameworks.numba.caching.objects import is_internal
from jitscope.frameworks.numba.caching.skipped import Skipped

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks


class _Stack(_local):
    def __init__(self) -> None:
        self.attempts: list[Attempt] = []


class _Gate:
    """Stands where Numba expects its own cache, which is then never read: it would hand out stale code."""

    def __init__(self, compiles: Compiles, original: Any) -> None:
        self._original = original
        self.load_overload = compiles.load
        self.save_overload = compiles.save

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class Compiles:
    def __init__(self, runtime: Runtime, hooks: Hooks, refusal: str | None) -> None:
        self._runtime, self._refusal = runtime, refusal
        self._memory, self._stack = Memory(), _Stack()
        self._made_by_numba: weakref.WeakSet[Any] = weakref.WeakSet()
        self._skipped = Skipped(runtime, self._memory)
        measures = "the build cache"
        hooks.wrap("numba.core.registry:CPUDispatcher.__init__", measures, self._created)
        hooks.wrap("numba.core.registry:CPUDispatcher.compile", measures, self._jit)
        hooks.wrap("numba.np.ufunc.ufuncbuilder:UFuncDispatcher._compile_core", measures, self._ufunc)
        hooks.wrap("numba.core.ccallback:CFunc.compile", measures, self._cfunc)
        hooks.wrap("numba.core.interpreter:Interpreter.__init__", measures, self._reading)
        # A gufunc's wrapper has a cache of its own, and would call the symbol of an older kernel.
        hooks.wrap("numba.np.ufunc.wrappers:GufWrapperCache.load_overload", measures, lambda cache, *_: cache.disable())

    # The start and end of a compile

    def _created(self, dispatcher: Any, *_: object, **__: object) -> None:
        if self._stack.attempts:
            self._made_by_numba.add(dispatcher)

    def _jit(self, dispatcher: Any, sig: Any) -> Finish | None:
        arguments, return_type = sigutils.normalize_signature(sig)
        subject = Subject("jit", dispatcher, tuple(arguments), return_type, None)
        if subject.arguments in dispatcher.overloads:
            self._called(subject)
            return None
        return self._begin(subject, dispatcher, "_cache")

    def _ufunc(self, dispatcher: Any, sig: Any, flags: Any, _: object) -> Finish:
        arguments, return_type = sigutils.normalize_signature(sig)
        return self._begin(Subject("ufunc", dispatcher, tuple(arguments), return_type, flags), dispatcher, "cache")

    def _cfunc(self, cfunc: Any) -> Finish:
        signature = cfunc._sig
        return self._begin(
            Subject("cfunc", cfunc._compiler, signature.args, signature.return_type, None), cfunc, "_cache"
        )

    def _is_helper(self, owner: Any) -> bool:
        return bool(self._stack.attempts) and (owner in self._made_by_numba or is_internal(owner.py_func))

    def _begin(self, subject: Subject, holder: Any, attribute: str) -> Finish:
        if not isinstance(getattr(holder, attribute), _Gate):
            setattr(holder, attribute, _Gate(self, getattr(holder, attribute)))
        attempts, is_helper = self._stack.attempts, self._is_helper(subject.owner)
        attempt, depth = Attempt(self._runtime, self._memory, None if is_helper else subject), len(attempts)
        attempt.refusal = self._refusal
        attempts.append(attempt)
        relax = self._runtime.hurry()

        def finish(_: object, error: BaseException | None) -> None:
            del attempts[depth:]
            relax()
            attempt.release()
            if not error:
                known = self._memory.overloads.setdefault(subject.owner, {})
                if is_helper or attempt.walker or subject.arguments not in known:  # or another thread compiled it
                    known[subject.arguments] = Overload(attempt.identity, attempt.callees if is_helper else [])
                self._called(subject)

        return finish

    def _called(self, subject: Subject) -> None:
        """The compile under way, if any, uses this version of a function."""
        owner, tracked = subject.owner, self._tracked()
        if tracked is None or tracked.walker is None or subject.kind != "jit":
            return
        caller = self._stack.attempts[-1]
        overload = self._memory.overloads.get(owner, {}).get(subject.arguments) or Overload(None, [])
        if self._is_helper(owner):
            caller.callees += dict.fromkeys(overload.inherited) if overload.inherited else ()
        elif tracked.walker.label_of(owner):
            caller.callees.append(Callee(owner, subject.arguments, ConfigStack.top_or_none(), overload.identity))
        else:
            self._unforeseen(tracked, owner.py_func)

    def _tracked(self) -> Attempt | None:
        return next((each for each in reversed(self._stack.attempts) if each.subject), None)

    def _reading(self, _: object, identity: Any) -> None:
        """A check on the walk: Numba is about to read a function's bytecode, which the manifest must hold."""
        tracked, function = self._tracked(), identity.func
        generated = function.__code__.co_filename == "<string>" or function.__name__.startswith("__numba")
        is_users = not (generated or extensions.is_own(extensions.home_of(function)))
        if is_users and tracked and tracked.walker and function.__code__ not in tracked.walker.code:
            self._unforeseen(tracked, function)

    @staticmethod
    def _unforeseen(attempt: Attempt, function: Any) -> None:
        attempt.refusal = attempt.refusal or f"it reaches `{function.__qualname__}` in a way that cannot be followed"

    # Numba's cache interface. A fault here must not fail the compile.

    def load(self, _: object, target_context: Any) -> Any:
        attempt = self._stack.attempts[-1] if self._stack.attempts else None
        if attempt is None or attempt.subject is None:
            return None
        if refusal := self._runtime.refusal or self._refusal:
            self._runtime.report("refused", refusal)
            return None
        try:
            if len(self._stack.attempts) == 1:  # it takes milliseconds, so a caller does it for its callees
                self._memory.find_patches()
            result = attempt.load(target_context)
            self._catch_up()
            if attempt.entry and attempt.walker:
                self._skipped.add(attempt.subject, attempt.walker, attempt.entry.path)
        except Exception as error:
            self._runtime.failed(error)
            self._runtime.report("refused", self._runtime.refusal)
            return None
        return result

    def save(self, _: object, result: Any) -> None:
        attempt = self._stack.attempts[-1] if self._stack.attempts else None
        if attempt and attempt.walker:
            try:
                attempt.save(result)
            except Exception as error:
                self._runtime.failed(error)

    def _catch_up(self) -> None:
        """What this compiles is no part of the build under way."""
        if self._memory.changed:
            outer, self._stack.attempts = self._stack.attempts, [Attempt(self._runtime, self._memory, None)]
            try:
                with self._runtime.step("compiling what a hit skipped"):
                    self._skipped.catch_up()
            finally:
                self._stack.attempts = outer
