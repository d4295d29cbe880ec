"""The rare paths of timing a launch: a kernel's first, a new shape, and the compile that PoCL hides in one."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from time import monotonic_ns, time_ns
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from jitscope.frameworks.pyopencl import pocl
from jitscope.model import vocabulary
from jitscope.recorder.callsite import callsite
from jitscope.recorder.timer import timer

if TYPE_CHECKING:
    from jitscope.frameworks.pyopencl.programs import Programs
    from jitscope.recorder.builds import Build
    from jitscope.recorder.kernels import Size, Work
    from jitscope.recorder.session import Session

_PARAMETERS = (
    "queue",
    "kernel",
    "global_work_size",
    "local_work_size",
    "global_work_offset",
    "wait_for",
    "g_times_l",
)
_QUEUED, _SUBMIT, _START = 0x1280, 0x1281, 0x1282
_MAX_SHAPES = 1024


class Origin(Protocol):
    """What a code generator knows about a kernel. `Session.kernel_origins` are asked for one, by kernel name."""

    framework: str
    identity: str  # equal source can stand for unequal work, since a fixed size is only in the launch's grid
    size_names: tuple[str, ...]  # variables of the frame that launches it
    count_work: Callable[[Size], Work]


class Source(NamedTuple):
    """Where a kernel object came from."""

    name: str
    build: Build | None
    variants: dict[pocl.Variant, None]


class FirstLaunch(NamedTuple):
    source: Source
    variant: pocl.Variant
    previous: pocl.Variant | None
    site: tuple[str | None, int | None]
    host_ns: int


def _named(args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> dict[str, Any]:
    return dict(zip(_PARAMETERS, args, strict=False)) | (kwargs or {})


def _address_of(function: str) -> int:
    """In the OpenCL library that PyOpenCL itself is linked with; 0 if it cannot be found."""
    try:
        return ctypes.cast(ctypes.CDLL(sys.modules["pyopencl._cl"].__file__)[function], ctypes.c_void_p).value or 0
    except (OSError, AttributeError, KeyError):
        return 0


class Launches:
    """The owner of the `DeviceTimer`, which describes these methods."""

    def __init__(self, session: Session, programs: Programs) -> None:
        self._session = session
        self._programs = programs
        self.timer = timer.DeviceTimer(self, _address_of("clGetEventProfilingInfo"))

    def tag(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> tuple[Any, ...]:
        call = _named(args, kwargs)
        cl_kernel, device = call["kernel"], call["queue"].device.name.strip()
        name, program = cl_kernel.function_name, self._programs.origin(cl_kernel)
        tag = program.tags.get((name, device)) or self._new_tag(name, device, program.digest, program.build)
        program.tags[name, device] = tag
        if not program.has_mixed_devices:  # or else each launch has to come here, for the device of its queue
            cl_kernel._jitscope = tag
        return tag

    def _new_tag(self, name: str, device: str, digest: str, build: Build | None) -> tuple[Any, ...]:
        origin: Origin | None = next(filter(None, (ask(name) for ask in self._session.kernel_origins)), None)
        file, line = (build.file, build.line) if build else callsite()
        kernel = self._session.kernel(
            f"opencl:{device}:{digest}:{name}:{origin and origin.identity}",
            name=name,
            framework=origin.framework if origin else "pyopencl",
            file=file,
            line=line,
            unit=build.unit if build else None,
            clock="device",
            device=device,
        )
        if origin and not kernel.count_work:
            kernel.count_work = origin.count_work
        shapes: dict[object, bool | None] = {}
        return self.timer, kernel.tally, shapes, origin and origin.size_names, Source(name, build, {})

    def classify(self, tag: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> object:
        shapes, source, call = tag[2], tag[4], _named(args, kwargs)
        grid = tuple(map(int, call["global_work_size"]))
        local = call.get("local_work_size") and tuple(map(int, call["local_work_size"]))
        if local and call.get("g_times_l"):
            grid = tuple(groups * width for groups, width in zip(grid, local, strict=False)) + local[len(grid) :]
        runs = all(grid)  # an empty range only enqueues a marker
        if not kwargs and len(shapes) < _MAX_SHAPES and all(each is None or type(each) is tuple for each in args[2:5]):
            shapes[args[2:5]] = None if runs else False
        if not runs:
            return False
        variant = pocl.variant_of(grid or (1,), local or None, call.get("global_work_offset"))
        if variant in source.variants or len(source.variants) >= _MAX_SHAPES:
            return None
        previous = next(reversed(source.variants), None)
        source.variants[variant] = None
        if call["queue"].device.platform.name != pocl.PLATFORM:
            return None
        return FirstLaunch(source, variant, previous, callsite(), monotonic_ns())

    def noted(self, launch: FirstLaunch, event: Any, previous_end: int) -> None:
        """PoCL compiles between a command's submission and its start, where no duration shows it."""
        queued, submitted, started = map(event.get_profiling_info, (_QUEUED, _SUBMIT, _START))
        gap = started - (max(submitted, previous_end) if previous_end <= started else submitted)
        end, epoch = launch.host_ns + started - queued, time_ns() - monotonic_ns()
        name, builds, build = launch.source.name, self._session.builds, launch.source.build
        if gap < pocl.COMPILE_THRESHOLD_NS or not pocl.has_compiled(name, end - gap + epoch, end + epoch):
            return
        if build is None or launch.previous:
            program, build = build, builds.new("pyopencl", name, *launch.site)
            build.parent, build.cache = None, "miss" if pocl.cache_is_on() else "off"
            if program:
                build.framework, build.unit = program.framework, program.unit
            if launch.previous:
                build.cause, build.reason = pocl.explain(launch.previous, launch.variant), vocabulary.LAUNCH_SHAPE
        elif build.cache == "hit":
            build.cache = "miss"
            build.explain("PoCL had the program, but no machine code for this launch")
        builds.charge(build, {("compile", "PoCL, at first launch"): gap}, end - gap, end, thread=0)

    def wake(self) -> None:
        self._session.flusher.request()

    def collect(self) -> None:
        """Unless another thread is writing the log, which on a shared file system can take long."""
        lock = self._session.lock
        if lock.acquire(False):
            try:
                self.timer.drain(False)
            finally:
                lock.release()
