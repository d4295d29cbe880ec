"""Prints the microseconds per launch of an empty kernel on the GPU, from CuPy or from PyOpenCL."""

import statistics
import sys
import time


def by_cupy():
    import cupy

    kernel = cupy.RawKernel('extern "C" __global__ void nothing() {}', "nothing")
    return lambda: kernel((1,), (1,), ()), cupy.cuda.Device().synchronize


def by_opencl(profiling=False):
    import pyopencl as cl

    devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    context = cl.Context([next(each for each in devices if each.type & cl.device_type.GPU)])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE if profiling else 0)
    kernel = cl.Program(queue.context, "kernel void nothing() {}").build().nothing
    return lambda: kernel(queue, (1,), None), queue.finish


launch, finish = {"cupy": by_cupy, "opencl": by_opencl, "opencl-profiling": lambda: by_opencl(True)}[sys.argv[1]]()
batches = []
for _ in range(20):
    start = time.perf_counter()
    for _ in range(2000):
        launch()
    finish()
    batches.append((time.perf_counter() - start) / 2000 * 1e6)
print(statistics.median(batches))
