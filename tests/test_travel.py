"""What each framework has built in one place hits in another, once the first is gone."""

import platform
import shutil
import sysconfig
import venv
from pathlib import Path

import pytest

from support import Sandbox, only

BASELINE = "armv8-a" if platform.machine() == "aarch64" else "x86-64"
COMMON_TARGET = {"NUMBA_CPU_NAME": "generic", "DACE_compiler_cpu_args": f"-march={BASELINE}"}
QUICKLY = {"DACE_compiler_precompiled_header": "0", "DACE_compiler_build_type": "Debug"}
HEADERS = ("gridtools_cpp", "pybind11")

# A place can have a processor of its own, as far as the C++ frameworks' cache can tell.
START = """
    import os
    import numpy as np
    from jitscope.buildcache import targets

    if os.path.exists("cpuinfo"):
        targets._CPUINFO = "cpuinfo"
"""

DACE = """
    import dace

    @dace.program
    def with_dace(a: dace.float64[2]):
        a *= 2

    a = np.ones(2)
    with_dace(a)
    print(a.sum())
"""

GT4PY = """
    from gt4py.cartesian import gtscript
    from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval

    @gtscript.stencil("gt:cpu_ifirst")
    def with_gt4py(a: Field[np.float64]):
        with computation(PARALLEL), interval(...):
            a = 2 * a

    a = np.ones((2, 1, 1))
    with_gt4py(a)
    print(a.sum())
"""

OTHERS = """
    import loopy as lp, numba, pyopencl as cl, pyopencl.array

    @numba.njit(parallel=True)
    def with_numba(a):
        return (2 * a).sum()

    queue = cl.CommandQueue(cl.create_some_context(False))
    kernel = lp.make_kernel("{[i]: 0<=i<n}", "b[i] = 2*a[i]", name="with_loopy", lang_version=(2018, 2))
    print(with_numba(np.ones(2)), kernel.executor(queue.context)(queue, a=np.ones(2))[1][0].sum())
    print((2 * cl.array.to_device(queue, np.ones(2))).get().sum())
"""


class Place(Sandbox):
    """A working folder, a home and a virtual environment. That has copies of the packages with headers."""

    def __init__(self, folder, cores):
        super().__init__(folder)
        self.cores = str(cores)
        venv.create(folder / "venv", symlinks=True)
        self.packages = next(folder.glob("venv/lib/*/site-packages"))
        for each in Path(sysconfig.get_path("platlib")).iterdir():
            if each.name in HEADERS:
                shutil.copytree(each, self.packages / each.name)
            else:
                (self.packages / each.name).symlink_to(each)

    def env(self, **extra):
        own = {"HOME": str(self.folder), "USER": self.folder.name, "LOGNAME": self.folder.name}
        cores = dict.fromkeys(("NUMBA_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"), self.cores)
        return super().env(**own | cores | QUICKLY | extra)

    def cli(self, *words, **env):
        return self.call([self.folder / "venv/bin/python", "-m", "jitscope", *words], **env)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """The variables of a process that uses what was built elsewhere, on another processor."""
    first = Place(tmp_path_factory.mktemp("first"), cores=3)
    first.write("model name : Another Processor", "cpuinfo")
    built = first.profile(START + DACE + GT4PY + OTHERS, "--cache", **COMMON_TARGET)
    assert {build.framework for build in built.builds} == {"dace", "gt4py", "numba", "loopy", "pyopencl"}
    file = tmp_path_factory.mktemp("shipped") / "app.cache"
    assert first.cli("cache", "export", file).returncode == 0
    shutil.rmtree(first.folder)
    return COMMON_TARGET | {"JITSCOPE_CACHE_LAYERS": str(file)}


def test_every_framework_hits_elsewhere(shipped, tmp_path):
    recording = Place(tmp_path, cores=1).profile(START + DACE + GT4PY + OTHERS, "--cache", "--require-hits", **shipped)
    assert recording.stdout.split() == ["4.0"] * 5
    assert [build.cache for build in recording.builds] == ["hit"] * 5


def test_a_stencil_goes_by_the_headers_of_its_own_environment(shipped, tmp_path):
    place = Place(tmp_path, cores=1)
    (place.packages / "pybind11/include/pybind11/pybind11.h").write_text("#include <this_header_was_edited>")
    place.write(START + GT4PY)
    done = place.cli("run", "--cache", "app.py", **shipped)
    assert (done.returncode, "this_header_was_edited" in done.stderr) == (1, True)


def test_native_code_misses_on_another_processor_and_says_so(sandbox):
    for name in ("Old", "New"):
        sandbox.write(f"model name : {name} Processor", "cpuinfo")
        build = only(sandbox.profile(START + DACE, "--cache", **QUICKLY).builds, "with_dace")
    assert (build.cache, build.cause) == ("miss", "`the processor` changed from Old Processor to New Processor")
