"""Keeps GT4Py's analysis of a stencil's arguments: how each is accessed, and how far beyond the domain.

It has entries of its own, because a lazy stencil that is never used is parsed, but not analysed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gt4py.cartesian.backend import module_generator

from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.manifest import Input, digest, digest_of
from jitscope.buildcache.request import Key
from jitscope.frameworks.gt4py.caching import entries

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.gt4py.caching.parsing import Parsed, Parses
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_ANALYSIS = "gt4py.cartesian.backend.module_generator:make_args_data_from_gtir"


class _Request(entries.PickledRequest):
    """The request for the `ModuleData` of a parsed stencil."""

    def __init__(self, parsed: Parsed) -> None:
        name = f"{parsed.pipeline.gtir.name} (fields)"
        manifest = {"the parsed stencil": Input(digest_of(parsed.key.manifest))}
        self.key = Key("gt4py", name, digest("fields", parsed.key.slot), manifest)


def install(runtime: Runtime, hooks: Hooks, parses: Parses) -> None:
    def look_up(pipeline: Any) -> Finish | None:
        """On a hit, put the result where GT4Py looks first."""
        remembered = module_generator._args_data_cache
        parsed = None if pipeline.stencil_id in remembered else parses.find(pipeline)
        if parsed is None:
            return None
        attempt: Attempt[_Request] = Attempt(runtime, quiet=True)
        hit = attempt.look_up(lambda: _Request(parsed))
        if hit:
            remembered[pipeline.stencil_id] = hit.result

        def finish(result: Any, error: BaseException | None) -> None:
            with attempt:
                if error is None:
                    attempt.store(result)

        return finish

    hooks.wrap(_ANALYSIS, "the cache", look_up)
