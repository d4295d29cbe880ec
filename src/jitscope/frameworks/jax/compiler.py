"""The part of a build that is XLA's, and JAX's persistent cache of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jax._src import compilation_cache, config

from jitscope.frameworks.jax import causes, passes
from jitscope.model import vocabulary
from jitscope.recorder.builds import both

if TYPE_CHECKING:
    from jitscope.frameworks.jax.calls import Calls
    from jitscope.recorder.builds import Build, Finish
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.session import Session

_COMPILER = "jax._src.compiler"


def install(session: Session, hooks: Hooks, calls: Calls) -> None:
    builds = session.builds

    def current() -> Build | None:
        build = builds.current
        return build if build and build.framework == "jax" else None

    def request(*_: object, **__: object) -> Finish | None:
        if (build := current()) is None:
            return None
        build.uncompiled = build.discarded = False
        build.cache = "off"

        def count_work(executable: Any, error: BaseException | None) -> None:
            if not error:
                session.passes.aside(calls.note_cost, build.state, executable)

        return both(builds.step("load", "JAX's persistent cache"), count_work)

    def run_xla(backend: Any, *_: object, **__: object) -> Finish | None:
        if current() is None:
            return None
        traced = passes.start(session, backend.platform) if session.passes.wanted else None
        return both(traced, builds.step("compile", "XLA"))

    def was_read(found: tuple[Any, Any], *_: object) -> None:
        if (build := current()) and compilation_cache.is_persistent_cache_enabled():
            build.cache = "miss" if found[0] is None else "hit"

    def write(_: str, seconds: float, __: str, ___: object, ____: object, host_callbacks: Any = ()) -> None:
        if (build := current()) and build.cache == "miss":
            if host_callbacks:
                build.cache = "refused"
                build.explain(causes.HOST_CALLBACK)
            elif seconds < config.persistent_cache_min_compile_time_secs.value:
                build.cache_reason = vocabulary.TOO_QUICK

    hooks.wrap_here(f"{_COMPILER}:compile_or_get_cached", "builds", request)
    hooks.wrap_here(f"{_COMPILER}:backend_compile_and_load", "the time in XLA", run_xla)
    hooks.wrap_here(f"{_COMPILER}:_cache_read", "cache hits", after=was_read)
    hooks.wrap_here(f"{_COMPILER}:_cache_write", "compiles that the cache does not store", write)
