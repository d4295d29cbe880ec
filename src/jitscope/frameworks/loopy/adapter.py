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
from jitscope.recorder import adapters
from jitscope.recorder.builds import both
from jitscope.recorder.pending import PendingBuilds

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish

_EXECUTOR = "loopy.target.execution:ExecutorBase"
_C = "loopy.target.c.c_execution"
_STEPS = {
    "loopy.kernel.creation:make_kernel": ("parse", "make_kernel"),
    "loopy.type_inference:infer_unknown_types": ("optimize", "type inference"),
    "loopy.preprocess:preprocess_program": ("optimize", "preprocessing"),
    "loopy.schedule:linearize": ("optimize", "scheduling"),
    "loopy.check:pre_schedule_checks": ("optimize", "checks"),
    "loopy.check:pre_codegen_checks": ("optimize", "checks"),
    "loopy.codegen:generate_code_v2": ("codegen", "device code"),
    f"{_EXECUTOR}.__init__": ("parse", "creating the executor"),
    "pytato.target.loopy.codegen:generate_loopy": ("parse", "pytato to Loopy"),
}


class Adapter(adapters.Adapter):
    @staticmethod
    def version(module: ModuleType) -> str:
        return str(getattr(sys.modules.get("loopy.version"), "VERSION_TEXT", "unknown"))

    def install(self) -> None:
        self._launches = Launches(self.session, self.hooks)
        self._pending = PendingBuilds(self.builds, "loopy", name_of)
        self._caches = CacheWatcher(self.hooks, self.builds)
        self._latest: dict[str, causes.Variant] = {}  # by unit

        hooks = self.hooks
        for point, (stage, step) in _STEPS.items():
            hooks.wrap(point, f"the step '{step}'", self._stage(stage, step, point.partition(":")[2]))
        hooks.at("loopy:transform", "the time for transformations", self._hook_transformations)
        for executor in ("loopy.target.pyopencl_execution:PyOpenCLExecutor", f"{_C}:CExecutor"):
            hooks.at(f"{executor}.translation_unit_info", "Loopy's builds", self._hook_memoized)
        hooks.wrap(f"{_EXECUTOR}.get_invoker", "the invoker's time", self.builds.stepper("codegen", "invoker"))
        hooks.wrap("pyopencl:Program.__getattr__", "kernel set-up", self.builds.stepper("load", "creating kernels"))
        hooks.wrap(f"{_C}:CCompiler.build", "the C compiler's time", self._compile_c)

    def settle(self) -> None:
        self._caches.explain_misses()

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
        is_within_build = frame is not None and frame.build.framework == "loopy"
        if is_within_build or self._launches.thread.is_inspecting:
            if frame and step == "transformations" and frame.stage == "optimize":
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
        build = self._launches.builds_of[executor] = self._pending.build_for(executor.t_unit)
        build.uncompiled = False
        types = dict(arg_to_dtype or {})
        arguments = ", ".join(f"{name}: {each.numpy_dtype}" for name, each in types.items())
        build.signature = f"({arguments})"
        variant = causes.Variant(executor, types)
        if build.unit in self._latest:
            build.cause, build.reason = causes.explain(self._latest[build.unit], variant)
        self._latest[build.unit] = variant
        return self.builds.enter(build)

    def _compile_c(self, *_: object, **__: object) -> Finish | None:
        build = self.builds.current
        if build and build.cache == "hit":
            build.cache = "miss"
            build.explain(causes.C_TARGET_MISS)
        return self.builds.step("compile", "C compiler")
