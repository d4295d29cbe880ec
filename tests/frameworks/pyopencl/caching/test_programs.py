"""OpenCL programs through the cache, on PoCL: hits, misses, and what a program can tell of them."""

import shutil
import sys

import pytest

from jitscope.buildcache.request import Key
from jitscope.buildcache.store import Store
from support import Sandbox, only

START = """
    import os, warnings
    import numpy as np
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)

    def launch(kernel, local=8, queue=queue, *more):
        a = np.linspace(1, 2, 64, dtype=np.float32)
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=a)
        kernel(queue, a.shape, (local,), buffer, *more)
        cl.enqueue_copy(queue, a, buffer)
        return a
"""

SCALE = """
    SOURCE = '''#include "gain.h"
        __kernel void scale(__global float *a) { a[get_global_id(0)] *= GAIN * EXTRA; }'''
    program = cl.Program(context, SOURCE).build(["-I", os.environ.get("HEADERS", "headers"), "-DEXTRA=1"])
    print(launch(program.scale, int(os.environ.get("LOCAL", 8)))[0])
"""


def outcomes(recording):
    """Those of `Program.build`, without PoCL's compiles at launches."""
    return [build for build in recording.builds if build._ours]


def outcome(recording):
    (build,) = outcomes(recording)
    return build.cache, build.cause, recording.stdout.strip()


def machine_code(sandbox):
    """The kinds of launch that PoCL has compiled for, and when."""
    return {path.parent.name: path.stat().st_mtime_ns for path in sandbox.folder.glob("cache/pocl/**/*.so")}


def store_of(sandbox):
    return Store(sandbox.folder / "cache/jitscope")


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("first"))
    sandbox.write("#define GAIN 2", "headers/gain.h")
    assert outcome(sandbox.profile(START + SCALE, "--cache")) == ("miss", None, "2.0")
    return sandbox


@pytest.fixture
def warm(first_run, sandbox):
    """A copy, in another folder, of a program that has run once."""
    shutil.copytree(first_run.folder, sandbox.folder, dirs_exist_ok=True)
    return sandbox


def test_a_first_run_compiles_no_more_than_a_plain_one(first_run):
    assert list(machine_code(first_run)) == ["8-1-1-goffs0-smallgrid"]


def test_a_hit_needs_neither_the_same_folders_nor_the_same_cores_and_compiles_nothing(warm):
    before = machine_code(warm)
    (warm.folder / "headers").rename(warm.folder / "moved")
    cores = {"POCL_MAX_PTHREAD_COUNT": "3", "POCL_CPU_MAX_CU_COUNT": "3"}
    assert outcome(warm.profile(None, "--cache", HEADERS="moved", **cores)) == ("hit", None, "2.0")
    assert machine_code(warm) == before


def test_an_entry_brings_its_machine_code_and_gains_that_of_new_local_sizes(warm):
    def libraries():
        return {path.parent.name: path.read_bytes() for path in warm.folder.glob("cache/pocl/**/*.so")}

    shutil.rmtree(warm.folder / "cache/pocl")
    _, cause, printed = outcome(warm.profile(None, "--cache", LOCAL="4"))
    assert "no machine code for this launch" in cause
    assert printed == "2.0"
    specialised = libraries()
    assert sorted(specialised) == ["4-1-1-goffs0-smallgrid", "8-1-1-goffs0-smallgrid"]
    shutil.rmtree(warm.folder / "cache/pocl")
    assert outcome(warm.profile(None, "--cache")) == ("hit", None, "2.0")
    assert libraries() == specialised


def test_machine_code_that_was_cut_short_is_not_kept(warm):
    (library,) = warm.folder.glob("cache/pocl/**/*.so")
    broken = library.parent.with_name("2-1-1-goffs0-smallgrid") / library.name
    broken.parent.mkdir()
    broken.write_bytes(library.read_bytes()[:1000])
    warm.profile(None, "--cache")
    shutil.rmtree(warm.folder / "cache/pocl")
    warm.profile(None, "--cache")
    assert list(machine_code(warm)) == ["8-1-1-goffs0-smallgrid"]


