"""Puts our cache in the place of Numba's for each compile."""

from __future__ import annotations

import itertools
import os
import weakref
from typing import TYPE_CHECKING, Any

import numba
from numba.core import config, entrypoints, sigutils
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.target_extension import current_target
from numba.core.targetconfig import ConfigStack

from jitscope.buildcache import garbage, reporting
from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.manifest import UntrackableError, digest
from jitscope.buildcache.states import Failed, Hit, Refused
from jitscope.frameworks import FRAMEWORKS
from jitscope.frameworks.numba import definitions
from jitscope.frameworks.numba.caching import origins, ownership, questions, switches, wrappers
from jitscope.frameworks.numba.caching.embedded import PickleObserver
from jitscope.frameworks.numba.caching.environment import Environment
from jitscope.frameworks.numba.caching.notices import NoticeObserver, Notices
from jitscope.frameworks.numba.caching.observers.lowering import LoweringObserver, note_use
from jitscope.frameworks.numba.caching.observers.reading import ReadObserver
from jitscope.frameworks.numba.caching.observers.templates import TypingObserver
from jitscope.frameworks.numba.caching.request import NumbaRequest, Process
from jitscope.frameworks.numba.caching.skipped import Skipped, SkippedCompile
from jitscope.frameworks.numba.caching.subjects import Subject
from jitscope.frameworks.numba.caching.subroutines import SubroutineObserver
from jitscope.frameworks.numba.caching.switches import MEASURES
from jitscope.frameworks.numba.caching.traces import Scope, Scopes, Trace

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_OBSERVERS = (ReadObserver, TypingObserver, LoweringObserver, SubroutineObserver, NoticeObserver, PickleObserver)


class _Build(Scope):
    """The compile of a function that has entries of its own."""

    trace: Trace
    version: origins.Version
    notices: Notices

    def __init__(self, subject: Subject) -> None:
        super().__init__(Trace(), origins.Version(subject.owner, subject.arguments), Notices())
        self.subject = subject
        self.attempt: Attempt[NumbaRequest] | None = None  # there is none if another thread has compiled it meanwhile
        self.is_looking_up = False


class _ReentryError(Exception):
    """A look-up has led back to its own function. Its entry is then out of date, since such builds are not stored."""


