"""Stencils within DaCe programs, stencils that are `compiled` on their own, and quicker stencil builds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jitscope.buildcache import toolchain
from jitscope.frameworks.gt4py.caching import compiled, formatting, stencils
from jitscope.frameworks.gt4py.caching.file_names import FileNames

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks

_DACE_BACKEND = "gt4py.cartesian.backend.dace_backend"


def install(runtime: Runtime, hooks: Hooks) -> None:
    def start(_: object) -> None:
        toolchain.package("gt4py")  # read as it is imported
        if stencils.is_tested():
            FileNames(runtime).install(hooks)
            formatting.install(hooks)
            compiled.install(runtime, hooks)
            _cache_parses(runtime, hooks)
            runtime.imports.when_imported(_DACE_BACKEND, lambda _: _cache_sdfgs(runtime, hooks))

    runtime.rules["dace"].append(stencils.describe)
    runtime.imports.when_imported("gt4py.cartesian", start)


def _cache_parses(runtime: Runtime, hooks: Hooks) -> None:
    from jitscope.frameworks.gt4py.caching import fields, parsing  # which import `gt4py.cartesian`

    parses = parsing.Parses(runtime)
    parses.install(hooks)
    fields.install(runtime, hooks, parses)


def _cache_sdfgs(runtime: Runtime, hooks: Hooks) -> None:
    from jitscope.frameworks.gt4py.caching import graphs  # which imports DaCe

    graphs.install(runtime, hooks)
