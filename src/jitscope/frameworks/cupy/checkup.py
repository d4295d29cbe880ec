"""The test of CuPy that `jitscope doctor` runs."""

import cupy

COMPILES_ONLY = True  # launches are recorded by --cuda, not by the adapter


def devices() -> list[str]:
    runtime = cupy.cuda.runtime
    return [runtime.getDeviceProperties(index)["name"].decode() for index in range(runtime.getDeviceCount())]


def run_kernel() -> None:
    kernel = cupy.RawKernel('extern "C" __global__ void nothing() {}', "nothing")
    kernel((1,), (1,), ())
