"""Watches Numba's disk cache: hits, misses with their cause, and functions that it refuses."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from numba.core import types

from jitscope.model import vocabulary
from jitscope.recorder.values import cells_of

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds, Finish
    from jitscope.recorder.hooks import Hooks


class CacheWatcher:
    """Numba's compiler lock is held during a look-up, so one key and one index at a time are enough."""

    def __init__(self, hooks: Hooks, builds: Builds) -> None:
        self._builds = builds
        self._key: Any = None
        self._index: dict[Any, str] = {}
        caching, causes = "numba.core.caching", "the causes of cache misses"
        hooks.wrap(f"{caching}:Cache.load_overload", "cache hits and misses", self._load)
        hooks.wrap(f"{caching}:Cache.save_overload", "cache writes", builds.stepper("load", "writing the cache"))
        hooks.wrap(f"{caching}:IndexDataCacheFile.load", causes, self._see_key)
        hooks.wrap(f"{caching}:IndexDataCacheFile._load_index", causes, after=self._see_index)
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
            key, index, self._key, self._index = self._key, self._index, None, {}
            # Helpers and a gufunc's wrapper have caches of their own, which are not the build's.
            if key is None or error or build.cache != "off" or cache._py_func is not build.state:
                return
            build.discarded = False
            build.cache = "miss" if result is None else "hit"
            if result is None:
                _explain_miss(build, cache, key, index)

        return loaded

    def _checked(self, cachable: bool, args: tuple[Any, ...], _: object) -> None:
        build = self._builds.current
        if build and not cachable and build.cache == "miss":
            build.cache = "refused"
            build.explain(
                "Numba cannot cache it, because it uses "
                + ("object-mode loops" if args[1].lifted else "a ctypes pointer or a large global array")
            )


def _explain_miss(build: Build, cache: Any, key: Any, index: dict[Any, str]) -> None:
    signature, target, (code, _) = key
    if not index:
        if os.path.exists(cache._cache_file._index_path) and build.reason is None:
            build.cache_reason = vocabulary.STALE_CACHE
            build.explain(f"{os.path.basename(build.file or '')} or Numba changed since it was cached")
        return
    alike = [old for old in index if old[2][0] == code and _outline(old[0]) == _outline(signature)]
    jitted = [name for name, value in cells_of(cache._py_func).items() if hasattr(type(value), "typeof_pyval")]
    if not alike or key in index:
        return
    if all(old[1] != target for old in alike):
        build.explain("it was cached for another processor")
    elif jitted or _outline(signature) != signature:
        holder = f"closure variable `{jitted[0]}`" if jitted else "an argument"
        build.cache_reason = vocabulary.UNSTABLE_KEY
        build.explain(f"its cache key changes from run to run, because {holder} is a jitted function")
    elif build.reason is None:
        build.cache_reason = vocabulary.STALE_CACHE
        build.explain("the values in its closure differ from those it was cached with")


def _outline(signature: Any) -> Any:
    """The signature without the identity of the functions that are passed as arguments."""
    if not isinstance(signature, tuple):
        return signature
    return tuple("function" if isinstance(each, types.Dispatcher) else each for each in signature)
