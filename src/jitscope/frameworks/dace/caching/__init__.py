"""The build cache for DaCe. `docs/cache-dace.md` says what is tracked and what is refused."""

from __future__ import annotations

from typing import TYPE_CHECKING

import dace

from jitscope.buildcache import reporting

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks


def install(runtime: Runtime, hooks: Hooks) -> None:
    from jitscope.frameworks.dace.caching import versions

    if not versions.IS_TESTED:
        hooks.wrap("dace.codegen.compiler:configure_and_compile", "the cache", _refuse_version, optional=True)
        return

    # These import parts of DaCe that other versions lack.
    from jitscope.frameworks.dace.caching import settings, shortcuts
    from jitscope.frameworks.dace.caching.cache import Cache
    from jitscope.frameworks.dace.caching.conditions import Verdicts

    settings.packages()  # read as they are imported: by the time of a build, a checkout may have moved on
    cache = Cache(runtime, runtime.rules["dace"])
    cache.install(hooks)
    shortcuts.install(hooks)
    if versions.IS_2:
        Verdicts(runtime).install(hooks)
    runtime.backends["dace"] = cache


def _refuse_version(*_: object, **__: object) -> None:
    reason = f"the cache has been tested with DaCe 2.0 and the branch that NDSL pins, not {dace.__version__}"
    reporting.Outcome().refused(reason)
