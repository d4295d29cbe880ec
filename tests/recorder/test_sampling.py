"""The sampler of Python stacks, which names the rest and the hotspots of builds."""

import ast
import json
import sys
from pathlib import Path

import pytest

from jitscope.recorder.sampling.positions import position_of
from support import only, with_id

# Each program says how long its parts took by its own clock, since the machine may be busy.
CLOCKED = """
    import atexit, collections, json, time

    took = collections.Counter()
    atexit.register(lambda: print(json.dumps(took)))

    def clocked(function, *arguments):
        began = time.monotonic()
        function(*arguments)
        took[function.__name__] += time.monotonic() - began

    def spin(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            pass
"""


def seconds(recording, name, *kinds):
    return sum(row.total_s for row in recording.rest if row.name == name and (not kinds or row.kind in kinds))


def row_of(recording, kind, name):
    return max((row for row in recording.rest if (row.kind, row.name) == (kind, name)), key=lambda row: row.total_s)


def near(expected):
    return pytest.approx(expected, rel=0.25, abs=0.05)


def test_the_rest_is_split_by_kind_and_function_and_adds_up(sandbox):
    sandbox.write("import time\ntime.sleep(0.3)", "inner.py")
    sandbox.write("import time, inner\ntime.sleep(0.2)", "outer/part.py")
    recording = sandbox.profile(
        CLOCKED
        + """
    import gc

    def load():
        import outer.part

    def tabulate():
        for _ in range(60):
            json.dumps([str(n) for n in range(30_000)])

    def nap():
        time.sleep(0.4)  # asleep

    def collect():
        for _ in range(12):
            gc.collect()

    for function in (load, tabulate, nap):
        clocked(function)
    kept = [[n] for n in range(500_000)]
    clocked(collect)
    """
    )
    took = json.loads(recording.stdout)
    assert sum(row.total_s for row in recording.rest) == pytest.approx(recording.rest_s)
    assert seconds(recording, "inner", "import") == near(0.3)
    assert seconds(recording, "outer", "import") == near(0.2)
    assert seconds(recording, "tabulate", "python") == near(took["tabulate"])
    assert seconds(recording, "nap", "wait") == near(took["nap"])
    assert seconds(recording, "collect", "gc") == near(took["collect"])
    assert row_of(recording, "python", "tabulate").line == sandbox.line_of("def tabulate")
    assert row_of(recording, "wait", "nap").line == sandbox.line_of("# asleep")
    assert row_of(recording, "wait", "nap").file == str(sandbox.folder / "app.py")
    assert seconds(recording, "unexplained") < 0.1 * recording.rest_s


RELEASING = (
    CLOCKED
    + """
    import contextlib, sys, uuid

    def new_id():
        return uuid.uuid4()

    def work():
        return sum(n * n for n in range(10_000))

    def steps():
        while sum(took.values()) < 1.5:
            clocked(work)
            clocked(new_id)
"""
)


def test_the_rest_does_not_lean_toward_code_that_releases_the_gil(sandbox):
    recording = sandbox.profile(RELEASING + "\n    steps()")
    took = json.loads(recording.stdout)
    assert seconds(recording, "work") == near(took["work"])
    assert seconds(recording, "new_id") < took["new_id"] + 0.2


def test_hotspots_do_not_lean_toward_code_that_releases_the_gil(sandbox):
    program = RELEASING + "\n    import jitscope\n    jitscope.span('build', stage='parse')(steps)()"
    recording = sandbox.profile(program, "--hotspots")
    took = json.loads(recording.stdout)
    assert sum(spot.total_s for spot in recording.hotspots if spot.name.startswith("work")) == near(took["work"])
    assert seconds(recording, "work") == 0
    assert not with_id(recording.warnings, "hotspots-lean")


def test_without_the_c_extension_the_rest_is_unknown_and_hotspots_say_that_they_lean(sandbox):
    sandbox.pure_python = True
    program = CLOCKED + "\n    import jitscope\n    jitscope.span('build', stage='parse')(spin)(0.3)"
    recording = sandbox.profile(program, "--hotspots")
    assert recording.hotspots[0].name == "spin"
    assert with_id(recording.warnings, "hotspots-lean")
    assert [(row.kind, row.name, row.total_s) for row in recording.rest] == [("other", "not sampled", recording.rest_s)]


