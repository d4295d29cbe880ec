"""Records the builds and calls of cartesian stencils, on their own or inside a DaCe program."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.gt4py import causes, masks, passes
from jitscope.model import vocabulary
from jitscope.recorder import adapters
from jitscope.recorder.values import without_locals

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Finish
    from jitscope.recorder.kernels import Kernel

_CARTESIAN = "gt4py.cartesian"
_BACKEND = f"{_CARTESIAN}.backend"
_DACE = f"{_BACKEND}.dace_backend"

_STEPS = {
    f"{_CARTESIAN}.frontend.gtscript_frontend:GTScriptParser.run": ("parse", "GTScript frontend"),
    f"{_CARTESIAN}.frontend.defir_to_gtir:DefIRToGTIR.visit_StencilDefinition": ("parse", "GTScript frontend"),
    f"{_CARTESIAN}.gtc.passes.gtir_pipeline:GtirPipeline.apply": ("optimize", "gtir passes"),
    f"{_CARTESIAN}.gtc.passes.oir_pipeline:DefaultPipeline.run": ("optimize", "oir passes"),
    f"{_BACKEND}.module_generator:make_args_data_from_gtir": ("parse", "analysing fields"),
    f"{_DACE}:SDFGManager.sdfg_via_schedule_tree": ("codegen", "oir to SDFG"),
    f"{_BACKEND}.base:BaseBackend._load": ("load", "importing the stencil"),
}


def _identify(definition: Any) -> tuple[str, str, int]:
    code = definition.__code__
    return without_locals(definition.__qualname__), code.co_filename, code.co_firstlineno


class Adapter(adapters.Adapter):
    """Records stencils. A build's `state` is a weak reference to its `StencilBuilder`, or to the compiled stencil."""

    def install(self) -> None:
        self._history = causes.History()
        self._uncompiled: weakref.WeakKeyDictionary[Any, Build] = weakref.WeakKeyDictionary()
        self._kernels: weakref.WeakKeyDictionary[type, Kernel] = weakref.WeakKeyDictionary()
        wrap, stepper, tool = self.hooks.wrap, self.builds.stepper, self.session.passes.tool
        passes.install(self.session, self.hooks)
        for point, (stage, step) in _STEPS.items():
            wrap(point, f"the step '{step}'", stepper(stage, step))
        formatting = tool("gt4py", "codegen", "source formatting")
        wrap("gt4py.eve.codegen:format_source", "source formatting", formatting, optional=True)  # GT4Py 1.1
        for function in ("format_python_source", "format_cpp_source"):
            wrap(f"gt4py.eve.formatting:{function}", "source formatting", formatting)
        wrap(f"{_DACE}:freeze_origin_domain_sdfg", "SDFG freezing", tool("gt4py", "optimize", "SDFG freezing"))
        wrap(f"{_BACKEND}.pyext_builder:build_pybind_ext", "the C++ compiler", tool("c++", "compile", "C++ compiler"))
        generate = {"generate": stepper("codegen", "generating source")}
        self.hooks.wrap_overrides(f"{_BACKEND}.base:Backend", "code generation", generate)

        wrap(f"{_CARTESIAN}.stencil_builder:StencilBuilder.build", "stencil builds", self._build)
        wrap(f"{_BACKEND}.base:BaseBackend.load", "cache hits", stepper("load", "checking the cache"), self._loaded)
        wrap(f"{_CARTESIAN}.gtc.gtir_to_oir:GTIRToOIR.visit_Stencil", "the finding on masks", self._lower)
        wrap(f"{_BACKEND}.dace_lazy_stencil:DaCeLazyStencil.__sdfg__", "orchestrated stencils", self._inline_lazy)
        wrap(f"{_CARTESIAN}.lazy_stencil:LazyStencil.check_syntax", "the parse of lazy stencils", self._inline_lazy)
        wrap(f"{_BACKEND}.dace_stencil_object:DaCeStencilObject.freeze", "orchestrated stencils", self._inline)
        self.hooks.wrap_overrides(f"{_CARTESIAN}.stencil_object:StencilObject", "stencil calls", {"run": self._run})

    def _new(self, owner: Any, definition: Any) -> Build:
        build = self.builds.new("gt4py", *_identify(definition))
        build.state = weakref.ref(owner)
        return build

    def _build(self, builder: Any) -> Finish:
        build = self._uncompiled.pop(builder, None)
        settings = causes.settings_of(builder)
        if build is None or build.parent:
            build = self._new(builder, builder._definition)
        build.uncompiled, build.cache = False, "off"
        build.signature = builder.backend.name
        finish = self.builds.enter(build)
        if builder.options.rebuild:
            build.explain(causes.FORCED)

        def end(stencil: Any, error: BaseException | None) -> None:
            try:
                if not error:
                    identifier = f"{builder.backend.name}:{stencil._gt_id_}"
                    self._explain(build, builder, causes.Variant(settings, identifier))
            finally:
                finish(stencil, error)

        return end

    def _loaded(self, stencil: object, *_: object) -> None:
        build = self.builds.current
        if build and build.framework == "gt4py":
            build.cache = "miss" if stencil is None else "hit"

    def _explain(self, build: Build, builder: Any, variant: causes.Variant) -> None:
        if explanation := self._history.explain(build.unit, variant):
            build.explain_rebuild(explanation)
        elif build.cache == "miss" and causes.has_other_versions(builder):
            build.cache_reason = vocabulary.STALE_CACHE
            build.explain(causes.STALE)

    def _lower(self, _: object, stencil: Any, **__: object) -> Finish | None:
        build = self.builds.current
        builder = build.state() if build and build.framework == "gt4py" else None
        if build and builder and hasattr(builder, "externals"):
            chains = masks.chains(stencil, builder._definition, builder.externals)
            build.chains = self.session.passes.aside(list, chains)
        return self.builds.step("optimize", "gtir to oir")

    # A stencil inside a DaCe program is not compiled, but turned into an SDFG at each place where it is called.

    def _inline_lazy(self, stencil: Any, /, *_: object, **__: object) -> Finish:
        return self._enter_inlined(stencil.builder, stencil.builder._definition)

    def _inline(self, stencil: Any, /, *_: object, **__: object) -> Finish:
        return self._enter_inlined(type(stencil), stencil.definition_func)

    def _enter_inlined(self, owner: Any, definition: Any) -> Finish:
        build, caller = self._uncompiled.get(owner), self.builds.current
        if build and build.parent is None and caller:  # a lazy stencil is parsed when it is defined
            build.parent = caller.id
        caller_id = caller.id if caller else None
        if build is None or build.parent != caller_id:
            build = self._uncompiled[owner] = self._new(owner, definition)
            build.uncompiled, build.cache = True, None
        return self.builds.enter(build, "codegen", "preparing a stencil for inlining")

    def _run(self, stencil: Any, /, *_: object, **__: object) -> Finish:
        cls = type(stencil)
        kernel = self._kernels.get(cls) or self._kernels.setdefault(cls, self._describe(stencil))
        return kernel.start_call()

    def _describe(self, stencil: Any) -> Kernel:
        name, file, line = _identify(stencil.definition_func)
        unit = f"gt4py:{file}:{line}:{name}"
        key = f"{unit}:{stencil.backend}:{stencil._gt_id_}"
        return self.session.kernel(key, name=name, framework="gt4py", file=file, line=line, unit=unit, clock="host")
