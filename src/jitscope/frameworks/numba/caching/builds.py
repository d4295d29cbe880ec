"""One compile's way through the cache, from Numba's call of `load_overload` to its end."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numba
from numba.core import config, entrypoints
from numba.core.registry import cpu_target
from numba.core.target_extension import current_target

from jitscope.buildcache import garbage, reporting
from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.manifest import UntrackableError, digest
from jitscope.buildcache.states import Failed, Hit, Miss, Refused, Stored
from jitscope.frameworks import FRAMEWORKS
from jitscope.frameworks.numba import definitions
from jitscope.frameworks.numba.caching import fallback, origins, ownership, postponed
from jitscope.frameworks.numba.caching.notices import Notices
from jitscope.frameworks.numba.caching.request import FunctionRequest, HelperRequest, NumbaRequest, Process
from jitscope.frameworks.numba.caching.skipped import SkippedCompile
from jitscope.frameworks.numba.caching.traces import Scope, Trace

if TYPE_CHECKING:
    from jitscope.buildcache.request import Key
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.numba.caching.subjects import Subject

AnyRequest = TypeVar("AnyRequest", bound=NumbaRequest)

(_NUMBA,) = (each for each in FRAMEWORKS if each.module == "numba")
IS_TESTED_VERSION = _NUMBA.is_tested(numba.__version__)


class _ReentryError(Exception):
    """A look-up has led back to its own function. Its entry is then out of date, since such builds are not stored."""


class Compile(Scope, Generic[AnyRequest]):
    """The scope of a compile that Numba offers to a cache."""

    trace: Trace

    def __init__(self, subject: Subject, trace: Trace, runtime: Runtime, process: Process) -> None:
        super().__init__(trace)
        self.subject = subject
        self.is_bound_to_fail = False
        self._runtime = runtime
        self._process = process
        self._attempt: Attempt[AnyRequest] | None = None  # there is none if another thread has compiled it meanwhile
        self._is_looking_up = False

    @abstractmethod
    def load(self, numbas_cache: Any, signature: Any) -> Any:
        """The compile result on a hit, and None otherwise."""

    @abstractmethod
    def save(self, numbas_cache: Any, signature: Any, result: Any) -> None:
        """Take the result of the compile."""

    @abstractmethod
    def _new_request(self) -> AnyRequest: ...

    def end(self) -> None:
        if self._attempt is None:
            return
        self._attempt.end()
        state, (scopes, environment, skipped) = self._attempt.state, self._process
        if isinstance(state, Hit):
            seen = state.request.observations
            skipped_compile = SkippedCompile(self.subject, state.request.flags, seen, environment, scopes)
            state.result.fndesc.compile_again = skipped_compile
            skipped.add(skipped_compile)
            skipped.note_helpers(seen, state.path)
        else:
            skipped.note_helpers(self.trace.observations.values(), None)

    def _look_up(self, is_quiet: bool) -> Attempt[AnyRequest]:
        for outer in self._outer_compiles():
            if outer._is_looking_up and outer.subject.is_same(self.subject):
                raise _ReentryError
        with self._process.scopes.unobserved(), garbage.collected_rarely():
            _prepare()
        self._attempt = Attempt(self._runtime, is_quiet)
        self._is_looking_up = True
        try:
            self._attempt.look_up(self._make_request)
        finally:
            self._is_looking_up = False
        return self._attempt

    def _outer_compiles(self) -> list[Compile[Any]]:
        return [each for each in self._process.scopes.stack if isinstance(each, Compile) and each is not self]

    def _make_request(self) -> AnyRequest:
        if not IS_TESTED_VERSION:
            raise UntrackableError(f"Numba {numba.__version__} has not been tested")
        environment = self._process.environment
        if not any(each._attempt for each in self._outer_compiles()):
            environment.read()
        request = self._new_request()
        request.is_bound_to_fail = self.is_bound_to_fail
        if refusal := environment.refusal or _target_refusal(self.subject):
            raise UntrackableError(refusal)
        return request


class Build(Compile[FunctionRequest]):
    """The compile of a function that its callers ask for by name."""

    version: origins.Version
    notices: Notices

    def __init__(self, subject: Subject, runtime: Runtime, process: Process) -> None:
        super().__init__(subject, Trace(), runtime, process)
        self.version = origins.Version(subject.owner, subject.arguments)
        self.notices = Notices()
        self._request: FunctionRequest | None = None
        self._refusals = fallback.Refusals(runtime)
        self._key: Key | None = None  # if the look-up missed

    def _new_request(self) -> FunctionRequest:
        self._request = FunctionRequest(self.subject, self.trace, self.version, self.notices, self._process)
        return self._request

    @property
    def served_request(self) -> FunctionRequest | None:
        """Its request, if the build was loaded or stored."""
        is_served = self._attempt is not None and isinstance(self._attempt.state, (Hit, Stored))
        return self._request if is_served else None

    def load(self, numbas_cache: Any, signature: Any) -> Any:
        self.notices.start()
        attempt = self._look_up(is_quiet=_is_part_of_recorded_build(self.subject))
        state = attempt.state
        if isinstance(state, Hit):
            for notice in state.request.notices_to_show:
                notice.show()
            return state.result
        if isinstance(state, Miss):
            self._key = state.request.key
        result = self._load_from_numba(attempt, numbas_cache, signature) if fallback.is_enabled(numbas_cache) else None
        if result is None:
            self._process.skipped.catch_up()
        return result

    def _load_from_numba(self, attempt: Attempt[FunctionRequest], cache: Any, signature: Any) -> Any:
        """If Numba's cache misses, we follow the compile as usual: the cause of an earlier refusal may be gone."""
        note = self._refusals.note_for(self._key) if self._key else None
        if note is None and not isinstance(attempt.state, Refused):
            return None
        with self._process.scopes.unobserved():
            postponed.import_blas()
            postponed.compile_runtime()
            result = cache.load_overload(signature, self.subject.target.target_context)
        if result is None or (note and note.symbol != result.fndesc.mangled_name):
            return None
        if note:
            attempt.refuse(note.reason)
        attempt.report_fallback(fallback.NAME, "hit")
        origins.mark(result.library, self.version)
        self.version.is_in_numbas_cache = True
        return result

    def save(self, numbas_cache: Any, signature: Any, result: Any) -> None:
        attempt = self._attempt
        if attempt is None:
            return
        attempt.store(result)
        if not fallback.is_enabled(numbas_cache):
            return
        state = attempt.state
        if not isinstance(state, Refused):
            if self._key:
                self._refusals.forget(self._key)
            return
        fallback.save(numbas_cache, self.subject, signature, result)
        self.version.is_in_numbas_cache = True
        if fallback.can_store(result):
            attempt.report_fallback(fallback.NAME, "miss")
            if self._key and not isinstance(state, Failed):
                self._refusals.remember(self._key, fallback.Note(state.reason, result.fndesc.mangled_name))

    def end(self) -> None:
        super().end()
        if self._attempt is None:
            return
        if isinstance(self._attempt.state, Refused):
            self.version.refusal = self._attempt.state.reason
        tokens = (each.answer.token for each in self.trace.observations.values())
        self._process.environment.era.builds.add(self.version.identity or digest(*filter(None, tokens)))


class Helper(Compile[HelperRequest]):
    """The compile of a function that a look-up of its caller could not ask for, since Numba has just made it."""

    def _new_request(self) -> HelperRequest:
        return HelperRequest(self.subject, self.trace, self._process)

    def load(self, numbas_cache: Any, signature: Any) -> Any:
        has_failed_before = not self.trace.is_empty
        is_numbas = ownership.is_own_function(self.subject.function)
        if has_failed_before or not is_numbas or self._process.scopes.is_apart:
            return None
        state = self._look_up(is_quiet=True).state
        return state.result if isinstance(state, Hit) else None

    def save(self, numbas_cache: Any, signature: Any, result: Any) -> None:
        if self._attempt:
            self._attempt.store(result)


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
