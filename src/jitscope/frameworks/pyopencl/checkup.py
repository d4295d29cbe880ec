"""For `jitscope doctor`."""

import pyopencl as cl


def devices() -> list[str]:
    return [
        f"{device.name} ({platform.name}, driver {device.driver_version})"
        for platform in cl.get_platforms()
        for device in platform.get_devices()
    ]


def run_kernel() -> None:
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    program = cl.Program(queue.context, "__kernel void checkup(__global int *x) { x[0] = 1; }").build()
    program.checkup(queue, (1,), None, cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 4)).wait()
