"""`jitscope.record()` and `jitscope.kernel_totals()`."""

from support import only

START = """
    import os, subprocess, sys, threading
    import numba, pytest
    import jitscope

    @numba.njit
    def add(x):
        return x + 1

    def calls(rows):
        return {kernel.name: kernel.calls for kernel in rows}
"""


def test_blocks_see_their_own_calls_and_leave_nothing_behind(twin):
    twin.python(
        START
        + """
    def state():
        from numba.core import codegen, compiler_machinery, registry
        classes = registry.CPUDispatcher, codegen.CPUCodeLibrary, compiler_machinery.PassManager
        return [dict(vars(each)) for each in classes], dict(os.environ), list(sys.meta_path), os._exit

    add(1)
    before = state()
    with jitscope.record() as outer:
        add(1)
        with jitscope.record() as inner:
            add(1.5), add(2.5)
            with pytest.raises(jitscope.JitscopeError, match="after the block"):
                inner.builds
        add(1)
    assert state() == before
    add(1)
    with pytest.raises(KeyError), jitscope.record() as later:
        add(1)
        raise KeyError

    assert [calls(each.kernels) for each in (outer, inner, later)] == [{"add": 4}, {"add": 2}, {"add": 1}]
    assert [len(each.builds) for each in (outer, inner, later)] == [1, 1, 0]
    assert inner.builds[0].cause == "argument `x`: int64 became float64"
    assert inner.builds[0].total_s < inner.wall_s < outer.wall_s
    assert outer.processes[0].complete
    """
    )


def test_a_block_follows_forks_and_subprocesses(sandbox):
    sandbox.python(
        START
        + """
    with jitscope.record() as recording:
        add(1)
        if os.fork() == 0:
            add(1), add(1)
            sys.exit()
        os.wait()
        subprocess.run([sys.executable, "-c", "import numba; numba.njit(lambda: 1)()"], check=True)
    assert calls(recording.kernels) == {"add": 3, "<lambda>": 1}
    assert len(recording.processes) == 3
    """
    )


def test_workers_that_outlive_a_block_are_in_it_and_those_from_before_it_are_warned_of(sandbox):
    sandbox.python(
        START
        + """
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    def work(x):
        return add(x)

    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        with jitscope.record() as first:
            list(pool.map(work, range(10)))
        with jitscope.record() as second:
            list(pool.map(work, range(10)))
    assert calls(first.kernels) == {"add": 10}
    assert "incomplete" not in [warning.id for warning in first.warnings]
    assert "not-followed" in [warning.id for warning in second.warnings]
    """
    )


def test_totals_can_be_reset_each_step_without_changing_the_recording(twin):
    source = (
        START
        + """
    for step in (1, 2, 3):
        for _ in range(step):
            add(1)
        print(calls(jitscope.kernel_totals()), calls(jitscope.kernel_totals(reset=True)))
    print(jitscope.kernel_totals())
    with jitscope.record() as recording:
        add(1)
    assert calls(recording.kernels) == {"add": 1}
    """
    )
    recording = twin.profile(source)
    assert recording.stdout.splitlines() == [f"{{'add': {n}}} {{'add': {n}}}" for n in (1, 2, 3)] + ["[]"]
    assert only(recording.kernels, "add").calls == 7


def test_totals_are_empty_when_nothing_records(sandbox):
    assert sandbox.python("import jitscope; print(jitscope.kernel_totals(reset=True))").stdout == "[]\n"


def test_an_unknown_version_and_a_missing_hook_point_are_warned_of(sandbox):
    sandbox.python(
        START
        + """
    from numba.core import ccallback
    numba.__version__ = "0.999.0"
    del ccallback.CFunc.compile
    with jitscope.record() as recording:
        assert add(1) == 2
    messages = {warning.id: warning.message for warning in recording.warnings}
    assert "Numba 0.999.0" in messages["unknown-version"]
    assert "cfunc builds will be missing" in messages["hook-missing"]
    assert calls(recording.kernels) == {"add": 1}
    """
    )


def test_a_bug_in_a_hook_costs_a_warning_and_not_the_result(twin):
    twin.python(
        START
        + """
    from jitscope.frameworks.numba import stages
    stages.step_of = None
    with jitscope.record() as recording:
        assert add(1) == 2
    assert "hook-failed" in [warning.id for warning in recording.warnings]
    """
    )
