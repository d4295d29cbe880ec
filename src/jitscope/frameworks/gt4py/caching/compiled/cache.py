"""Puts our store in the place of GT4Py's own cache, for the backends that compile C++."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jitscope.buildcache import reporting
from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.states import Failed, Hit, Miss
from jitscope.frameworks.gt4py.caching.compiled import inputs, loading, recipes
from jitscope.frameworks.gt4py.caching.compiled.background import Background
from jitscope.frameworks.gt4py.caching.compiled.compiles import Compile, Origin
from jitscope.frameworks.gt4py.caching.compiled.request import StencilRequest
from jitscope.recorder.faults import is_interruption

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks

_BACKEND = "gt4py.cartesian.backend"
_LOAD = f"{_BACKEND}.gtc_common:BaseGTBackend.load"
_GENERATE = (f"{_BACKEND}.gtcpp_backend:GTBaseBackend.generate", f"{_BACKEND}.dace_backend:BaseDaceBackend.generate")
_THEIRS = "GT4Py's own cache"


class _Prepared(NamedTuple):
    """A stencil that can be imported."""

    folder: Path
    library: bytes | Callable[[], bytes]


class Cache:
    """`StencilBuilder.build` calls its backend's `load`, and then `generate` if that gave nothing.

    Our `load` gives a stencil on a miss too. With `rebuild=True` it is not called, so `generate` does the same.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._background = Background(runtime)

    def install(self, hooks: Hooks) -> None:
        def replace_load(cls: Any, name: str) -> None:
            @functools.wraps(cls.load)
            def load(backend: Any) -> Any:
                inherited: Any = super(cls, backend)
                return self._build(backend, inherited.load)

            hooks.set(cls, name, load)

        def replace_generate(cls: Any, name: str) -> None:
            original = cls.generate

            @functools.wraps(original)
            def generate(backend: Any) -> Any:
                stencil = self._build(backend, lambda: None) if backend.builder.options.rebuild else None
                return stencil or original(backend)

            hooks.set(cls, name, generate)

        recipes.install(hooks)
        hooks.at(_LOAD, "the cache", replace_load)
        for point in _GENERATE:
            hooks.at(point, "the cache", replace_generate)

    def _build(self, backend: Any, load_from_gt4py: Callable[[], Any]) -> Any:
        """The stencil's class, or None to have GT4Py build it."""
        builder = backend.builder
        start = time.perf_counter()
        with Attempt[StencilRequest](self._runtime) as attempt:
            attempt.look_up(lambda: self._request_for(builder))
            if builder.options.build_info is not None:
                builder.options.build_info["load_time"] = time.perf_counter() - start
            prepared = self._prepare(builder, attempt)
        if prepared is None:
            stencil = load_from_gt4py()
            if not builder.options.rebuild and not isinstance(attempt.state, Failed):
                attempt.report_fallback(_THEIRS, "hit" if stencil else "miss")
            return stencil

        backend.check_options(builder.options)
        with reporting.step("importing the stencil"):
            return loading.load(builder, *prepared)

    def _request_for(self, builder: Any) -> StencilRequest:
        return StencilRequest(inputs.key_of(builder, self._runtime), os.getcwd(), builder.options.rebuild)

    def _prepare(self, builder: Any, attempt: Attempt[StencilRequest]) -> _Prepared | None:
        """Write the files of a hit, or start the compile of a miss. If either fails, GT4Py gets its turn."""
        state = attempt.state
        try:
            if isinstance(state, Hit):
                with reporting.step("reading the cache"):
                    return _Prepared(loading.place(builder, state.result.generated), state.result.library)
            if isinstance(state, Miss):
                return self._prepare_miss(builder, attempt, state.request)
        except Exception as error:  # if it is about the stencil, GT4Py will raise it again
            if is_interruption(error):
                raise
            reason = f"preparing its build raised {type(error).__name__} ({str(error)[:200]})"
            attempt.refuse(reason)
            reporting.Outcome().refused(reason)
        return None

    def _prepare_miss(
        self, builder: Any, attempt: Attempt[StencilRequest], request: StencilRequest
    ) -> _Prepared | None:
        if job := self._background.under_way(request.key):
            reporting.Outcome().hit()  # as it would be a moment later
            folder = loading.place(builder, job.recipe.generated)
        elif builder.options.raise_if_not_cached and not request.is_forced:
            attempt.refuse("`raise_if_not_cached` forbids a build")
            return None
        else:
            with reporting.step("generating source", "codegen"):
                recipe = recipes.make(builder.backend)
                folder = loading.place(builder, recipe.generated)
            origin = Origin(_describe(builder), folder, builder.options.build_info)
            job = Compile(self._runtime, attempt, request, recipe, origin)
            self._background.start(request.key, job)
        return _Prepared(folder, functools.partial(self._background.library_of, job))


def _describe(builder: Any) -> str:
    code = builder._definition.__code__
    return f"`{builder.options.name}` ({builder.backend.name}, defined at {code.co_filename}:{code.co_firstlineno})"
