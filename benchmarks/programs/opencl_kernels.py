"""36 kernels, each in a program of its own, written in OpenCL C or in Loopy. Prints its times and a checksum as JSON.

Usage: python opencl_kernels.py pyopencl|loopy
"""

import hashlib
import json
import os
import statistics
import sys
import time

import numpy as np
import pyopencl as cl
import pyopencl.array

SIZE = 1 << 16
GROUP = 64
STEPS = 30

# What element i becomes. Each is built with twelve constants.
FORMULAS = (
    "0.5*a[i] + {c}*(a[i] - 0.25)",
    "{c}*a[(i + 1) % n] + (1 - {c})*a[(i + 7) % n]",
    "sqrt(a[i]*a[i] + {c}) * exp(-{c}*a[i]*a[i])",
)
BODIES = [formula.format(c=(number + 1) / 32) for number in range(12) for formula in FORMULAS]


def with_pyopencl(queue, name, body):
    source = f"""__kernel void {name}(__global const double *a, __global double *out, int n) {{
        int i = get_global_id(0);
        out[i] = {body};
    }}"""
    kernel = cl.Kernel(cl.Program(queue.context, source).build(), name)
    return lambda a, out: kernel(queue, a.shape, (GROUP,), a.data, out.data, np.int32(SIZE))


def with_loopy(queue, name, body):
    arguments = [lp.GlobalArg("a, out", np.float64, shape="n"), lp.ValueArg("n", np.int32)]
    kernel = lp.make_kernel("{[i]: 0 <= i < n}", f"out[i] = {body}", arguments, name=name, lang_version=(2018, 2))
    kernel = lp.split_iname(kernel, "i", GROUP, outer_tag="g.0", inner_tag="l.0")
    executor = kernel.executor(queue.context)
    return lambda a, out: executor(queue, a=a, out=out)[0]


def step(kernels, a, b):
    """Run every kernel once, and return their seconds on the device."""
    events = []
    for kernel in kernels:
        events.append(kernel(a, b))
        a, b = b, a
    cl.wait_for_events(events)
    return sum(event.profile.end - event.profile.start for event in events) / 1e9


if sys.argv[1] == "loopy":
    import loopy as lp

make = {"pyopencl": with_pyopencl, "loopy": with_loopy}[sys.argv[1]]
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
a = cl.array.to_device(queue, np.linspace(0, 1, SIZE))
b = cl.array.empty_like(a)

start, start_cpu = time.perf_counter(), sum(os.times()[:4])
kernels = [make(queue, f"kernel_{number}", body) for number, body in enumerate(BODIES)]
step(kernels, a, b)
times = {"builds": time.perf_counter() - start, "builds, CPU": sum(os.times()[:4]) - start_cpu}
times["kernels"] = statistics.median(step(kernels, a, b) for _ in range(STEPS))
print(json.dumps({"seconds": times, "checksum": hashlib.sha256(a.get()).hexdigest()}))
