"""Caches a DaCe build that the user has put together."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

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
        result: _Compiled = cache.run_pipeline(function, args, kwargs) if cache else function(*args, **kwargs)
        return result

    return build


def _dace_cache() -> Any:
    runtime = getattr(sys.modules.get("jitscope.buildcache.runtime"), "active", None)
    return getattr(runtime, "dace", None)