def test_builds_and_kernels_are_no_part_of_the_rest(sandbox):
    recording = sandbox.profile(
        CLOCKED
        + """
    import numba

    @numba.njit
    def kernel(n):
        total = 0.0
        for i in range(n):
            total += (i % 7) ** 0.5
        return total

    def launch():
        began = time.monotonic()
        while time.monotonic() - began < 2:  # so that calls are written meanwhile, by a thread that is in no call
            kernel(100_000_000)

    kernel(1)
    launch()
    clocked(spin, 0.4)
    """
    )
    assert recording.building_s + recording.kernels_s > 0.3
    assert seconds(recording, "launch") < 0.05
    assert seconds(recording, "spin") == near(json.loads(recording.stdout)["spin"])
    assert seconds(recording, "numba", "import") > 0


def test_a_frameworks_time_around_a_launch_is_the_kernels_overhead_at_the_users_line(sandbox):
    recording = sandbox.profile(
        CLOCKED
        + """
    import numpy as np, pyopencl as cl, pyopencl.array

    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    x = pyopencl.array.to_device(queue, np.ones(16))
    slow = cl.Program(queue.context, '''kernel void slow(global double *x) {
        for (int i = 0; i < 100000000; i++) x[0] = x[0] * 0.5 + 1; }''').build().slow

    def launch():
        for _ in range(15_000):
            x * x  # launched

    def wait():
        slow(queue, (1,), None, x.data)
        queue.finish()

    (x * x).get()
    clocked(launch)
    wait()
    """
    )
    overhead = row_of(recording, "overhead", "multiply")
    assert overhead.line == sandbox.line_of("# launched")
    assert overhead._sampled_s > 0.4 * json.loads(recording.stdout)["launch"]
    assert seconds(recording, "wait", "wait") < 0.5 * only(recording.kernels, "slow").total_s  # it is counted once
    assert sum(row.total_s for row in recording.rest) == pytest.approx(recording.rest_s)


def test_a_stencils_generated_module_is_the_frameworks_and_not_the_users(sandbox):
    recording = sandbox.profile("""
        import numpy as np
        from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval, stencil

        @stencil(backend="numpy")
        def copy(a: Field[float], b: Field[float]):
            with computation(PARALLEL), interval(...):
                b = a

        a, b = np.ones((2, 2, 2, 2))
        for _ in range(20_000):
            copy(a, b)  # launched
    """)
    overhead = row_of(recording, "overhead", "copy")
    assert (overhead.file, overhead.line) == (str(sandbox.folder / "app.py"), sandbox.line_of("# launched"))


def test_a_rank_that_spins_in_mpi_is_waiting(sandbox):
    sandbox.write("""
        import time
        from mpi4py import MPI

        def exchange(world):
            world.allreduce(
                1
            )

        if MPI.COMM_WORLD.rank == 1:
            time.sleep(0.8)
        exchange(MPI.COMM_WORLD)
    """)
    launcher = str(Path(sys.executable).with_name("mpiexec"))
    done = sandbox.call([launcher, "-n", "2", sys.executable, "-m", "jitscope", "run", "-o", "run.db", "app.py"])
    assert done.returncode == 0, done.stderr
    waiting = row_of(sandbox.load(), "wait", "exchange")
    assert (waiting.rank, waiting.line) == (0, sandbox.line_of("world.allreduce"))
    assert waiting.total_s > 0.5


def test_a_thread_that_works_stands_in_for_the_main_one_that_waits_for_it(sandbox):
    recording = sandbox.profile(
        CLOCKED
        + """
    import threading

    worker = threading.Thread(target=clocked, args=(spin, 0.5))
    worker.start()
    worker.join()
    """
    )
    assert seconds(recording, "spin", "python") == near(json.loads(recording.stdout)["spin"])


def test_threads_that_run_side_by_side_share_the_rest_evenly_among_idle_ones(sandbox):
    recording = sandbox.profile("""
        import hashlib, threading, time

        data, end = bytes(30_000_000), time.monotonic() + 2

        def left():
            while time.monotonic() < end:
                hashlib.sha256(data)  # without the GIL

        def right():
            while time.monotonic() < end:
                hashlib.sha256(data)

        for _ in range(10):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        threading.Thread(target=left).start()
        threading.Thread(target=right).start()
    """)
    assert 1 / 3 < seconds(recording, "left") / seconds(recording, "right") < 3


def test_short_waits_keep_their_time_among_many_idle_threads(sandbox):
    recording = sandbox.profile(
        CLOCKED
        + """
    import threading

    def nap():
        time.sleep(0.0003)

    for _ in range(30):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    while took.total() < 4:
        clocked(nap)
        clocked(spin, 0.0005)
    """
    )
    took = json.loads(recording.stdout)
    assert seconds(recording, "nap") > 0.5 * took["nap"]


