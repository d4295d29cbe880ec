"""The steps from a program's GTIR to its library, and what GT4Py's disk caches saved of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.gt4py.next import causes
from jitscope.model import vocabulary
from jitscope.recorder.builds import both

if TYPE_CHECKING:
    from pathlib import Path

    from jitscope.recorder.builds import Build, Finish
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.session import Session

_OTF = "gt4py.next.otf"
_SYSTEMS = f"{_OTF}.compilation.build_systems"
_GTFN = "gt4py.next.program_processors.codegens.gtfn.gtfn_module:GTFNTranslationStep"
_DACE = "gt4py.next.program_processors.runners.dace"
_ROUNDTRIP = "gt4py.next.program_processors.runners.roundtrip"

# A backend pickles and fingerprints the functions that it holds, so none of these may be one of those.
_STEPS = {
    f"{_GTFN}._preprocess_program": ("optimize", "GTIR passes"),
    f"{_OTF}.binding.nanobind:ExtensionGenerator.__call__": ("codegen", "generating bindings"),
    f"{_SYSTEMS}.compiledb:_cc_create_compiledb": ("setup", "CMake's trial project"),
    f"{_SYSTEMS}.compiledb:CompiledbFactory.__call__": ("compile", "preparing the native build"),
    f"{_DACE}.workflow.translation:DaCeTranslator.generate_sdfg": ("optimize", "GTIR passes"),
    f"{_DACE}.transformations.auto_optimize:gt_auto_optimize": ("optimize", "gt_auto_optimize"),
    f"{_ROUNDTRIP}:EmbeddedDSL.apply": ("codegen", "generating Python"),
}
_LOWERINGS = ("build_sdfg_from_gtir", "lower_program_to_sdfg")  # in GT4Py 1.1 and 1.2


class Job:
    """The `state` of a program's build: what the toolchain has had to do for it."""

    def __init__(self) -> None:
        self.cached: list[str] = []  # the folders, from before this run, that may explain a miss
        self.folder: str | None = None
        self.is_persistent = False
        self.has_translation_cache = False
        self.was_translated = False
        self.was_compiled = False


class ToolchainWatcher:
    """Splits the current build into steps, in whichever thread or process its toolchain runs."""

    def __init__(self, session: Session, hooks: Hooks) -> None:
        self._builds = session.builds
        wrap, stepper, tool = hooks.wrap, session.builds.stepper, session.passes.tool
        for point, (stage, step) in _STEPS.items():
            wrap(point, f"the step '{step}'", stepper(stage, step))
        for function in _LOWERINGS:
            point = f"{_DACE}.lowering.gtir_to_sdfg:{function}"
            wrap(point, "the step 'GTIR to SDFG'", stepper("codegen", "GTIR to SDFG"), optional=True)

        wrap(f"{_OTF}.workflow:CachedStep.__call__", "the translation cache", self._look_up_translation)
        wrap(f"{_GTFN}.__call__", "gtfn's translation", self._translating("generating C++"))
        wrap(f"{_DACE}.workflow.translation:DaCeTranslator.__call__", "translation", self._translating("saving SDFGs"))
        wrap(f"{_ROUNDTRIP}:Roundtrip.__call__", "the roundtrip backend", self._generate_python)

        wrap(f"{_OTF}.compilation.compiler:CPPCompiler.__call__", "gtfn's cache", self._look_up_library)
        wrap(f"{_DACE}.workflow.compilation:DaCeCompiler.__call__", "the DaCe backend's cache", self._look_up_library)
        hooks.wrap_here(f"{_OTF}.compilation.cache:get_cache_folder", "causes of misses", after=self._see_folder)
        wrap("dace.codegen.compiler:configure_and_compile", "the DaCe backend's misses", self._see_compile)
        for project in ("compiledb:CompiledbProject", "cmake:CMakeProject"):
            wrap(f"{_SYSTEMS}.{project}.build", "gtfn's misses", self._build_project)
            wrap(f"{_SYSTEMS}.{project}._run_build", "the C++ compiler", tool("c++", "compile", "C++ compiler"))

    @property
    def _job(self) -> Job | None:
        build = self._builds.current
        return build.state if build and isinstance(build.state, Job) else None

    def _look_up_translation(self, step: Any, *_: object) -> Finish | None:
        job = self._job
        if job is None or type(step.cache).__name__ != "FileCache":  # the front end's caches are in memory
            return None
        job.has_translation_cache = True
        return self._builds.step("load", "the translation cache")

    def _translating(self, step: str) -> Callable[..., Finish | None]:
        def before(*_: object, **__: object) -> Finish | None:
            if job := self._job:
                job.was_translated = True
            return self._builds.step("codegen", step)

        return before

    def _generate_python(self, *_: object) -> Finish | None:
        build = self._builds.current
        if build and self._job:
            build.cache, build.can_cache = "off", False
        return self._builds.step("optimize", "GTIR passes")

    def _look_up_library(self, *_: object) -> Finish | None:
        build, job = self._builds.current, self._job
        if build is None or job is None:
            return None

        def end(_: object, error: BaseException | None) -> None:
            if job.was_compiled or not error:
                _judge(build, job)

        return both(self._builds.step("load", "checking the build cache"), end)

    def _see_folder(self, folder: Path, args: tuple[Any, ...], _: object) -> None:
        job = self._job
        if job and job.folder is None:  # the later ones are for CMake's trial project
            job.folder = folder.name
            job.is_persistent = args[1].name == "PERSISTENT"

    def _see_compile(self, *_: object, **__: object) -> None:
        if job := self._job:
            job.was_compiled = True

    def _build_project(self, *_: object) -> Finish | None:
        self._see_compile()
        return self._builds.step("compile", "preparing the native build")


def _judge(build: Build, job: Job) -> None:
    """A build is a hit only if every look-up hit. A cache that ends with the process counts as none."""
    missed_translation = job.has_translation_cache and job.was_translated
    if not job.was_compiled and not missed_translation:
        build.cache = "hit"
    elif not job.is_persistent:
        build.cache = "off"
    else:
        build.cache = "miss"
        if not job.was_compiled:
            build.explain(causes.NOT_TRANSLATED)
        elif job.folder and (cause := causes.why_missed(job.folder, job.cached)):
            build.cache_reason = vocabulary.STALE_CACHE
            build.explain(cause)