def test_an_edit_misses_with_its_cause_and_undoing_it_hits(warm):
    warm.write("#define GAIN 3", "gain.h")  # which hides the other
    assert outcome(warm.profile(None, "--cache")) == ("miss", "`#include gain.h` changed", "3.0")
    explained = warm.cli("cache", "explain", "scale").stdout
    assert "scale  [pyopencl" in explained
    assert "`#include gain.h` changed" in explained
    assert "build options = -DEXTRA=1" in explained
    (warm.folder / "gain.h").unlink()
    assert outcome(warm.profile(None, "--cache")) == ("hit", None, "2.0")


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("PYOPENCL_BUILD_OPTIONS", "`build options` changed from -DEXTRA=1 to -DEXTRA=1 -DEXTRA=5"),
        ("POCL_EXTRA_BUILD_FLAGS", "`POCL_EXTRA_BUILD_FLAGS` is new"),
    ],
)
def test_options_from_variables_count(warm, variable, cause):
    cache, found, printed = outcome(warm.profile(None, "--cache", **{variable: "-DEXTRA=5"}))
    assert (cache, printed) == ("miss", "10.0")
    assert cause in found


def rewrite_entry(sandbox, change):
    store = store_of(sandbox)
    (slot,) = store.own.slots()
    (entry,) = store.variants(slot)
    artifact = store.read(entry.path)
    key = Key(entry.framework, entry.name, slot, entry.manifest)
    store.publish(key, {}, artifact._replace(payload=change(artifact.payload)))


@pytest.mark.parametrize(
    "change", [lambda binary: binary[:8] + bytes(8) + binary[16:], lambda binary: binary[:500]], ids=["device", "short"]
)
def test_a_binary_that_is_rejected_is_a_miss_and_is_replaced(warm, change):
    rewrite_entry(warm, change)
    rejected = warm.profile(None, "--cache")
    assert outcome(rejected) == ("miss", "the driver rejected its binary", "2.0")
    assert rejected.warnings == []
    assert outcome(warm.profile(None, "--cache"))[0] == "hit"


def test_verify_accepts_a_true_entry_and_removes_another_programs(warm):
    shutil.rmtree(warm.folder / "cache/pocl")  # so the fresh build really compiles
    same = warm.cli("cache", "verify", "app.py")
    assert same.returncode == 0, same.stderr
    assert "Rebuilt: 1 the same, 0 different" in same.stderr
    (folder,) = warm.folder.glob("cache/pocl/kcache/??/*")
    rewrite_entry(warm, lambda binary: binary.replace(folder.name.encode(), b"A" * len(folder.name)))
    different = warm.cli("cache", "verify", "app.py")
    assert different.returncode == 1
    assert "`scale` built differently" in different.stderr


def test_ranks_may_disagree_and_may_miss_or_unpack_together(warm):
    """Rank 0 hits, and the others have a program of their own. All meet before and after the build."""
    warm.write(
        """
    import jitscope
    from mpi4py import MPI
    jitscope.enable_cache()
    """
        + START
        + """
    os.environ["PYOPENCL_BUILD_OPTIONS"] = "-DOTHER" if MPI.COMM_WORLD.rank else ""
    MPI.COMM_WORLD.barrier()
    with jitscope.record() as recording:
        exec(open("scale.py").read())
    (build,) = [each for each in recording.builds if each._ours]
    outcomes = MPI.COMM_WORLD.gather(build.cache)
    if outcomes:
        open("outcomes", "w").write(" ".join(outcomes))
    """
    )
    warm.write(SCALE, "scale.py")

    def run_ranks():
        done = warm.call(["mpiexec", "-n", "3", sys.executable, "app.py"])
        assert (done.returncode, done.stdout.count("2.0")) == (0, 3), done.stderr
        return (warm.folder / "outcomes").read_text().split()

    assert run_ranks()[0] == "hit"
    assert len(list(warm.folder.glob("cache/jitscope/**/*.entry"))) == 2
    assert list(warm.folder.glob("cache/jitscope/**/*.lease")) == []
    shutil.rmtree(warm.folder / "cache/pocl")
    assert run_ranks() == ["hit"] * 3


def test_an_entry_is_there_as_soon_as_the_build_returns(warm):
    shutil.rmtree(warm.folder / "cache/jitscope")
    warm.python("\n    import jitscope; jitscope.enable_cache()" + START + SCALE + "    os._exit(0)")
    assert outcome(warm.profile(START + SCALE, "--cache"))[0] == "hit"


