"""Makes a program that was loaded from binaries answer like one that was built from source.

PyOpenCL makes a new object for the same program at each `kernel.program`, and drivers reuse addresses. So a loaded
program is known by a mark in its build options, which the driver keeps for as long as the program lives.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyopencl as cl

from jitscope.buildcache.interception import intercept
from jitscope.buildcache.manifest import UntrackableError
from jitscope.frameworks.pyopencl.caching.drivers import source_as_written

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks

_MARK = " -DJITSCOPE_ENTRY_"
_MARKED = re.compile(_MARK + "([0-9a-f]{40})")

Method = Callable[..., Any]


class Origin(NamedTuple):
    """The build from source that a loaded program stands for."""

    source: bytes
    options: bytes
    logs: Sequence[str]  # for each device
    attributes: Mapping[str, str]  # of each kernel


class LoadedPrograms:
    """The programs that this process has loaded from the cache. All of them are `_Program` objects."""

    def __init__(self) -> None:
        self._origins: dict[str, Origin] = {}
        self._driver_info: Method = cl._cl._Program.get_info
        self._driver_build_info: Method = cl._cl._Program.get_build_info

    def install(self, hooks: Hooks) -> None:
        intercept(hooks, "pyopencl._cl:_Program._build", self._build)
        intercept(hooks, "pyopencl._cl:_Program.get_info", self._get_info)
        intercept(hooks, "pyopencl._cl:_Program.get_build_info", self._get_build_info)
        intercept(hooks, "pyopencl._cl:_Program.kind", self._kind)
        intercept(hooks, "pyopencl._cl:Kernel.get_info", self._get_kernel_info)
        attributes = property(lambda kernel: kernel.get_info(cl.kernel_info.ATTRIBUTES))
        hooks.set(cl._cl.Kernel, "attributes", attributes)  # PyOpenCL's own property passes by the hook

    def load(self, context: Any, binaries: list[bytes], name: str, origin: Origin) -> Any:
        """A built program. `name` is a digest of its origin. Raises PyOpenCL's errors."""
        self._origins[name] = origin
        program = cl._cl._Program(context, context.devices, binaries)
        program._build(options=origin.options + f"{_MARK}{name}".encode(), devices=None)
        if self.origin_of(program) is None:
            raise UntrackableError("this driver does not keep the options of a program that is made from binaries")
        return program

    def origin_of(self, program: Any) -> Origin | None:
        """None unless the program was loaded from the cache."""
        try:
            device = self._driver_info(program, cl.program_info.DEVICES)[0]
            mark = _MARKED.search(self._driver_build_info(program, device, cl.program_build_info.OPTIONS))
        except (cl.Error, IndexError, UnicodeError):  # such as before a build
            return None
        return self._origins.get(mark[1]) if mark else None

    def _build(self, original: Method, program: Any, options: bytes = b"", devices: Any = None) -> None:
        """PyOpenCL goes on to build a loaded program, and then warns of what is in its logs."""
        origin = self.origin_of(program)
        if origin is None or origin.options != options:
            original(program, options=options, devices=devices)

    def _get_info(self, original: Method, program: Any, param: int) -> Any:
        if param != cl.program_info.SOURCE:
            return original(program, param)
        origin = self.origin_of(program)
        return origin.source.decode() if origin else source_as_written(original(program, param))

    def _get_build_info(self, original: Method, program: Any, device: Any, param: int) -> Any:
        answer = original(program, device, param)
        origin = self.origin_of(program)
        if origin and param == cl.program_build_info.OPTIONS:
            return _MARKED.sub("", answer)
        if origin and param == cl.program_build_info.LOG:
            devices = self._driver_info(program, cl.program_info.DEVICES)
            return origin.logs[devices.index(device) if device in devices else 0]  # PoCL lists no sub-devices
        return answer

    def _get_kernel_info(self, original: Method, kernel: Any, param_name: int) -> Any:
        answer = original(kernel, param_name)
        if param_name == cl.kernel_info.ATTRIBUTES and (origin := self.origin_of(kernel.program._prg)):
            return origin.attributes.get(kernel.function_name, answer)
        return answer

    def _kind(self, original: Method, program: Any) -> Any:
        kind = original(program)
        if kind == cl.program_kind.BINARY and self.origin_of(program):
            return cl.program_kind.SOURCE
        return kind
