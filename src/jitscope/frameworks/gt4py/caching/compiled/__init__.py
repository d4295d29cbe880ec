"""Stencils that are compiled on their own and called from Python. `docs/cache-gt4py.md` is their manual.

cache.py      takes the place of GT4Py's own cache, with a key from `inputs.py` and an entry from `request.py`
recipes.py    on a miss, has GT4Py generate the sources and say how it would compile them
compiles.py   runs those commands as a job, and `background.py` sees the jobs through forks and the exit
loading.py    imports the stencil, whose library may still be to come
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks


def install(runtime: Runtime, hooks: Hooks) -> None:
    """Call it once `gt4py.cartesian` has been imported."""
    from jitscope.frameworks.gt4py.caching.compiled.cache import Cache

    Cache(runtime).install(hooks)