def test_kernels_that_run_at_once_shrink_all_rows_alike_and_not_only_the_waits(sandbox):
    recording = sandbox.profile(
        CLOCKED
        + """
    import ctypes, threading, numba

    usleep = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(("usleep", ctypes.CDLL(None)))

    @numba.njit("void()", nogil=True)
    def kernel():
        usleep(500_000)

    def nap():
        time.sleep(0.5)

    other = threading.Thread(target=kernel)
    other.start()
    kernel()
    other.join()
    nap()
    spin(0.5)
    """
    )
    assert seconds(recording, "nap") == near(seconds(recording, "spin"))


def test_a_block_has_only_its_own_rest_and_leaves_no_thread(sandbox):
    sandbox.python(
        CLOCKED
        + """
    import os, jitscope

    def before():
        time.sleep(0.3)

    def inside():
        time.sleep(0.3)

    with jitscope.record() as outer:
        before()
        with jitscope.record() as inner:
            inside()
    waits = [{row.name for row in each.rest if row.kind == "wait" and row.total_s > 0.2} for each in (outer, inner)]
    assert waits == [{"before", "inside"}, {"inside"}], waits
    assert len(os.listdir("/proc/self/task")) == 1
    """,
        OPENBLAS_NUM_THREADS="1",
    )


def test_a_block_that_outlasts_another_threads_block_samples_its_own_thread(sandbox):
    sandbox.python("""
        import threading, time, jitscope

        is_open, may_close = threading.Event(), threading.Event()

        def earlier_block():
            with jitscope.record():
                is_open.set()
                may_close.wait()

        def nap():
            time.sleep(0.5)

        thread = threading.Thread(target=earlier_block)
        thread.start()
        is_open.wait()
        with jitscope.record() as recording:
            may_close.set()
            thread.join()
            nap()
        assert sum(row.total_s for row in recording.rest if row.name == "nap") > 0.3, recording.rest
    """)


def test_sampling_goes_on_after_a_fork_and_a_killed_run_keeps_its_rest(sandbox):
    recording = sandbox.profile(
        CLOCKED
        + """
    import os

    if os.fork() == 0:
        os._exit(0)
    os.wait()
    spin(2.5)
    os.kill(os.getpid(), 9)
    """,
        status=-9,
    )
    assert 0.9 < seconds(recording, "spin") < recording.rest_s


def test_a_program_that_forks_all_the_time_is_sampled_and_written(sandbox):
    recording = sandbox.profile(
        CLOCKED
        + """
    import os

    def fork_for(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            if os.fork() == 0:
                os.kill(os.getpid(), 9)
            os.wait()

    fork_for(1.5)
    os.kill(os.getpid(), 9)
    """,
        status=-9,
    )
    forking, restarting_our_threads = seconds(recording, "fork_for"), seconds(recording, "jitscope")
    assert forking > 0
    assert 0.4 < forking + restarting_our_threads < recording.rest_s  # how they share it depends on the machine's load


@pytest.mark.parametrize("pool", ["ProcessPoolExecutor(1, context)", "context.Pool(1)"])
def test_idle_helpers_that_outlive_the_program_or_are_killed_take_none_of_its_time(sandbox, pool):
    recording = sandbox.profile(f"""
        import multiprocessing, time
        from concurrent.futures import ProcessPoolExecutor

        def nap():
            time.sleep(0.6)

        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            with {pool} as pool:
                list(pool.map(abs, [1]))
                nap()
    """)
    assert seconds(recording, "nap", "wait") > 0.5
    assert "<string>" not in {row.file for row in recording.rest}


def test_a_script_in_a_projects_bin_folder_is_the_users(sandbox):
    sandbox.write("import time\ndef nap():\n    time.sleep(0.2)\nnap()", "bin/solve.py")
    recording = sandbox.profile("import runpy\nrunpy.run_path('bin/solve.py')")
    assert row_of(recording, "wait", "nap").line == 3


def test_a_thread_without_the_users_code_is_named_after_its_innermost_function(sandbox):
    recording = sandbox.profile("""
        import gzip, os, threading

        worker = threading.Thread(target=gzip.compress, args=(os.urandom(1 << 23),))
        worker.start()
        worker.join()
    """)
    assert seconds(recording, "compress", "python") > 0


