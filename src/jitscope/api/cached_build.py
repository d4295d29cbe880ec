"""Caches a DaCe build that the user has put together."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

if TYPE_CHECKING:
    from jitscope.buildcache.backends import Backend

_Arguments = ParamSpec("_Arguments")
_Compiled = TypeVar("_Compiled")


def cached_build(function: Callable[_Arguments, _Compiled]) -> Callable[_Arguments, _Compiled]:
    """Decorate a function that parses a DaCe program, transforms it, and returns `sdfg.compile()`.

    While the cache is on, the function is skipped if its arguments, and all the code and values that it can reach,
    are those of an earlier run. Otherwise this changes nothing.
    """

    @functools.wraps(function)
    def build(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Compiled:
        cache = _dace_cache()
        if cache is None:
            return function(*args, **kwargs)
        result: _Compiled = cache.run_pipeline(function, args, kwargs)
        return result

    return build


def _dace_cache() -> Backend | None:
    """DaCe's cache, if it is on. If the cache has not been imported, this leaves it so."""
    if "jitscope.buildcache.runtime" not in sys.modules:
        return None
    from jitscope.buildcache import runtime

    return runtime.active.backends.get("dace") if runtime.active else None
