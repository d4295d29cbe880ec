"""For `jitscope doctor`."""

import cupy

COMPILES_ONLY = True


def devices() -> list[str]:
    runtime = cupy.cuda.runtime
    return [runtime.getDeviceProperties(index)["name"].decode() for index in range(runtime.getDeviceCount())]


def run_kernel() -> None:
    cupy.RawKernel('extern "C" __global__ void nothing() {}', "nothing")((1,), (1,), ())
