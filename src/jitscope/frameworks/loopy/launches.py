"""Tells the OpenCL hooks which kernels are Loopy's, and times those of the C target."""

from __future__ import annotations

import sys
import weakref
from _thread import _local
from hashlib import sha1
from operator import index
from typing import TYPE_CHECKING, Any

from loopy.schedule.tools import get_kernel_arg_info

from jitscope.frameworks.loopy.work import WorkCounter
from jitscope.recorder.callsite import callsite

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Finish
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.kernels import Kernel
    from jitscope.recorder.session import Session

_EXECUTORS = ("PyOpenCLExecutor.__call__", "CExecutor.__call__")
_KERNELS = "_lpy_cl_kernels"  # an invoker's first parameter


class _Thread(_local):
    is_inspecting = False  # this thread is using Loopy for our own ends, which is no build


class Launches:
    """Finds the executor behind each launch, whose scheduled kernel gives the FLOPs and bytes."""

    def __init__(self, session: Session, hooks: Hooks) -> None:
        self.thread = _Thread()
        self.builds_of: weakref.WeakKeyDictionary[Any, Build] = weakref.WeakKeyDictionary()  # by executor
        self._session = session
        self._scheduled: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()
        self._c_kernels: weakref.WeakKeyDictionary[Any, tuple[Kernel, list[int]]] = weakref.WeakKeyDictionary()
        session.kernel_origins.append(self._origin)
        schedule = "loopy.target.execution:ExecutorBase.get_typed_and_scheduled_translation_unit"
        hooks.wrap(schedule, "FLOPs and bytes", after=self._keep)
        hooks.wrap("loopy.target.c.c_execution:CompiledCKernel.__call__", "calls on the C target", self._call_c)

    def _keep(self, scheduled: Any, args: tuple[Any, ...], _: object) -> None:
        if len(args) == 2:
            executor, types = args
            self._scheduled.setdefault(executor, {})[types] = scheduled

    def _launching(self) -> tuple[Any, Any] | None:
        """The executor that is launching a kernel right now, and the linearised form that it runs."""
        frame = sys._getframe().f_back
        while frame and frame.f_code.co_qualname not in _EXECUTORS:
            frame = frame.f_back
        if frame is None:
            return None
        executor = frame.f_locals["self"]
        types = executor.arg_to_dtype(frame.f_locals["kwargs"])
        if types not in self._scheduled.get(executor, {}):  # it was built before the recording began
            self.thread.is_inspecting = True
            try:
                executor.get_typed_and_scheduled_translation_unit(types)
            finally:
                self.thread.is_inspecting = False
        return executor, self._scheduled[executor][types]

    def _origin(self, name: str) -> Any:
        try:
            if counts := _stored_counts():
                return counts.origin(name, self._session.warn)
            if launching := self._launching():
                executor, t_unit = launching
                return WorkCounter(t_unit, executor.entrypoint, name, self._session.warn)
        except KeyError:  # another kernel, launched by the executor's allocator or to copy an argument
            pass
        return None

    def _call_c(self, compiled: Any, *args: Any) -> Finish:
        if compiled not in self._c_kernels:
            self._c_kernels[compiled] = self._describe_c(compiled)
        kernel, positions = self._c_kernels[compiled]
        size = tuple(index(args[position]) for position in positions) if kernel.count_work else None
        return kernel.start_call(size)

    def _describe_c(self, compiled: Any) -> tuple[Kernel, list[int]]:
        """The kernel's row, and the positions of the arguments that give its problem size."""
        name, launching = compiled._fn.__name__, self._launching()
        build = self.builds_of.get(launching[0]) if launching else None
        file, line = (build.file, build.line) if build else callsite()
        kernel = self._session.kernel(
            f"loopy-c:{name}:{sha1(compiled.code.encode(), usedforsecurity=False).hexdigest()}",
            name=name,
            framework="loopy",
            file=file,
            line=line,
            unit=build and build.unit,
            clock="host",
        )
        counter = self._origin(name)
        if not (launching and counter):
            return kernel, []
        kernel.count_work = kernel.count_work or counter.count_work
        executor, t_unit = launching
        passed = list(get_kernel_arg_info(t_unit[executor.entrypoint]).passed_arg_names)
        return kernel, [passed.index(each) for each in counter.size_names]


def _stored_counts() -> Any:
    """What the build cache knows of the program whose invoker is running, if that went through the cache."""
    frame = sys._getframe().f_back
    while frame and _KERNELS not in frame.f_code.co_varnames:
        frame = frame.f_back
    return getattr(frame.f_locals[_KERNELS], "_jitscope_counts", None) if frame else None