PROBE = """
    import pickle
    SOURCE = '''
        #warning "look out"
        __constant float table[2] = {0.1f, 0.7f};
        __kernel __attribute__((reqd_work_group_size(8, 1, 1)))
        void first(__global float *restrict a, __local float *scratch, const float gain) {
            __local float own[8];
            own[get_local_id(0)] = scratch[get_local_id(0)] = sin(a[get_global_id(0)]) * gain + table[1];
            barrier(CLK_LOCAL_MEM_FENCE);
            a[get_global_id(0)] = own[7 - get_local_id(0)] / scratch[0] * STEP;
            if (get_global_id(0) == 0) printf("from the kernel\\\\n");
        }
        __kernel void second(__global float *a) { a[get_global_id(0)] *= 0.3f * STEP; }
    '''

    def show(label, question):
        try:
            print(label, question(), flush=True)
        except Exception as error:
            print(label, type(error).__name__, flush=True)

    def describe(program):
        for name in ("source", "kernel_names", "num_kernels", "num_devices", "reference_count"):
            show(name, lambda: getattr(program, name))
        show("same", lambda: (program.devices == context.devices, program.context == context))
        for device in context.devices:
            for name in ("OPTIONS", "LOG", "STATUS", "BINARY_TYPE"):
                show(name, lambda: program.get_build_info(device, getattr(cl.program_build_info, name)))
        for kernel in program.all_kernels():
            show("kernel", lambda: (kernel.function_name, kernel.attributes, kernel.program == program))
            show("its source", lambda: kernel.program.source)
            for name in ("WORK_GROUP_SIZE", "COMPILE_WORK_GROUP_SIZE", "LOCAL_MEM_SIZE", "PRIVATE_MEM_SIZE"):
                show(name, lambda: kernel.get_work_group_info(getattr(cl.kernel_work_group_info, name), device))
            for name in ("NAME", "TYPE_NAME", "TYPE_QUALIFIER", "ADDRESS_QUALIFIER", "ACCESS_QUALIFIER"):
                info = getattr(cl.kernel_arg_info, name)
                show(name, lambda: [kernel.get_arg_info(index, info) for index in range(kernel.num_args)])
        show("pickle", lambda: pickle.dumps(program))
        show("no such kernel", lambda: program.third)

    warnings.simplefilter("always")
    warnings.showwarning = lambda message, kind, file, line, *_: print(file, line, str(message).split(" on <")[0])
    program = cl.Program(context, SOURCE)
    print(program.build("-cl-kernel-arg-info -DSTEP=1") is program)
    describe(program)
    for device in context.devices:
        on_device = cl.CommandQueue(context, device)
        arguments = (cl.LocalMemory(32), np.float32(3))
        show("first", lambda: launch(cl.Kernel(program, "first"), 8, on_device, *arguments).data.hex())
    show("sizes", lambda: program.binary_sizes == [len(binary) for binary in program.binaries])
    show("general code", lambda: [b"/0-0-0/second.so" in binary for binary in program.binaries])
    loaded = cl.Program(context, context.devices, program.binaries)
    show("its type", lambda: loaded.get_build_info(device, cl.program_build_info.BINARY_TYPE))
    show("from binaries", lambda: (loaded.build().source, launch(loaded.second).data.hex()))
    program = cl.Program(context, SOURCE).build("-DSTEP=3")  # the first has kernels, so it cannot be built again
    program.build("-DSTEP=2")
    describe(program)
    show("built again", lambda: launch(program.second).data.hex())
    show("mistake", lambda: cl.Program(context, "__kernel void wrong() { nothing; }").build())
    show("no source", lambda: cl.Program(context, "").build().num_kernels)
    warnings.simplefilter("error")
    show("as an error", lambda: cl.Program(context, SOURCE).build("-cl-kernel-arg-info -DSTEP=1"))
"""


def two_devices(sandbox):
    version = sandbox.python("import pyopencl as cl; print(cl.choose_devices(False)[0].driver_version)").stdout
    return {"POCL_DEVICES": "pthread basic" if version < "4" else "cpu cpu-minimal", "PYOPENCL_CTX": "portable:0,1"}


@pytest.mark.parametrize("devices", [1, 2])
def test_a_program_cannot_tell_a_hit_or_a_miss_from_a_plain_build(sandbox, devices):
    env = {"PYOPENCL_COMPILER_OUTPUT": "1"} | (two_devices(sandbox) if devices == 2 else {})
    plain = sandbox.python(START + PROBE, **env).stdout
    for expected in (
        "look out",
        "__attribute__((reqd_work_group_size(8, 1, 1 )))",
        "From-source build",
        "['a', 'scratch', 'gain']",
        f"num_devices {devices}",
    ):
        assert expected in plain
    for expected in ("miss", "hit"):
        recording = sandbox.profile(None, "--cache", **env)
        assert recording.stdout == plain
        assert [build.cache for build in outcomes(recording)][:3] == [expected, expected, "refused"]


