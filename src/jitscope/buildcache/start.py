"""Switches the cache on at a framework's import. Before that, its own imports would only slow and disturb."""

from __future__ import annotations

import sys

from jitscope.recorder.hooks import Hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

    from jitscope.recorder.adapters import Framework
    from jitscope.recorder.hooks import Host


def when_needed(host: Host, frameworks: Sequence[Framework], verifying: bool) -> None:
    """Switch the cache on for each framework once the program has imported it.

    One at a time, since another may be half imported just then.
    """

    def start(module: ModuleType) -> None:
        from jitscope.buildcache import runtime

        runtime.enable([each for each in frameworks if each.module == module.__name__], verifying)

    for framework in frameworks:
        if framework.cached:
            watch_dependency(host, framework)
            host.imports.when_imported(framework.module, start)


def caching_package(framework: Framework) -> ModuleType:
    name = f"jitscope.frameworks.{framework.module}.caching"
    __import__(name)
    return sys.modules[name]


def watch_dependency(host: Host, framework: Framework) -> None:
    """Call the framework's `caching.watch_dependency` at the import of a library that may be set up before it."""

    def place_hooks(_: object) -> None:
        caching_package(framework).watch_dependency(Hooks(host, framework.title))

    if framework.dependency:
        host.imports.when_imported(framework.dependency, place_hooks)
