"""Switches the cache on at a framework's import. Before that, its own imports would only slow and disturb."""

from __future__ import annotations

from jitscope.recorder import session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from jitscope.recorder.adapters import Framework


def when_needed(frameworks: Sequence[Framework], verifying: bool) -> None:
    """Switch the cache on once the recorded program imports a framework that has one."""

    def start(_: object) -> None:
        from jitscope.buildcache import runtime

        runtime.enable(frameworks, verifying)

    for framework in frameworks:
        if framework.cached and session.active:
            session.active.imports.when_imported(framework.module, start)
