"""Watches Numba's disk cache: hits, misses with their cause, and functions that it refuses."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import types

from jitscope.frameworks.numba import causes
from jitscope.model import vocabulary
from jitscope.model.causes import Cause
from jitscope.recorder.values import cells_of

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds, Finish
    from jitscope.recorder.hooks import Hooks


class CacheWatcher:
    """Gives each build the outcome of its look-up in Numba's own cache.

    Numba's compiler lock is held during a look-up, so one key and one index at a time are enough.
    """

    def __init__(self, hooks: Hooks, builds: Builds) -> None:
        self._builds = builds
        self._key: Any = None
        self._index: dict[Any, str] = {}
        caching, purpose = "numba.core.caching", "the causes of cache misses"
        hooks.wrap(f"{caching}:Cache.load_overload", "cache hits and misses", self._load)
        hooks.wrap(f"{caching}:Cache.save_overload", "cache writes", builds.stepper("load", "writing the cache"))
        hooks.wrap(f"{caching}:IndexDataCacheFile.load", purpose, self._see_key)
        hooks.wrap(f"{caching}:IndexDataCacheFile._load_index", purpose, after=self._see_index)
        hooks.wrap(f"{caching}:CompileResultCacheImpl.check_cachable", "cache refusals", after=self._checked)

    def _see_key(self, _: object, key: Any) -> None:
        self._key = key

    def _see_index(self, index: dict[Any, str], *_: object) -> None:
        self._index = index if self._key is not None else {}

    def _load(self, cache: Any, *_: object) -> Finish | None:
        build, finish = self._builds.current, self._builds.step("load", "reading the cache")
        if build is None or finish is None:
            return None

        def loaded(result: object, error: BaseException | None) -> None:
            finish(result, error)
            key, index = self._key, self._index
            self._key, self._index = None, {}
            if key is None or error:
                return
            # Helpers and a gufunc's wrapper have caches of their own, which are not the build's.
            is_builds_own = build.cache == "off" and cache._py_func is build.state
            if not is_builds_own:
                return
            build.discarded = False
            build.cache = "miss" if result is None else "hit"
            if result is None:
                _explain_miss(build, cache, _Key(*key), index)

        return loaded

    def _checked(self, cachable: bool, args: tuple[Any, ...], _: object) -> None:
        build = self._builds.current
        if build and not cachable and build.cache == "miss":
            build.cache = "refused"
            _, compiled = args[:2]
            used = "object-mode loops" if compiled.lifted else "a ctypes pointer or a large global array"
            build.explain(Cause(causes.UNCACHABLE, used))


class _Key(NamedTuple):
    """A key in the index of Numba's cache."""

    signature: Any
    target: Any
    digests: tuple[str, str]  # of the bytecode, and of the closure

    def is_like(self, other: _Key) -> bool:
        """Whether both are for the same code and the same kinds of argument."""
        return self.digests[0] == other.digests[0] and _outline(self.signature) == _outline(other.signature)


def _explain_miss(build: Build, cache: Any, key: _Key, index: dict[Any, str]) -> None:
    is_first_build = build.reason is None
    if not index:  # Numba empties it when the source file or its own version changes
        if is_first_build and os.path.exists(cache._cache_file._index_path):
            build.cache_reason = vocabulary.STALE_CACHE
            build.explain(Cause(causes.STALE_FILE, os.path.basename(build.file or "")))
        return

    alike = [old for old in map(_Key._make, index) if old.is_like(key)]
    if not alike or key in index:
        return
    jitted = [name for name, value in cells_of(cache._py_func).items() if hasattr(type(value), "typeof_pyval")]
    if all(old.target != key.target for old in alike):
        build.explain(causes.OTHER_PROCESSOR)
    elif jitted:
        build.cache_reason = vocabulary.UNSTABLE_KEY
        build.explain(Cause(causes.JITTED_IN_CLOSURE, jitted[0]))
    elif _outline(key.signature) != key.signature:
        build.cache_reason = vocabulary.UNSTABLE_KEY
        build.explain(causes.JITTED_ARGUMENT)
    elif is_first_build:
        build.cache_reason = vocabulary.STALE_CACHE
        build.explain(causes.OTHER_CLOSURE)


def _outline(signature: Any) -> Any:
    """The signature without the identity of the functions that are passed as arguments."""
    if not isinstance(signature, tuple):
        return signature
    return tuple("function" if isinstance(each, types.Dispatcher) else each for each in signature)