class _CacheProxy:
    """Stands where Numba expects its own cache, which is then never read: it would hand out stale code."""

    def __init__(self, compiles: Compiles, original: Any) -> None:
        self._original = original
        self.load_overload = compiles.load_overload
        self.save_overload = compiles.save_overload

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class Compiles:
    """The hooks on the start and the end of Numba's compiles."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._scopes = Scopes()
        self._environment = Environment()
        self._skipped = Skipped(runtime)
        self._is_tested = _is_tested_version()
        # The traces of helpers that failed to compile, which Numba does not try twice.
        self._helper_failures: weakref.WeakKeyDictionary[Any, dict[Any, Trace]] = weakref.WeakKeyDictionary()
        self._failed: list[Subject] = []  # within the outermost compile that is under way

    def install(self, hooks: Hooks) -> None:
        hooks.wrap("numba.core.registry:CPUDispatcher.compile", MEASURES, self._begin_jit)
        hooks.wrap("numba.np.ufunc.ufuncbuilder:UFuncDispatcher._compile_core", MEASURES, self._begin_ufunc)
        hooks.wrap("numba.core.ccallback:CFunc.compile", MEASURES, self._begin_cfunc)
        wrappers.install(self._runtime, hooks)
        if not self._is_tested:
            return
        _number_functions_uniquely()
        os.register_at_fork(after_in_child=_number_functions_uniquely)
        for observer in _OBSERVERS:
            observer(self._scopes, hooks)
        switches.watch_casts(hooks)
        switches.listeners.append(self._before_lasting_change)
        self._runtime.fault_listeners.append(self._met_fault)
        if not self._runtime.verifying:
            hooks.wrap("numba.core.codegen:CPUCodeLibrary.finalize", MEASURES, lambda _: reporting.compiled())

    def _met_fault(self) -> None:
        """A helper's trace may have a gap now, which the builds that reuse the helper must know."""
        if self._scopes.trace is not None:
            self._scopes.trace.refuse(Failed.reason)

    def _before_lasting_change(self) -> None:
        with global_compiler_lock:
            self._environment.end_era()
            self._skipped.catch_up()

    # The start and end of a compile

    def _begin_jit(self, dispatcher: Any, sig: Any) -> Finish | None:
        arguments, return_type = sigutils.normalize_signature(sig)
        subject = Subject("jit", dispatcher, tuple(arguments), return_type, dispatcher._compiler)
        if subject.arguments in dispatcher.overloads:
            self._note_call(subject, None)
            return None
        self._replace_cache(dispatcher, "_cache")
        return self._begin_helper(subject) if self._is_helper(subject) else self._begin(subject)

    def _begin_ufunc(self, dispatcher: Any, sig: Any, flags: Any, declared: Any) -> Finish:
        arguments, return_type = sigutils.normalize_signature(sig)
        self._replace_cache(dispatcher, "cache")
        return self._begin(Subject("ufunc", dispatcher, tuple(arguments), return_type, dispatcher, flags, declared))

    def _begin_cfunc(self, cfunc: Any) -> Finish:
        self._replace_cache(cfunc, "_cache")
        return self._begin(Subject("cfunc", cfunc, cfunc._sig.args, cfunc._sig.return_type, cfunc._compiler))

    def _replace_cache(self, holder: Any, attribute: str) -> None:
        cache = getattr(holder, attribute)
        if not isinstance(cache, _CacheProxy):
            setattr(holder, attribute, _CacheProxy(self, cache))

    def _is_helper(self, subject: Subject) -> bool:
        """Whether a look-up of its caller could not ask for it: Numba has just made it, or one of its arguments."""
        if self._scopes.trace is None:
            return False
        if not self._is_tested:
            return ownership.is_own_function(subject.function)
        if not self._scopes.can_ask_about(subject.owner):
            return True
        return not all(map(self._scopes.knows, questions.objects_in(subject.arguments)))

    def _begin_helper(self, subject: Subject) -> Finish:
        failed = self._helper_failures.get(subject.owner, {}).get(subject.arguments)
        trace = failed or Trace(is_reused=ownership.is_own_function(subject.function))
        scope = Scope(trace)
        self._scopes.open(scope)

        def finish(_: object, error: BaseException | None) -> None:
            self._scopes.close(scope)
            if subject.owner._compiler._failed_cache:
                self._helper_failures.setdefault(subject.owner, {})[subject.arguments] = trace

        return finish

    def _begin(self, subject: Subject) -> Finish:
        build = _Build(subject)
        self._scopes.open(build)

        def finish(_: object, error: BaseException | None) -> None:
            self._scopes.close(build)
            if build.attempt:
                build.attempt.end()
                self._conclude(build, build.attempt)
            if not self._scopes.stack:
                self._failed = []
            elif error:
                self._failed.append(subject)
            if subject.kind == "jit":
                self._note_call(subject, error)

        return finish

    def _conclude(self, build: _Build, attempt: Attempt[NumbaRequest]) -> None:
        state, version = attempt.state, build.version
        if isinstance(state, Refused):
            version.refusal = state.reason
        if isinstance(state, Hit):
            seen = state.request.observations
            skipped = SkippedCompile(build.subject, state.request.flags, seen, self._environment, self._scopes)
            state.result.fndesc.compile_again = skipped
            self._skipped.add(skipped)
            self._skipped.note_helpers(seen, state.path)
        else:
            self._skipped.note_helpers(build.trace.observations.values(), None)
        tokens = (each.answer.token for each in build.trace.observations.values())
        self._environment.era.builds.add(version.identity or digest(*filter(None, tokens)))

    def _note_call(self, callee: Subject, error: BaseException | None) -> None:
        """Note that the compile under way, if there is one, has asked for this version of a function."""
        trace = self._scopes.trace
        if trace is None:
            return
        origin = origins.of_version(callee.owner, callee.arguments)
        if origin and not error:
            note_use(self._scopes, origin, callee.return_type)
            return
        question = questions.Callee(callee.owner, callee.arguments, callee.return_type, ConfigStack.top_or_none())
        trace.note(question, questions.raised(error) if error else None, (callee.owner, callee.arguments))

    # Numba's cache interface

    def _current_build(self) -> _Build | None:
        """The compile that is asking, unless it is a helper's."""
        stack = self._scopes.stack
        return stack[-1] if stack and isinstance(stack[-1], _Build) else None

    def load_overload(self, _signature: object, _target_context: object) -> Any:
        """The compile result on a hit, and None otherwise."""
        build = self._current_build()
        if build is None:
            return None
        for outer in self._scopes.stack:
            if isinstance(outer, _Build) and outer.is_looking_up and outer.subject.is_same(build.subject):
                raise _ReentryError
        with self._scopes.unobserved(), garbage.collected_rarely():
            _prepare()
        build.attempt = Attempt(self._runtime, quiet=_is_part_of_recorded_build(build.subject))
        build.notices.start()
        build.is_looking_up = True
        try:
            hit = build.attempt.look_up(lambda: self._make_request(build))
        finally:
            build.is_looking_up = False
        if hit is None:
            self._skipped.catch_up()
            return None
        for notice in hit.request.notices_to_show:
            notice.show()
        return hit.result

    def save_overload(self, _signature: object, result: Any) -> None:
        build = self._current_build()
        if build and build.attempt:
            build.attempt.store(result)

    def _make_request(self, build: _Build) -> NumbaRequest:
        if not self._is_tested:
            raise UntrackableError(f"Numba {numba.__version__} has not been tested")
        is_outermost = not any(isinstance(each, _Build) for each in self._scopes.stack[:-1])
        if is_outermost:
            self._environment.read()
        process = Process(self._scopes, self._environment, self._skipped)
        request = NumbaRequest(build.subject, build.trace, build.version, build.notices, process)
        request.is_bound_to_fail = any(map(build.subject.is_same, self._failed))
        refusal = self._environment.refusal or _target_refusal(build.subject) or build.trace.refusal
        if refusal:
            raise UntrackableError(refusal)
        return request


def _prepare() -> None:
    """Do what a compile does before it reads anything. An error here is one that the compile would raise."""
    config.reload_config()
    entrypoints.init_all()
    cpu_target.target_context.refresh()


def _target_refusal(subject: Subject) -> str | None:
    is_for_cpu = subject.target.target_context is cpu_target.target_context and current_target() == "cpu"
    return None if is_for_cpu else "it is compiled for a target of the program's own"


def _is_part_of_recorded_build(subject: Subject) -> bool:
    """Whether the recording counts this compile toward another build, as it does with Numba's own functions."""
    recorded = reporting.current_build()
    is_recorded_itself = recorded is not None and recorded.state is subject.function
    return definitions.is_numbas_own(subject.function) and not is_recorded_itself


def _is_tested_version() -> bool:
    (framework,) = (each for each in FRAMEWORKS if each.module == "numba")
    return framework.is_tested(numba.__version__)


def _number_functions_uniquely() -> None:
    """Have this process number its functions from a random start.

    A symbol holds that number, which counts from 1 in each process, and the linker merges symbols of equal name. Code
    from two processes could then call each other's closures of the same name.
    """
    FunctionIdentity._unique_ids = itertools.count(10**17 + int.from_bytes(os.urandom(7)))