def test_launches_on_import_have_their_overhead_and_the_import_keeps_its_other_time(sandbox):
    sandbox.write(
        """
        import time, numpy, pyopencl, pyopencl.array

        queue = pyopencl.CommandQueue(pyopencl.create_some_context(False))
        values = pyopencl.array.zeros(queue, 8, numpy.float32)
        for _ in range(5000):
            values = values + 1
        time.sleep(0.3)
        """,
        "simulation.py",
    )
    recording = sandbox.profile("import simulation")
    assert row_of(recording, "overhead", "axpb").file.endswith("simulation.py")
    assert row_of(recording, "import", "simulation")._sampled_s > 0.2
    assert not [row for row in recording.rest if row.kind == "python" and row.file.endswith("simulation.py")]


def test_a_block_has_no_row_for_starting_the_adapters_or_for_ending_python(sandbox):
    sandbox.python("""
        import time, jitscope, numba

        with jitscope.record() as recording:
            time.sleep(0.2)
        assert {row.name for row in recording.rest} <= {"<module>", "jitscope", "unexplained"}, recording.rest
    """)


def test_a_subinterpreter_that_comes_and_goes_ends_neither_sampling_nor_timing(sandbox):
    recording = sandbox.profile("""
        import sys, time, numba

        @numba.njit
        def step(): pass

        def nap():
            time.sleep(0.3)

        step()
        interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
        interpreters.destroy(interpreters.create())
        step()
        nap()
    """)
    assert only(recording.kernels, "step").calls == 2
    assert seconds(recording, "nap", "wait") > 0.2


def test_the_programs_mocks_of_os_see_no_call_from_our_threads(sandbox):
    recording = sandbox.profile("""
        import contextlib, os, time, numba
        from unittest import mock

        def nap():
            time.sleep(1.5)  # in which samples are read and written

        names = "open write close path.exists path.dirname path.basename".split()
        with contextlib.ExitStack() as stack:
            mocks = [stack.enter_context(mock.patch(f"os.{name}")) for name in names]
            exec(compile("nap()", "/unseen/file.py", "exec"))
        assert not [each for each in mocks if each.called]
    """)
    assert seconds(recording, "nap", "wait") > 1.2


def test_signals_system_calls_and_descriptors_are_as_without_the_sampler(sandbox):
    sandbox.write("""
        import ctypes, os, signal, sys, time

        libc = ctypes.CDLL(None)
        print({libc.usleep(2000) for _ in range(200)})  # -1 if it is interrupted
        print([signal.getitimer(each) for each in (signal.ITIMER_REAL, signal.ITIMER_PROF, signal.ITIMER_VIRTUAL)])
        print([signal.getsignal(each) for each in sorted(signal.valid_signals())], sys.getswitchinterval())
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)  # which would kill the process if a thread of ours accepted it
        time.sleep(0.05)
        print(signal.sigwait([signal.SIGUSR1]), sys.getprofile(), sys.gettrace())
    """)
    assert sandbox.assert_transparent("app.py").stdout.startswith("{0}")


def test_code_and_threads_that_come_and_go_do_no_harm(sandbox):
    recording = sandbox.profile("""
        import threading, time

        def descend(depth):
            yield from descend(depth - 1) if depth else range(50)

        def churn(number):
            namespace = {}
            source = f"def größe_{number}(n): return n and größe_{number}(n - 1) + 1"
            exec(compile(source, f"方程_{number}.py", "exec"), namespace)
            assert namespace[f"größe_{number}"](800) + sum(descend(60)) == 2025

        end, number = time.monotonic() + 2, 0
        while time.monotonic() < end:
            threads = [threading.Thread(target=churn, args=(number := number + 1,)) for _ in range(3)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    """)
    assert recording.stderr == ""
    assert any(row.name.startswith("größe_") and row.file.startswith("方程_") for row in recording.rest)


def test_positions_are_those_that_python_gives():
    codes = [compile(Path(ast.__file__).read_text(), "ast.py", "exec")]
    for code in codes:  # which grows meanwhile
        codes += [each for each in code.co_consts if isinstance(each, type(code))]
        for instruction, (line, end_line, column, end_column) in list(enumerate(code.co_positions()))[::7]:
            if line is not None:
                expected = line, column, end_column if end_line == line else None
                assert position_of(instruction, code.co_firstlineno, code.co_linetable) == expected
    assert position_of(10**6, 7, codes[0].co_linetable) == position_of(0, 7, b"\xf0\x7f") == (7, None, None)
