"""Caches DaCe's builds. `docs/cache-dace.md` describes how.

Frameworks that build on DaCe may not import this. They find the `Cache` as the runtime's attribute `dace`, and add
their `Rule`s to its list `dace_rules`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import dace

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks


def install(runtime: Runtime, hooks: Hooks) -> None:
    from jitscope.frameworks.dace.caching import versions

    if not versions.IS_TESTED:
        reason = f"the cache has been tested with DaCe 2.0 and the branch that NDSL pins, not {dace.__version__}"
        point = "dace.codegen.compiler:configure_and_compile"
        hooks.wrap(point, "the cache", lambda *_, **__: runtime.report("refused", reason), optional=True)
        return
    from jitscope.frameworks.dace.caching import settings
    from jitscope.frameworks.dace.caching.cache import Cache

    settings.packages()  # read as they are imported: by the time of a build, a checkout may have moved on
    runtime.dace = Cache(runtime, hooks, runtime.dace_rules)
