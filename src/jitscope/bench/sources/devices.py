"""Chooses the OpenCL queue or the CUDA device that a kernel runs on."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache
from typing import Any

from jitscope.bench.case import Skip


def pyopencl() -> Any:
    try:
        import pyopencl.array
    except ImportError:
        raise Skip("PyOpenCL is not installed") from None
    return pyopencl


def opencl_queue(args: Iterable[Any]) -> Any:
    """A queue with profiling on: beside the arguments if they are on a device, else on the one that we choose."""
    cl = pyopencl()
    for value in args:
        queue = value if isinstance(value, cl.CommandQueue) else getattr(value, "queue", None)
        if isinstance(queue, cl.CommandQueue):
            profiling = queue.properties & cl.command_queue_properties.PROFILING_ENABLE
            return queue if profiling else _profiling_queue(queue.context, queue.device)
        context = value.context if isinstance(value, cl.array.Array | cl.MemoryObjectHolder) else value
        if isinstance(context, cl.Context):
            return _profiling_queue(context, context.devices[0])
    return _default_queue(os.environ.get("PYOPENCL_CTX"))


def opencl_name(queue: Any) -> str:
    """A driver for the host's processor counts as a device too, as it does in a profile."""
    return str(queue.device.name).strip()


def _profiling_queue(context: Any, device: Any) -> Any:
    cl = pyopencl()
    return cl.CommandQueue(context, device, properties=cl.command_queue_properties.PROFILING_ENABLE)


@cache
def _default_queue(choice: str | None) -> Any:
    cl = pyopencl()
    try:
        found = cl.choose_devices(interactive=False) if choice else _opencl_devices()
    except (cl.Error, RuntimeError) as error:
        raise Skip(f"no OpenCL device{f' for PYOPENCL_CTX={choice}' if choice else ''}: {error}") from None
    if not found:
        raise Skip("no OpenCL device")
    return _profiling_queue(cl.Context(found[:1]), found[0])


def _opencl_devices() -> list[Any]:
    """GPUs first."""
    cl = pyopencl()
    found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


def cupy() -> Any:
    """CuPy, if it has a device."""
    try:
        import cupy
    except ImportError:
        raise Skip("running CUDA needs an NVIDIA GPU and CuPy, which is not installed") from None
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise Skip(f"no CUDA device: {error}") from None
    return cupy


def cuda_name() -> str:
    cuda = cupy().cuda
    return str(cuda.runtime.getDeviceProperties(cuda.Device().id)["name"].decode())
