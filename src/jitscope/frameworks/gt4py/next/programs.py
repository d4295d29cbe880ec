"""Records the builds and calls of programs and field operators."""

from __future__ import annotations

import os
import sys
import weakref
from _thread import _local
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.gt4py.next import FRAMEWORK, causes, workers
from jitscope.frameworks.gt4py.next.toolchain import Job, ToolchainWatcher
from jitscope.frameworks.gt4py.stencils import identify
from jitscope.recorder.changes import calling_site

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Finish
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.kernels import Kernel
    from jitscope.recorder.session import Session

_OTF = "gt4py.next.otf"
_COMPILED = f"{_OTF}.compiled_program"
_POOL = f"{_COMPILED}:CompiledProgramsPool"
_LOADING = ("load", "loading the program")


class _Variants:
    """What is known of one pool: a program's variants for one backend. Both are by GT4Py's key for the variant."""

    def __init__(self) -> None:
        self.unloaded: dict[Any, Build] = {}
        self.kernels: dict[Any, Kernel] = {}


class _Call(_local):
    finish: Finish | None = None  # of the compiled program that this thread is in


class ProgramWatcher:
    """A program's first build begins at its decorator. A compile may then run in another thread or process."""

    def __init__(self, session: Session, hooks: Hooks) -> None:
        self._session = session
        self._builds = session.builds
        self._history = causes.History()
        self._call = _Call()
        self._parsed: weakref.WeakKeyDictionary[Any, Build] = weakref.WeakKeyDictionary()  # by the function
        self._pools: dict[int, _Variants] = {}  # pools and tasks have no hash, so these two go by `id`
        self._tasks: dict[int, Build] = {}
        self._listings: dict[str, list[str]] = {}
        ToolchainWatcher(session, hooks)
        workers.WorkerWatcher(session, hooks)

        wrap, wrap_here = hooks.wrap, hooks.wrap_here
        for cls in ("Program", "FieldOperator"):
            wrap(f"gt4py.next.ffront.decorator:{cls}.__post_init__", "the parse of programs", self._parse)
        wrap(f"{_POOL}._compile_variant", "builds of programs", self._build)
        wrap_here(f"{_COMPILED}:compile_variant_hook", "the time to load programs", self._see_key)
        lowering = self._builds.stepper("parse", "lowering to GTIR")
        wrap_here(f"{_OTF}.compilation_tasks:make_compilation_task", "compiles", lowering, self._see_task)
        wrap(f"{_OTF}.runners:CompilationTask.compile", "compiles in threads", self._run_task)
        wrap(f"{_POOL}._finish_compilation_job", "the time to load programs", self._load)
        wrap(f"{_POOL}.__call__", "calls of programs", lambda *_, **__: self._end_call)
        wrap_here(f"{_COMPILED}:compiled_program_call_context", "calls of programs", after=self._start_call)

    def _variants_of(self, pool: Any) -> _Variants:
        if id(pool) not in self._pools:
            self._pools[id(pool)] = _Variants()
            weakref.finalize(pool, self._pools.pop, id(pool), None).atexit = False
        return self._pools[id(pool)]

    # Builds

    def _new(self, definition: Any) -> Build:
        build = self._builds.new(FRAMEWORK, *identify(definition))
        build.cache = None
        build.uncompiled = True
        return build

    def _parse(self, program: Any) -> Finish | None:
        definition = getattr(program.definition_stage, "definition", None)
        if definition is None or workers.is_starting():
            return None
        if definition not in self._parsed:
            self._parsed[definition] = self._new(definition)
        return self._builds.enter(self._parsed[definition], "parse", "parsing and checking types")

    def _build(
        self,
        pool: Any,
        argument_descriptors: Any,
        offset_provider: Any,
        arg_specialization_info: Any = None,
        call_key: Any = None,
    ) -> Finish | None:
        if not hasattr(offset_provider, "items"):  # which GT4Py is about to reject
            return None
        build = self._parsed.pop(pool.definition, None) or self._new(pool.definition)
        build.uncompiled = False
        build.state = Job()
        static = causes.static_arguments(argument_descriptors)
        build.signature = ", ".join([pool.backend.name, *(f"{name}={value}" for name, value in static.items())])

        settings = causes.settings_of(pool, argument_descriptors, offset_provider, arg_specialization_info)
        if explanation := self._history.explain(build.unit, pool, settings, is_declared=call_key is None):
            cause, build.reason = explanation
            build.explain(cause.at(calling_site()))
        else:
            build.state.cached = [name for name in self._cached_before() if pool.definition.__name__ in name]
        return self._builds.enter(build, *_LOADING)

    def _cached_before(self) -> list[str]:
        """The folders in GT4Py's lasting cache, before this process added any."""
        root = str(sys.modules["gt4py.next.config"].BUILD_CACHE_DIR)
        if root not in self._listings:
            self._listings[root] = []
            with suppress(OSError):
                self._listings[root] = os.listdir(root)
        return self._listings[root]

    def _see_key(self, pool: Any, key: Any, **_: object) -> None:
        if build := self._builds.current:
            self._variants_of(pool).unloaded[key] = build

    def _see_task(self, task: Any, *_: object) -> None:
        if build := self._builds.current:
            self._tasks[id(task)] = build
            weakref.finalize(task, self._tasks.pop, id(task), None).atexit = False

    def _run_task(self, task: Any, *_: object, **__: object) -> Finish | None:
        build = self._tasks.get(id(task))
        return self._builds.enter(build) if build else None

    def _load(self, pool: Any, key: Any) -> Finish | None:
        """GT4Py waits for the compile and loads its result. The wait comes first here, to keep it out of the build."""
        job = pool._compilation_jobs.get(key)
        build = self._variants_of(pool).unloaded.pop(key, None)
        if job is None or build is None:
            return None
        with suppress(CancelledError):
            self._session.passes.aside(job.exception)
        return self._builds.enter(build, *_LOADING)

    # Calls

    def _start_call(self, _: object, args: tuple[Any, ...], __: object) -> None:
        """GT4Py has found the variant, and is about to run it."""
        pool, key = args[:2]
        kernels = self._variants_of(pool).kernels
        kernel = kernels.get(key) or kernels.setdefault(key, self._describe(pool, key))
        self._call.finish = kernel.start_call()

    def _end_call(self, result: object, error: BaseException | None) -> None:
        finish, self._call.finish = self._call.finish, None
        if finish:
            finish(result, error)

    def _describe(self, pool: Any, key: Any) -> Kernel:
        name, file, line = identify(pool.definition)
        unit = f"{FRAMEWORK}:{file}:{line}:{name}"
        static_values, _offset_providers, types = key
        clock = "dispatch" if "gpu" in pool.backend.name else "host"  # a GPU backend does not wait for its kernels
        return self._session.kernel(
            f"{unit}:{pool.backend.name}:{static_values}:{types}",
            name=name,
            framework=FRAMEWORK,
            file=file,
            line=line,
            unit=unit,
            clock=clock,
        )
