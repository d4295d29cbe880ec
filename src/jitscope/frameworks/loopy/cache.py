"""Watches pytools' persistent dictionaries, which are Loopy's disk caches and those of the code that uses it."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable
from time import monotonic, monotonic_ns
from typing import TYPE_CHECKING, Any, NamedTuple

from jitscope.frameworks.loopy import misses
from jitscope.model.causes import dictionary_missed
from jitscope.recorder.timer import timer

if TYPE_CHECKING:
    from jitscope.frameworks.loopy.pending import PendingKernels
    from jitscope.recorder.builds import Build, Builds, Finish
    from jitscope.recorder.hooks import Hooks

# Explaining a miss unpickles stored kernels, so it gets a budget.
_MAX_MISSES = 400
_BUDGET_S = 2.0

_READING = ("load", "reading the cache")
_WRITING = ("load", "writing the cache")
_OWN_WORK = ("optimize", "the program's own transformations")


class _Miss(NamedTuple):
    cache: Any
    key: Any


class _MissOutside(NamedTuple):
    """A miss outside any build. What the program does until it stores the entry is the work that a hit saves."""

    cache: Any
    mark: int
    start: int


class CacheWatcher:
    """Gives each build its `cache`. A build asks several caches, and has missed if any of them did."""

    def __init__(
        self, hooks: Hooks, builds: Builds, pending: PendingKernels, is_inspecting: Callable[[], bool]
    ) -> None:
        self._builds = builds
        self._pending = pending
        self._is_inspecting = is_inspecting
        self._misses: dict[Build, list[_Miss]] = {}  # its first in another's cache, and in one of Loopy's
        self._outside: dict[int, _MissOutside] = {}  # each thread's latest
        for kind in ("WriteOncePersistentDict", "PersistentDict"):
            cache = f"pytools.persistent_dict:{kind}"
            hooks.wrap(f"{cache}.fetch", "Loopy's cache hits and misses", self._fetch)
            hooks.wrap(f"{cache}.store", "the time for cache writes", self._store)

    def _building(self) -> Build | None:
        """The build that this thread is in, unless that is a span of the user's, which has no cache."""
        build = self._builds.current
        return build if build and build.framework != "user" else None

    def _pending_build(self, key_or_value: Any) -> Build | None:
        """The build of the kernel in it. If that has been compiled, the cache is not on its way."""
        kernel = misses.kernel_in(key_or_value)
        return None if kernel is None else self._pending.uncompiled(kernel)

    def _fetch(self, cache: Any, key: Any) -> Finish | None:
        if self._is_inspecting():
            return None
        build = self._building()
        is_outside = build is None
        if build:
            finish = self._builds.step(*_READING)
        elif build := self._pending_build(key):
            finish = self._builds.enter(build, *_READING)
        else:
            finish = None

        def fetched(result: object, error: BaseException | None) -> None:
            has_missed = isinstance(error, KeyError)
            if build and has_missed:
                self._missed(build, cache, key)
            elif build and not error and _is_loopys(cache):  # another's hit does not say that Loopy's caches are on
                build.note_hit()
            if finish:
                finish(result, None)
            if is_outside and has_missed:
                self._outside[get_ident()] = _MissOutside(cache, timer.mark(), monotonic_ns())
            elif is_outside and build and (found := misses.kernel_in(result)) is not None:
                self._pending.follow(found, build)

        return fetched

    def _store(self, cache: Any, key: Any, value: Any, *_: object, **__: object) -> Finish | None:
        if self._building() or self._is_inspecting():
            return self._builds.step(*_WRITING)
        miss = self._outside.pop(get_ident(), None)
        build = self._pending_build(value)
        if miss is None or miss.cache is not cache or build is None:
            return None
        self._missed(build, cache, key)
        self._builds.charge(build, {_OWN_WORK: timer.claim(miss.mark)}, miss.start, monotonic_ns())
        return self._builds.enter(build, *_WRITING)

    def _missed(self, build: Build, cache: Any, key: Any) -> None:
        is_loopys = _is_loopys(cache)
        if cache.identifier.startswith("pyopencl-invoker"):  # perhaps in the midst of a hit of ours
            build.lacked_invoker = True
        else:
            build.note_miss(dictionary_missed(cache.identifier) if build.ours else None)
        if is_loopys and build.cache == "off":
            build.cache = "miss"
        if build not in self._misses and len(self._misses) >= _MAX_MISSES:
            return
        earlier = self._misses.setdefault(build, [])
        if all(_is_loopys(miss.cache) != is_loopys for miss in earlier):
            earlier.append(_Miss(cache, key))

    def explain_misses(self) -> None:
        """Give a cause to each miss on a kernel that had been built before."""
        by_build, self._misses = self._misses, {}
        history = misses.History([miss for its in by_build.values() for miss in its], monotonic() + _BUDGET_S)
        for build, its in by_build.items():
            if build.failed or build.outcome != "miss":
                continue
            found = next(filter(None, (history.explain(*miss) for miss in its)), None)
            did_loopy_miss = any(_is_loopys(miss.cache) for miss in its)
            if found:
                cause, build.cache_reason = found
                build.explain(cause)
            elif not did_loopy_miss and not build.cause and not build.ours:
                build.explain(history.explain_lone_miss(*its[0]))
            self._builds.amend(build)


def _is_loopys(cache: Any) -> bool:
    return bool(cache.identifier.startswith("loopy"))
