"""Caches NDSL's orchestrated programs, through DaCe's cache."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jitscope.buildcache import toolchain
from jitscope.frameworks.ndsl.caching import orchestration

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks


def install(runtime: Runtime, hooks: Hooks) -> None:
    toolchain.package("ndsl")  # read as it is imported
    runtime.rules["dace"].append(orchestration.describe)
    orchestration.install(runtime, hooks)
