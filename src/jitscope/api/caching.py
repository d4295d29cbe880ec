"""The build cache, from inside the program."""

from __future__ import annotations

from jitscope.buildcache import runtime
from jitscope.frameworks import FRAMEWORKS


def enable_cache() -> None:
    """Skip the builds that an earlier run has done, for the rest of this process and its forks.

    Call it before anything is compiled, which for some libraries means before importing them. It records nothing;
    its warnings go to standard error.
    """
    runtime.enable(FRAMEWORKS)
