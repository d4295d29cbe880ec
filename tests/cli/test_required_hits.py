"""`jitscope run --cache --require-hits`, and the entries that a recording lists."""

import shutil
import signal
import sys

import pytest
from buildcache import toy

from jitscope.store import database, jobs
from support import JITSCOPE

GUARD = ["run", "-q", "-o", "run.db", "--cache", "--require-hits"]


@pytest.fixture
def box(sandbox):
    shutil.copy(toy.__file__, sandbox.folder)
    for name, text in {"a": "1 2", "b": "5", "timed": "clock", "rank0": "7", "rank1": "8"}.items():
        sandbox.write(text, name)
    return sandbox


def building(box, names, then=""):
    box.write(f"import os, toy\nfor name in {names}: toy.build(toy.runtime.enable([]), name)\n{then}")


def stored(box):
    return {f"{path.parent.name}/{path.stem}" for path in box.folder.rglob("*.entry")}


def listed(capture):
    return {entry.name for entry in capture.entries}


def test_a_miss_and_a_refusal_are_named_with_their_reasons(box):
    done = box.cli(*GUARD, "toy.py", "a", "timed")
    assert (done.returncode, done.stdout) == (1, "Stored 3\nRefused 0\n")
    assert done.stderr.splitlines() == [
        "jitscope: --require-hits failed: 2 builds did not come from the cache.",
        "  `a` (a:1) missed: not in the cache yet",
        "  `timed` (timed:1) was refused: not cached, because it reads the clock",
    ]
    assert box.load().exit_status == 0

    done = box.cli(*GUARD, "toy.py", "a")
    assert (done.returncode, done.stderr) == (0, "")
    assert listed(database.read(box.folder / "run.db")) == stored(box)
    box.write("1 3", "a")
    assert "missed: `a` changed from 1 2 to 1 3" in box.cli(*GUARD, "toy.py", "a").stderr


@pytest.mark.parametrize(("ending", "status"), [("exit(3)", 3), ("os.kill(os.getpid(), 9)", -signal.SIGKILL)])
def test_a_failing_program_keeps_its_status_and_lists_its_entries(box, ending, status):
    building(box, ["a", "b"], then=ending)
    done = box.cli(*GUARD, "app.py")
    assert (done.returncode, done.stderr.count("missed")) == (status, 2)
    assert len(stored(box)) == 2
    assert listed(database.read(box.folder / "run.db")) == stored(box)


def test_the_logs_of_a_killed_run_list_its_entries(box):
    building(box, ["a"], then="os.kill(os.getppid(), 9)")
    assert box.cli(*GUARD, "app.py").returncode == -signal.SIGKILL
    (logs,) = box.folder.glob("run.db.logs-*")
    assert listed(jobs.read(logs)) == stored(box) != set()


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_miss_on_one_rank_fails_the_job(box, is_inside):
    box.cli(*GUARD, "toy.py", "rank0")
    building(box, "['rank' + os.environ['PMI_RANK']]")
    mpiexec = ["mpiexec", "-n", "2"]
    command = [*JITSCOPE, *GUARD, "--", *mpiexec, sys.executable, "app.py"]
    if is_inside:
        command = [*mpiexec, *JITSCOPE, *GUARD, "app.py"]
    done = box.call(command)
    assert done.returncode == 1
    assert [line for line in done.stderr.splitlines() if "missed" in line] == [
        "  `rank1` (rank1:1) missed on rank 1: not in the cache yet"
    ]
    assert len(stored(box)) == 2
    assert listed(database.read(box.folder / "run.db")) == stored(box)
    assert box.call(command).returncode == 0


def test_no_build_passes_but_no_recorder_fails(box):
    box.write("pass")
    done = box.cli("run", "--cache", "--require-hits", "app.py")
    assert (done.returncode, "nothing was built" in done.stderr) == (0, True)
    done = box.cli(*GUARD, "--", sys.executable, "-I", "app.py")
    assert (done.returncode, "no Python process loaded the recorder" in done.stderr) == (1, True)


def test_it_needs_the_cache(box):
    done = box.cli("run", "--require-hits", "toy.py", "a")
    assert (done.returncode, done.stdout, "needs --cache" in done.stderr) == (2, "", True)


def test_numbas_own_cache_counts_and_other_frameworks_do_not(sandbox):
    sandbox.write("""
        import jax, numba

        @numba.jit(cache=True, forceobj=True, looplift=False)
        def parse(text):
            return int(text)

        @numba.njit
        def untypable():
            return open

        try:
            untypable()
        except numba.TypingError:
            jax.jit(lambda x: x + 1)(parse("1"))
    """)
    first = sandbox.cli(*GUARD, "app.py")
    (line,) = first.stderr.splitlines()[1:]
    assert (first.returncode, line.startswith("  `parse` (app.py:4) missed: left to Numba's own cache")) == (1, True)
    second = sandbox.cli("run", "--cache", "--require-hits", "app.py")
    assert second.returncode == 0
    assert "1 build came from the cache. It did not check 1 build of `jax`" in second.stderr


def test_builds_that_pass_the_cache_by_are_not_checked(sandbox):
    sandbox.write("""
        import loopy as lp, numpy as np, pyopencl as cl
        from gt4py.cartesian import gtscript
        from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval

        def double(a: Field[np.float64]):
            with computation(PARALLEL), interval(...):
                a = 2 * a

        for backend in ("numpy", "debug"):
            gtscript.stencil(backend, double)
        kernel = lp.make_kernel("{[i]: 0<=i<n}", "b[i] = a[i]", target=lp.ExecutableCTarget(), lang_version=(2018, 2))
        kernel.executor()(a=np.ones(2))
        context = cl.create_some_context(False)
        cl.link_program(context, [cl.Program(context, "__kernel void nothing() {}").compile()])
    """)
    done = sandbox.cli("run", "--cache", "--require-hits", "app.py")
    assert done.returncode == 0, done.stderr
    assert "It did not check 5 builds of `gt4py`, `loopy` and `pyopencl`" in done.stderr


def test_a_launch_that_has_to_be_compiled_is_a_miss(sandbox):
    sandbox.write("""
        import sys, pyopencl as cl

        queue = cl.CommandQueue(cl.create_some_context(False))
        source = "__kernel void fill(__global int *a) { a[get_global_id(0)] = 1; }"
        kernel = cl.Program(queue.context, source).build().fill
        buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 64)
        for local_size in sys.argv[1:]:
            kernel(queue, (16,), (int(local_size),), buffer).wait()
    """)
    assert sandbox.cli(*GUARD, "app.py", "2").returncode == 1
    done = sandbox.cli(*GUARD, "app.py", "2", "4")
    assert (done.returncode, "failed: 1 build did not" in done.stderr) == (1, True)
    assert sandbox.cli(*GUARD, "app.py", "2", "4").returncode == 0
