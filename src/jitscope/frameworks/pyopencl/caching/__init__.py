"""The build cache for PyOpenCL: from OpenCL source to the driver's binary. See `docs/cache-opencl.md`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks


def install(runtime: Runtime, hooks: Hooks) -> None:
    from jitscope.frameworks.pyopencl.caching.cache import Cache

    Cache(runtime).install(hooks)
