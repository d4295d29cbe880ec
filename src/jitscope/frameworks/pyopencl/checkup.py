"""The test of PyOpenCL that `jitscope doctor` runs. It recognises a driver that is absent or cannot compile."""

from __future__ import annotations

import shutil
from typing import Any

import pyopencl as cl

from jitscope.frameworks.pyopencl import pocl
from jitscope.model.errors import JitscopeError

# Given a folder, PyOpenCL's loader would still add the PoCL from PyPI. Given a file, it loads that driver alone.
_INSTALL_POCL = """\
To use the PoCL of conda-forge instead (mamba and micromamba work too):
  conda create -p ~/pocl -c conda-forge pocl-cpu
  export OCL_ICD_VENDORS=~/pocl/etc/OpenCL/vendors/pocl.icd"""

_NO_DRIVER = f"""\
There is no OpenCL driver.
Install your GPU's, or PoCL for the processor with `pip install 'pyopencl[pocl]'`.
{_INSTALL_POCL}"""

_NO_LINKER = """\
PoCL cannot link kernels, since there is no `ld` on PATH.
Install binutils and a C compiler, such as with `apt-get install gcc`."""


def devices() -> list[str]:
    try:
        platforms = cl.get_platforms()
    except cl.LogicError as error:
        raise JitscopeError(_NO_DRIVER) from error
    found = []
    for platform in platforms:
        for device in platform.get_devices():
            found.append(f"{device.name} ({platform.name}, driver {device.driver_version})")
    return found


def run_kernel() -> None:
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    program = _build(queue)
    lacks_linker = _is_pocl_on_host(queue.device) and shutil.which("ld") is None
    if lacks_linker:  # PoCL links at the first launch, and some versions abort the process if they cannot
        raise JitscopeError(_NO_LINKER)
    buffer = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 4)
    program.checkup(queue, (1,), None, buffer).wait()


def _is_pocl_on_host(device: Any) -> bool:
    return bool(device.platform.name == pocl.PLATFORM and device.type & cl.device_type.CPU)


def _build(queue: Any) -> Any:
    source = "__kernel void checkup(__global int *x) { x[0] = 1; }"
    try:
        return cl.Program(queue.context, source).build()
    except cl.Error as error:
        raise JitscopeError(explain_build_failure(queue.device.driver_version, str(error))) from error


def explain_build_failure(driver_version: str, log: str) -> str:
    """The cause and the fix, from the log of a build that any working driver would complete."""
    lines = [f"The OpenCL driver (version {driver_version}) cannot compile: {_first_error(log)}"]
    if "unknown target CPU" in log:
        lines.append("Its LLVM is older than this processor. The PoCL on PyPI has this fault on AMD Zen 5.")
    lines.append(_INSTALL_POCL)
    return "\n".join(lines)


def _first_error(log: str) -> str:
    for line in log.splitlines():
        if "error" in line:
            return line.strip()
    return log.partition("\n")[0]
