"""From a Loopy kernel to its OpenCL source and its invoker."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jitscope.frameworks.loopy.caching import bypass, executors, inputs

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks


def install(runtime: Runtime, hooks: Hooks) -> None:
    inputs.packages(inputs.LOOPY_PACKAGES)  # read as they are imported
    bypass.install(hooks)
    executors.install(runtime, hooks)
