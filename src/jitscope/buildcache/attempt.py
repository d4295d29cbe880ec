"""The cache's protocol, which every framework's builds go through.

    with Attempt(runtime) as attempt:
        hit = attempt.look_up(make_request)
        if hit:
            return hit.result
        result = build()
        attempt.store(result)
        return result

A framework whose compiler calls us, and not we it, makes the same calls from its hooks, and ends with `end`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self

from jitscope.buildcache import garbage, reporting
from jitscope.buildcache.entries import Artifact, DamagedEntryError
from jitscope.buildcache.manifest import Manifest, UntrackableError, explain_miss
from jitscope.buildcache.request import Key, UnusableEntryError
from jitscope.buildcache.states import AnyRequest, Failed, Hit, Miss, Refused, Started, State, Stored, Verifying
from jitscope.model.causes import Cause, statement
from jitscope.recorder.faults import is_interruption

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime

_MOST_COMPARED = 16  # of a slot's entries, in explaining a miss


class _Found(NamedTuple):
    """An intact entry with the wanted manifest."""

    path: Path
    artifact: Artifact


class Attempt(Generic[AnyRequest]):
    """One build's way through the cache: the look-up before it, and the new entry after it.

    No method raises, except to pass on an interruption of the program's. Whatever goes wrong refuses this one build.
    """

    def __init__(self, runtime: Runtime, quiet: bool = False) -> None:
        """A `quiet` attempt is for a part of a recorded build, whose outcome is not its to report."""
        self.state: State[AnyRequest] = Started()
        self._runtime = runtime
        self._report = reporting.Outcome(quiet)
        self._at_end = ExitStack()
        self._has_ended = False
        self._met_damage = False
        self._tried: set[Path] = set()  # entries that turned out to have other inputs
        self._at_end.enter_context(runtime.faults_going_to(self._fail))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    @property
    def is_building(self) -> bool:
        """Whether the framework has been left to build, and has not finished."""
        return isinstance(self.state, (Miss, Refused)) and not self._has_ended

    def look_up(self, make_request: Callable[[], AnyRequest]) -> Hit[AnyRequest] | None:
        """Load the build's entry if there is one, waiting for any other process that is building it."""
        self._at_end.enter_context(garbage.collected_rarely())
        if self._runtime.refusal:
            self.state = Refused(self._runtime.refusal)
        if isinstance(self.state, Started):
            with self._guard("checking the cache"):
                if self._runtime.remote:
                    self._runtime.remote.anticipate()
                state = self._look_up(make_request())
                if isinstance(self.state, Started):  # or a hook has failed meanwhile
                    self.state = state
        if isinstance(self.state, Hit):
            self._report.hit()
            return self.state
        if isinstance(self.state, Refused):
            self._report.refused(self.state.reason)
        else:
            self._report.miss()
        return None

    def observe(self, note: Callable[[AnyRequest], object]) -> None:
        """Let the request take note of something in the build, if the result is still going to be stored."""
        state = self.state
        if isinstance(state, Miss) and not self._has_ended:
            with self._guard("recording for the cache"):
                note(state.request)

    def refuse(self, reason: str) -> None:
        """Keep the build under way from being stored. The first reason is the one that is reported."""
        if isinstance(self.state, (Started, Miss)):
            self.state = Refused(reason)

    def store(self, result: Any) -> None:
        """Take the result of the build that the look-up left to the framework."""
        if self._runtime.refusal:
            self.refuse(self._runtime.refusal)
        state = self.state
        if isinstance(state, Miss):
            with self._guard("writing the cache"):
                self._store(state, result)
        if isinstance(self.state, Refused):
            self._report.refused(self.state.reason)

    def report_fallback(self, cache: str, outcome: str) -> None:
        """Say that a framework's own cache, which `cache` names, has had a "hit" or a "miss" on this refused build."""
        if isinstance(self.state, Refused):
            self._report.left_to(cache, outcome, self.state.reason)

    def end(self) -> None:
        """Let other processes go on, whether or not anything was stored. It may be called more than once."""
        self._has_ended = True
        self._at_end.close()

    # Looking up

    def _look_up(self, request: AnyRequest) -> State[AnyRequest]:
        found = self._find(request)
        if found is None and request.takes_lease:
            self._take_lease(request.key)
            found = self._find(request)  # the lease's last holder may have stored it
        if found is None:
            found = self._find_remotely(request)
        if found is None:
            return Miss(request, statement("its cache entry was damaged") if self._met_damage else None)
        self._runtime.store.mark_used(found.path)
        if self._runtime.verifying:
            return Verifying(request, path=found.path, expected=found.artifact)
        with reporting.step("reading the cache"):
            return self._load(request, found)

    def _find(self, request: AnyRequest) -> _Found | None:
        key, store = request.key, self._runtime.store
        for path in store.candidates(key.slot, key.manifest):
            if path in self._tried:
                continue
            try:
                artifact = store.read(path)
            except DamagedEntryError:
                self._discard_damaged(key, path)
                continue
            if artifact is None:
                continue
            if self._is_current(request, path, artifact):
                return _Found(path, artifact)
            self._tried.add(path)
        return None

    def _find_remotely(self, request: AnyRequest) -> _Found | None:
        if self._runtime.remote is None:
            return None
        with reporting.step("asking the remote store"):
            found = self._runtime.remote.find(request.key, functools.partial(self._is_current, request))
        return _Found(*found) if found else None

    def _is_current(self, request: AnyRequest, path: Path, artifact: Artifact) -> bool:
        """Whether the inputs that an entry's build discovered are still the same."""
        try:
            discovered = request.discovered(artifact)
        except OSError as error:  # one of them is gone
            if is_interruption(error):
                raise
            return False
        return path == self._runtime.store.path_for(request.key.slot, request.key.manifest, discovered)

    def _discard_damaged(self, key: Key, path: Path) -> None:
        self._met_damage = True
        self._runtime.store.discard(path)
        self._runtime.warn("cache-damaged", f"The cache entry of `{key.name}` was damaged, so it was built again.")

    def _take_lease(self, key: Key) -> None:
        with reporting.step("waiting for another process's build"):
            release = self._runtime.leases.take(self._runtime.store.path_for(key.slot, key.manifest, {}))
            self._at_end.callback(release)

    def _load(self, request: AnyRequest, found: _Found) -> State[AnyRequest]:
        """An entry that does not load is a miss, so that the new build takes its place."""
        try:
            return Hit(request, found.path, request.load(found.artifact))
        except UnusableEntryError as error:
            return Miss(request, error.cause)
        except UntrackableError:
            raise
        except Exception as error:
            if is_interruption(error):
                raise
            message = f"The cache entry of `{request.key.name}` did not load ({error}), so it was built."
            self._runtime.warn("cache-damaged", message)
            return Miss(request, statement("its entry could not be used"))

    # Storing

    def _store(self, miss: Miss[AnyRequest], result: Any) -> None:
        key = miss.request.key
        artifact = miss.request.pack(result)
        discovered = miss.request.built_with(artifact)
        if self.state is not miss:  # a hook has failed meanwhile
            return
        if isinstance(miss, Verifying):
            self._compare(miss, artifact)
        else:
            self._report.miss(miss.cause or self._explain(key, discovered | key.manifest))
            self._runtime.publish(key, discovered, artifact)
        self.state = Stored()

    def _explain(self, key: Key, manifest: Manifest) -> Cause | None:
        if not self._report.is_wanted:
            return None
        stored = []
        for slot in (key.slot, *key.related_slots):
            stored += [entry.manifest for entry in self._runtime.store.variants(slot, _MOST_COMPARED)]
        if not stored and self._runtime.remote:
            stored = self._runtime.remote.latest_manifests(key.slot)
        return explain_miss(stored, manifest)

    def _compare(self, state: Verifying[AnyRequest], fresh: Artifact) -> None:
        if state.request.is_same(state.expected, fresh):
            self._report.hit(statement("verified against a fresh build"))
            return
        self._runtime.withdraw(state.path)
        if self._runtime.remote:
            self._runtime.remote.withdraw(state.path)
        fate = "is in a layer. Make that again" if self._runtime.store.has(state.path) else "was removed"
        message = f"`{state.request.key.name}` built differently from its cache entry, which {fate}."
        self._runtime.warn("cache-mismatch", message)

    # Going wrong

    @contextmanager
    def _guard(self, step: str) -> Iterator[None]:
        """Time a step of the cache's own work, and turn its errors into a refusal."""
        try:
            with reporting.step(step):
                yield
        except UntrackableError as error:
            self.refuse(str(error))
        except Exception as error:
            if is_interruption(error):
                raise
            if isinstance(error, OSError):
                self._fail(f"a file could not be read ({error})")
            else:
                self._fail()
                self._runtime.warn_of_fault(error)

    def _fail(self, reason: str = Failed.reason) -> None:
        if isinstance(self.state, (Started, Miss)):
            self.state = Failed(reason)
