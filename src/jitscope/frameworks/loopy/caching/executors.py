"""Takes the place of the compile in a `PyOpenCLExecutor`."""

from __future__ import annotations

import functools
import pickle
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from jitscope.buildcache import reporting
from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.manifest import UntrackableError, digest_of
from jitscope.buildcache.pickles import pickled
from jitscope.buildcache.request import Request
from jitscope.buildcache.states import Miss
from jitscope.frameworks.loopy import memoized
from jitscope.frameworks.loopy.caching import bypass, inputs, programs
from jitscope.frameworks.loopy.caching.counts import Counts
from jitscope.frameworks.loopy.caching.programs import Program

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks

_MODULE = "loopy.target.pyopencl_execution"


class _Generated(NamedTuple):
    """The outcome of Loopy's back end."""

    source: str
    build_options: Any
    invoker: Any
    scheduled: Any


class _Request(Request):
    """The request for one kernel's `Program`, for arguments of some types."""

    program: Program | None = None  # once a fresh one has been packed

    def __init__(self, executor: Any, types: Any) -> None:
        inputs.check_loopy()
        if type(executor) is not sys.modules[_MODULE].PyOpenCLExecutor:
            raise UntrackableError("its executor is not Loopy's own")
        self._entrypoint = executor.entrypoint
        self.key = inputs.kernel_key(executor.t_unit, executor.entrypoint, types)

    def pack(self, result: _Generated) -> Artifact:
        self.program = Program(
            identity=digest_of(self.key.manifest),
            entrypoint=self._entrypoint,
            source=result.source,
            build_options=result.build_options,
            invoker=result.invoker,
            scheduled=programs.compressed(result.scheduled),
        )
        return Artifact(pickled(self.program), {})

    def load(self, artifact: Artifact) -> Program:
        program: Program = pickle.loads(artifact.payload)
        return program

    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        return self.load(stored).essence() == self.load(fresh).essence()


def install(runtime: Runtime, hooks: Hooks) -> None:
    def place(cls: type, name: str) -> None:
        method = getattr(cls, name)
        original = method.__wrapped__

        @functools.wraps(original)
        def compile_kernel(executor: Any, arg_to_dtype: Any = None) -> Any:
            made = _load_or_generate(runtime, executor, arg_to_dtype)
            if made is None:
                return original(executor, arg_to_dtype)
            return ready_to_run(runtime, made, executor.context)

        memoized.replace(method, compile_kernel)

    hooks.at(f"{_MODULE}:PyOpenCLExecutor.translation_unit_info", "the cache", place)


def ready_to_run(runtime: Runtime, program: Program | _Generated, context: Any) -> Any:
    """Have the driver build a program. Returns what an executor remembers of that: the kernels, and their invoker."""
    import pyopencl as cl
    from loopy.target.pyopencl_execution import _KernelInfo, _Kernels

    built = cl.Program(context, program.source).build(options=program.build_options)
    kernels = _Kernels()
    for name in built.kernel_names.split(";"):
        setattr(kernels, name, getattr(built, name))
    if isinstance(program, Program):
        kernels._jitscope_counts = Counts(runtime, program)
    return _KernelInfo(cl_kernels=kernels, invoker=program.invoker)


def program_in(ready: Any) -> Program | None:
    """The program that `ready_to_run` was given. There is none if the kernel was refused."""
    counts: Counts | None = getattr(ready.cl_kernels, "_jitscope_counts", None)
    return counts.program if counts else None


def _load_or_generate(runtime: Runtime, executor: Any, types: Any) -> Program | _Generated | None:
    """None if the kernel is refused beforehand, and so left to Loopy."""
    attempt: Attempt[_Request] = Attempt(runtime, quiet=reporting.has_missed())
    with attempt:
        hit = attempt.look_up(lambda: _Request(executor, types))
        if hit:
            loaded: Program = hit.result
            return loaded
        state = attempt.state
        if not isinstance(state, Miss):
            return None
        with bypass.own_caches():
            generated = _generate(executor, types)
        attempt.store(generated)
        return state.request.program or generated


def _generate(executor: Any, types: Any) -> _Generated:
    """The executor's own steps, up to the driver."""
    from loopy.codegen import generate_code_v2

    scheduled = executor.get_typed_and_scheduled_translation_unit(types)
    code = generate_code_v2(scheduled)
    invoker = executor.get_invoker(scheduled, executor.entrypoint, code)
    return _Generated(code.device_code(), scheduled[executor.entrypoint].options.build_options, invoker, scheduled)
