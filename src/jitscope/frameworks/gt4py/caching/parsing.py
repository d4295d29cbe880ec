"""Looks a stencil up before it is parsed. An entry holds its gtir, from before and after GT4Py's passes."""

from __future__ import annotations

import os
import time
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from gt4py.cartesian.definitions import StencilID
from gt4py.cartesian.frontend import gtscript_frontend
from gt4py.cartesian.gtc.passes.gtir_pipeline import GtirPipeline
from gt4py.cartesian.utils import meta

from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.manifest import UntrackableError, digest_of
from jitscope.buildcache.states import Miss
from jitscope.frameworks.gt4py.caching import entries, inputs, notices, stencils
from jitscope.recorder.faults import is_interruption

if TYPE_CHECKING:
    from jitscope.buildcache.entries import Artifact
    from jitscope.buildcache.request import Key
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks

_BUILDER = "gt4py.cartesian.stencil_builder:StencilBuilder"


class Parsed(NamedTuple):
    """A parsed stencil. Equal stencils share one."""

    key: Key
    pipeline: Any  # a `GtirPipeline` that has been run
    warnings: list[notices.Notice]


class _Stored(NamedTuple):
    """What an entry holds."""

    before_passes: Any
    after_passes: Any
    digest: str
    warnings: list[notices.Notice]


class _Request(entries.PickledRequest):
    """The request for a stencil's gtir. Its result is a `Parsed`."""

    def __init__(self, builder: Any, known: dict[str, Parsed]) -> None:
        self.key = entries.key_for(builder, "gtir", inputs.manifest(builder))
        self._identity = self.key.slot + digest_of(self.key.manifest)
        self._builder = builder
        self._known = known

    def parse(self) -> Parsed:
        """Run the front end and the passes. Raises what they raise."""
        if self._identity in self._known:  # but the store could not take it
            return self._known[self._identity]
        builder = self._builder
        dtypes = dict(builder.dtypes)  # to which the front end adds
        with notices.kept() as warnings:
            gtir = builder.frontend.generate(
                builder.definition, builder.externals, dtypes, builder.options, builder.backend.name
            )
            pipeline = self._new_pipeline(gtir)
            pipeline.full()
        return Parsed(self.key, pipeline, warnings)

    def pack(self, result: Parsed) -> Artifact:
        if inputs.manifest(self._builder) != self.key.manifest:
            raise UntrackableError("its source or one of its values changed while it was being parsed")
        self._known[self._identity] = result
        pipeline = result.pipeline
        digest = stencils.pipeline_digest(pipeline, self._builder.options)
        return super().pack(_Stored(pipeline.gtir, pipeline.full(), digest, result.warnings))

    def load(self, artifact: Artifact) -> Parsed:
        if self._identity not in self._known:
            stored: _Stored = super().load(artifact)
            pipeline = self._new_pipeline(stored.before_passes)
            pipeline._set_cached(pipeline.steps(), stored.after_passes)
            stencils.digests[pipeline] = stored.digest
            self._known[self._identity] = Parsed(self.key, pipeline, stored.warnings)
        return self._known[self._identity]

    def essence(self, result: _Stored) -> Any:
        return result.before_passes, result.after_passes

    def _new_pipeline(self, gtir: Any) -> Any:
        """GT4Py remembers results by a pipeline's id. The stencil's own is equal for some stencils that differ."""
        return GtirPipeline(gtir, StencilID(self._builder.options.qualified_name, os.urandom(16).hex()))


class Parses:
    """Supplies each `StencilBuilder` with its gtir."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._known: dict[str, Parsed] = {}  # by a digest of the key
        self._latest_externals: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()

    def install(self, hooks: Hooks) -> None:
        def look_up_first(cls: type, name: str) -> None:
            original = getattr(cls, name).fget
            hooks.set(cls, name, property(lambda builder: self._pipeline(builder, original)))

        def work_out_once(cls: type, name: str) -> None:
            """GT4Py hashes the stencil again at each use of its id, and then returns the first result."""
            original = getattr(cls, name).fget
            hooks.set(cls, name, property(lambda builder: builder._build_data.get("id") or original(builder)))

        notices.install(hooks)
        hooks.at(f"{_BUILDER}.gtir_pipeline", "the cache", look_up_first)
        hooks.at(f"{_BUILDER}.stencil_id", "the cache", work_out_once)

    def find(self, pipeline: Any) -> Parsed | None:
        """The parsed stencil that a pipeline belongs to, unless that was refused."""
        return next((each for each in list(self._known.values()) if each.pipeline is pipeline), None)

    def _pipeline(self, builder: Any, usual: Any) -> Any:
        if "gtir_pipeline" in builder._build_data:
            return usual(builder)
        definition = builder.definition  # which raises for some faulty stencils
        parsed = self._load_or_parse(builder)
        if parsed is None:
            self._prepare_functions()
            return usual(builder)
        for function in inputs.functions_of(definition):
            self._latest_externals[function] = builder.externals
        builder._build_data["gtir_pipeline"] = parsed.pipeline
        return usual(builder)

    def _load_or_parse(self, builder: Any) -> Parsed | None:
        """The parsed stencil, or None if it is refused."""
        start = time.perf_counter()
        attempt: Attempt[_Request] = Attempt(self._runtime, quiet=not entries.is_reported(builder))
        with attempt:
            hit = attempt.look_up(lambda: _Request(builder, self._known))
            if isinstance(attempt.state, Miss):
                parsed = attempt.state.request.parse()
                attempt.store(parsed)
                return parsed
        if hit is None:
            return None
        loaded: Parsed = hit.result
        notices.repeat(loaded.warnings)
        if builder.options.build_info is not None:
            builder.options.build_info["parse_time"] = time.perf_counter() - start
        return loaded

    def _prepare_functions(self) -> None:
        """Leave in the GTScript functions what the skipped parses would have left there.

        GT4Py overlooks a function if two have one name, and then inlines it as an earlier stencil has prepared it.
        """
        while self._latest_externals:
            function, externals = self._latest_externals.popitem()
            try:
                names = inputs.names_in(function, externals)
                tree = meta.get_ast(function, feature_version=gtscript_frontend.PYTHON_AST_VERSION).body[0]
                gtscript_frontend.ValueInliner.apply(tree, context=names)
                function._gtscript_.update(ast=tree, local_context=names)
            except Exception as error:
                if is_interruption(error):
                    raise
                self._runtime.failed(error)
