"""Each framework's builds hit on a host that has nothing but the remote store."""

import shutil
from pathlib import Path

import servers
from support import only, steps_of

NUMBA = """
    import numba

    @numba.njit
    def gain(x):
        return 3 * x

    def make(shift):
        return numba.njit(lambda x: gain(x) + shift)

    print([make(shift)(2.0) for shift in (1, 2)])
"""

OPENCL = """
    import os
    import loopy as lp
    import numpy as np
    import pyopencl as cl
    import pyopencl.array
    from loopy.version import LOOPY_USE_LANGUAGE_VERSION_2018_2

    queue = cl.CommandQueue(cl.create_some_context(False))
    a = cl.array.to_device(queue, np.ones(4, "f4"))
    for shift in os.environ["ORDER"]:
        source = "__kernel void add(__global float *a) { a[get_global_id(0)] += %s; }" % shift
        cl.Program(queue.context, source).build().add(queue, a.shape, None, a.data)
    kernel = lp.make_kernel("{[i]: 0<=i<n}", "out[i] = 2 * a[i]", name="twice")
    print(kernel.executor(queue.context)(queue, a=a)[1][0].get().tolist())
"""

ORCHESTRATED = """
    import dace
    import numpy as np
    from gt4py.cartesian import gtscript
    from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval

    @gtscript.lazy_stencil("dace:cpu")
    def twice(a: Field[np.float64]):
        with computation(PARALLEL), interval(...):
            a = 2.0 * a

    @dace.program
    def step(a):
        twice(a, origin=(0, 0, 0), domain=(2, 2, 2))

    a = np.ones((2, 2, 2))
    step(a)
    print(a.sum())
"""


def run_on(hosts, host, source, **variables):
    shutil.rmtree(hosts.sandbox.folder / ".dacecache", ignore_errors=True)
    recording = hosts.sandbox.profile(source, "--cache", **hosts.variables(host), **variables)
    assert [each.message for each in recording.warnings if each.id.startswith("cache-")] == []
    for entry in hosts.sandbox.folder.glob(f"{host}/jitscope/**/*.entry"):
        assert servers.KEY.encode() not in entry.read_bytes()
    return recording


def test_numba(redis):
    built, loaded = run_on(redis, "one", NUMBA), run_on(redis, "two", NUMBA)
    assert built.stdout == loaded.stdout == "[7.0, 8.0]\n"
    assert ({build.cache for build in built.builds}, {build.cache for build in loaded.builds}) == ({"miss"}, {"hit"})


def test_opencl_and_loopy_with_their_machine_code_and_counts(redis):
    """Programs of one name go to slots in the order that they are built, which is another on the second host."""
    built, loaded = run_on(redis, "one", OPENCL, ORDER="12"), run_on(redis, "two", OPENCL, ORDER="21")
    folder = redis.sandbox.folder
    assert built.stdout == loaded.stdout == "[8.0, 8.0, 8.0, 8.0]\n"
    assert {build.cache for build in loaded.builds} == {"hit"}
    entries = [sorted(map(Path.read_bytes, folder.glob(f"{host}/**/*.entry"))) for host in ("one", "two")]
    assert entries[0] == entries[1]


def test_dace_with_a_gt4py_stencil(redis):
    built, loaded = run_on(redis, "one", ORCHESTRATED), run_on(redis, "two", ORCHESTRATED)
    assert built.stdout == loaded.stdout == "16.0\n"
    assert (only(built.builds, "step").cache, only(loaded.builds, "step").cache) == ("miss", "hit")
    assert "asking the remote store" in steps_of(only(loaded.builds, "step"))