def test_refusals_have_their_reasons_and_build_as_usual(sandbox):
    sandbox.write("#define GAIN 2", "gain.h")
    program = """
    def build(name, start="", options=""):
        return cl.Program(context, f"{start}\\n__kernel void {name}() {{}}").build(options)

    build("by_macro", "#include NAME", "-DNAME=<gain.h>").by_macro
    cl.Program(context, "int helper() { return 1; }").build()

    def edit_meanwhile(*args, build=cl._cl._Program.build):
        build(*args)
        open("gain.h", "w").write("#define GAIN 3")
    cl._cl._Program.build = edit_meanwhile
    build("edited", '#include "gain.h"')

    os.environ["POCL_EXTRA_BUILD_FLAGS"] = "-DLATE"
    build("late")
    """
    recording = sandbox.profile(START + program, "--cache")
    reasons = ["through a macro", "it has no kernels", "changed during the build", "changed after the first build"]
    for build, reason in zip(outcomes(recording), reasons, strict=True):
        assert build.cache == "refused"
        assert reason in build.cause
    assert list(sandbox.folder.glob("cache/jitscope/**/*.entry")) == []


def test_nothing_is_loaded_while_pocls_cache_is_off(warm):
    cache, cause, printed = outcome(warm.profile(None, "--cache", POCL_KERNEL_CACHE="0"))
    assert (cache, printed) == ("refused", "2.0")
    assert "POCL_KERNEL_CACHE" in cause


def test_programs_of_one_name_are_no_edits_of_each_other_and_hit_in_any_order(sandbox):
    program = """
    from jitscope.buildcache import store
    store.MAX_VARIANTS = 1
    variants = [(1, ""), (2, ""), (2, "-DA"), (2, "-DB")]
    for number, options in variants[:: int(os.environ["ORDER"])]:
        cl.Program(context, f"__kernel void same(__global int *a) {{ *a = {number}; }}").build(options)
    """
    first = outcomes(sandbox.profile(START + program, "--cache", ORDER="1"))
    assert [build.cache for build in first] == ["miss"] * 4
    assert not any("changed" in (build.cause or "") for build in first)
    assert [build.cache for build in outcomes(sandbox.profile(None, "--cache", ORDER="-1"))] == ["hit"] * 4


def test_a_program_decides_no_more_than_its_part_of_another_frameworks_build(warm):
    program = """
    from jitscope.recorder import session

    for name, outcome, options in [("all hit", "hit", ""), ("rest missed", "miss", ""), ("new", "hit", "-DNEW")]:
        os.environ["PYOPENCL_BUILD_OPTIONS"] = options
        build = session.active.builds.new("generator", name, __file__, 1)
        build.cache = outcome
        finish = session.active.builds.enter(build)
        exec(open("scale.py").read().replace("print(", "(lambda: "))
        finish(None, None)
    """
    warm.write(SCALE, "scale.py")
    builds = warm.profile(START + program, "--cache").builds
    assert [only(builds, name).cache for name in ("all hit", "rest missed", "new")] == ["hit", "miss", "miss"]
    assert only(builds, "new").cause == "its OpenCL program was not in the cache"


def test_any_other_driver_goes_without_pyopencls_cache(sandbox):
    """PoCL is taken for a driver that neither we nor PyOpenCL know. PyOpenCL's cache would miss this `#include`."""
    unknown = """
    import pyopencl.characterize
    from jitscope.frameworks.pyopencl.caching.pocl import driver
    driver.is_pocl = lambda platform: False
    pyopencl.characterize.has_src_build_cache = lambda device: None
    """
    program = START + unknown + SCALE.replace('"gain.h"', '"gain.h" // why') + "    assert program.source == SOURCE"
    sandbox.write("#define GAIN 2", "headers/gain.h")
    assert outcome(sandbox.profile(program, "--cache")) == ("miss", None, "2.0")
    assert outcome(sandbox.profile(None, "--cache")) == ("hit", None, "2.0")
    sandbox.write("#define GAIN 3", "headers/gain.h")
    assert outcome(sandbox.profile(None, "--cache")) == ("miss", "`#include gain.h` changed", "3.0")
    assert list(sandbox.folder.glob("cache/pyopencl/*compiler-cache*")) == []
    twice = '    cl.Program(context, "__kernel void twice() {}").build().build("-DAGAIN")'
    assert [build.cache for build in outcomes(sandbox.profile(START + unknown.rstrip(" ") + twice, "--cache"))] == [
        "miss",
        "refused",
    ]


def test_pyopencls_own_kernels_hit_with_equal_results(sandbox):
    program = """
    import pyopencl.array, pyopencl.clrandom
    a = cl.clrandom.PhiloxGenerator(context, seed=1).uniform(queue, 256, np.float32)
    print(cl.array.sum(a * 1j).get().tobytes().hex())
    """
    first = sandbox.profile(START + program, "--cache")
    second = sandbox.profile(None, "--cache")
    assert second.stdout == first.stdout
    assert [build.cache for build in outcomes(second)] == ["hit"] * len(outcomes(first))
    assert len(outcomes(second)) >= 3
