"""PoCL's start-up, the caches around a plain program, and programs that are nearly the same."""

import pytest

from support import named, only, steps_of, with_id

PROGRAM = """
    import numpy as np
    import pyopencl as cl
    import pyopencl.array as cla
    from pyopencl.scan import InclusiveScanKernel

    context = cl.create_some_context(False)
    for name in ("first", "second", "third"):
        program = cl.Program(context, "__kernel void %s(__global int *x) { x[0] += 1; }" % name).build()
    cl.Kernel(program, "third")
    InclusiveScanKernel(context, np.int32, "a+b", "0")
    x = cla.to_device(cl.CommandQueue(context), np.ones(1, np.float32))
    cla.sum(x), cla.min(x), cla.max(x)
"""


@pytest.fixture(scope="module")
def cold(shared):
    return shared.profile(PROGRAM)


def test_pocls_start_is_set_up_of_the_first_build_that_compiles(cold):
    assert [build.name for build in cold.builds if build.stages["setup"]] == ["first"]
    assert set(steps_of(only(cold.builds, "first"))) == {"loading PoCL's built-in functions", "OpenCL driver"}


def test_programs_that_differ_only_in_names_are_a_finding(cold):
    (finding,) = [each for each in with_id(cold.findings, "similar-kernels") if "`first`" in each.message]
    assert finding.message.startswith("3 kernels (`first`, `second` and `third`) differ only in names.")
    assert finding.cost_s == pytest.approx(sum(only(cold.builds, name).total_s for name in ("second", "third")))


def test_the_reductions_of_one_line_are_different_kernels(cold):
    assert [build.cause for build in named(cold.builds, "reduce_kernel_stage1")] == [None] * 3
    assert with_id(cold.findings, "recompiled") + with_id(cold.findings, "rebuilt-every-call") == []


def test_a_miss_in_pytools_caches_is_a_miss_and_a_hit_has_no_set_up(cold, shared):
    for file in shared.folder.glob("cache/pytools/*"):
        file.unlink()
    builds = shared.profile().builds
    assert [build.name for build in builds if build.stages["setup"]] == []
    outcomes = {build.name: (build.cache, build.cause) for build in builds}
    assert outcomes["second"] == ("hit", None)
    assert outcomes["third"] == ("miss", "the cache `pyopencl-invoker-cache` missed")
    assert outcomes["scan_final_update"] == ("miss", "the cache `pyopencl-generated-scan-kernel-cache` missed")
