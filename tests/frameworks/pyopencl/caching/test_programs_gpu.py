"""Binaries of NVIDIA's OpenCL driver from the cache, run on a GPU."""

import pytest

pytestmark = pytest.mark.gpu

PROGRAM = """
    import numpy as np
    import pyopencl as cl
    import pyopencl.array

    (platform,) = [each for each in cl.get_platforms() if "NVIDIA" in each.name]
    queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
    SOURCE = '''#include "gain.h"
        __kernel __attribute__((reqd_work_group_size(64, 1, 1)))
        void scale(__global float *a) { a[get_global_id(0)] = sin(a[get_global_id(0)]) * GAIN; }'''
    program = cl.Program(queue.context, SOURCE).build("-I headers")
    (kernel,) = program.all_kernels()
    a = cl.array.to_device(queue, np.linspace(1, 2, 256, dtype=np.float32))
    kernel(queue, a.shape, (64,), a.data)
    print(round(float(a.get()[0] / np.sin(1))), a.get().data.hex())
    print(program.source == kernel.program.source == SOURCE, kernel.attributes)
    print(program.get_build_info(queue.device, cl.program_build_info.OPTIONS))
"""


def test_a_hit_gives_the_results_of_a_plain_build_and_an_edited_header_misses(sandbox):
    env = {"CUDA_CACHE_PATH": str(sandbox.folder / "cache/nvidia")}
    sandbox.write("#define GAIN 2", "headers/gain.h")
    plain = sandbox.python(PROGRAM, **env).stdout
    assert plain.startswith("2 ")
    for expected in ("miss", "hit"):
        recording = sandbox.profile(None, "--cache", **env)
        assert [build.cache for build in recording.builds if build._ours] == [expected]
        assert recording.stdout == plain
    sandbox.write("#define GAIN 3", "headers/gain.h")
    edited = sandbox.profile(None, "--cache", **env)
    assert [build.cause for build in edited.builds if build._ours] == ["`#include gain.h` changed"]
    assert edited.stdout.startswith("3 ")
