"""Records Loopy's builds by stage."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.loopy import causes, memoized
from jitscope.frameworks.loopy.cache import CacheWatcher
from jitscope.frameworks.loopy.launches import Launches
from jitscope.frameworks.loopy.passes import as_pass, name_of, passes_in
from jitscope.frameworks.loopy.pending import PendingKernels
from jitscope.recorder import adapters
from jitscope.recorder.builds import both
from jitscope.recorder.lookalikes import Lookalikes

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish

_EXECUTOR = "loopy.target.execution:ExecutorBase"
_C = "loopy.target.c.c_execution"
_FROM_PYTATO = "pytato to Loopy"
_LAZY = "arraycontext"  # whose builds hold all that Loopy does for them
_STEPS = {
    "loopy.kernel.creation:make_kernel": ("parse", "make_kernel"),
    "loopy.type_inference:infer_unknown_types": ("optimize", "type inference"),
    "loopy.preprocess:preprocess_program": ("optimize", "preprocessing"),
    "loopy.schedule:linearize": ("optimize", "scheduling"),
    "loopy.check:pre_schedule_checks": ("optimize", "checks"),
    "loopy.check:pre_codegen_checks": ("optimize", "checks"),
    "loopy.codegen:generate_code_v2": ("codegen", "device code"),
    f"{_EXECUTOR}.__init__": ("parse", "creating the executor"),
    "pytato.target.loopy.codegen:generate_loopy": ("parse", _FROM_PYTATO),
}


class Adapter(adapters.Adapter):
    @staticmethod
    def version(module: ModuleType) -> str:
        return str(getattr(sys.modules.get("loopy.version"), "VERSION_TEXT", "unknown"))

    def install(self) -> None:
        self._launches = Launches(self.session, self.hooks)
        self._pending = PendingKernels(self.builds)
        self._caches = CacheWatcher(self.hooks, self.builds, self._pending, lambda: self._launches.thread.is_inspecting)
        self._lookalikes = Lookalikes(self.builds)  # of the C target
        self._latest: dict[str, causes.Variant] = {}  # by unit

        hooks = self.hooks
        for point, (stage, step) in _STEPS.items():
            hooks.wrap(point, f"the step '{step}'", self._stage(stage, step, point.partition(":")[2]))
        hooks.at("loopy:transform", "the time for transformations", self._hook_transformations)
        for executor in ("loopy.target.pyopencl_execution:PyOpenCLExecutor", f"{_C}:CExecutor"):
            hooks.at(f"{executor}.translation_unit_info", "Loopy's builds", self._hook_memoized)
        hooks.wrap(f"{_EXECUTOR}.get_invoker", "the invoker's time", self.builds.stepper("codegen", "invoker"))
        hooks.wrap(
            "loopy.codegen:TranslationUnitCodeGenerationResult.device_code",
            "the time for writing out device code",
            self.builds.stepper("codegen", "device code"),
        )
        hooks.wrap("pyopencl:Program.__getattr__", "kernel set-up", self.builds.stepper("load", "creating kernels"))
        hooks.wrap(f"{_C}:CCompiler.build", "the C compiler's time", self._compile_c)

    def settle(self) -> None:
        self._caches.explain_misses()
        self._lookalikes.remark()

    def forked(self) -> None:
        self._lookalikes.forget()

    # Before the compile

    def _stage(self, stage: str, step: str, function: str) -> Callable[..., Finish | None]:
        def before(*args: Any, **kwargs: Any) -> Finish | None:
            candidates = (*args[:2], *kwargs.values())
            kernel = next((each for each in candidates if name_of(each)), None)
            finish = self._open(kernel, stage, step)
            if finish and stage == "optimize" and self.session.passes.wanted:
                return both(finish, as_pass(self.session.passes, function, kernel))
            return finish

        return before

    def _open(self, kernel: Any, stage: str, step: str) -> Finish | None:
        """Start a step of the Loopy build under way, or else of the kernel's own."""
        frame = self.builds.frame
        is_within_build = frame is not None and frame.build.framework in ("loopy", _LAZY)
        if is_within_build or self._launches.thread.is_inspecting:
            if frame and frame.step == _FROM_PYTATO:
                stage, step = frame.stage, frame.step
            elif frame and step == "transformations" and frame.stage == "optimize":
                step = frame.step  # preprocessing and scheduling call transformations too
            return self.builds.step(stage, step)
        build = self._pending.new("kernel") if kernel is None else self._pending.build_for(kernel)
        finish = self.builds.enter(build, stage, step)

        def end(result: Any, error: BaseException | None) -> None:
            made = getattr(result, "program", result)  # pytato wraps its kernel
            if name := name_of(made):
                build.name, build.unit = name, f"loopy:{build.file}:{build.line}:{name}"
                self._pending.follow(made, build)
            finish(result, error)

        return end

    def _hook_transformations(self, package: Any, _: str) -> None:
        hooks = [
            self.hooks.hook(function, self._stage("optimize", "transformations", function.__name__))
            for function in passes_in(package)
        ]
        self.hooks.rebind("loopy", hooks)

    # The compile

    def _hook_memoized(self, executor: type, name: str) -> None:
        method = getattr(executor, name)
        self.hooks.on_removal(memoized.watch(method, lambda inside: self.hooks.hook(inside, self._compile)))

    def _compile(self, executor: Any, arg_to_dtype: Any = None) -> Finish:
        current = self.builds.current
        if current and current.framework == _LAZY:
            return self.builds.enter(current)
        build = self._launches.builds_of[executor] = self._pending.compiling(executor.t_unit)
        types = dict(arg_to_dtype or {})
        arguments = ", ".join(f"{name}: {each.numpy_dtype}" for name, each in types.items())
        build.signature = f"({arguments})"
        variant = causes.Variant(executor, types)
        if build.unit in self._latest:
            build.explain_rebuild(causes.explain(self._latest[build.unit], variant))
        self._latest[build.unit] = variant
        return self.builds.enter(build)

    def _compile_c(
        self, _compiler: object, _name: object = None, code: object = None, *_: object, **__: object
    ) -> Finish | None:
        if build := self.builds.current:
            build.note_miss(causes.C_TARGET_MISS)
            if isinstance(code, str):
                self._lookalikes.add(build, code)
        return self.builds.step("compile", "C compiler")
