"""Lazy array programs: one build for each compiled function and each `freeze`."""

import json
import sys

import pytest

from support import JITSCOPE, named, only, steps_of, with_id

pytestmark = pytest.mark.lazy

PROGRAM = """
    import warnings
    import numpy as np
    import pyopencl as cl
    import pytato as pt
    import jitscope
    import library
    from arraycontext import PytatoPyOpenCLArrayContext
    from pytools.obj_array import make_obj_array

    def keep(node):
        return node

    class Context(PytatoPyOpenCLArrayContext):
        def transform_dag(self, dag):
            return pt.transform.map_and_copy(super().transform_dag(dag), keep)

        def transform_loopy_program(self, t_unit):
            return t_unit

    warnings.simplefilter("ignore")
    queue = cl.CommandQueue(cl.create_some_context(False))
    actx = Context(queue, cl.tools.ImmediateAllocator(queue))
    x = actx.from_numpy(np.ones(8))

    def rhs(time, u):
        weights = actx.thaw(actx.freeze(actx.np.sqrt(x)))
        return make_obj_array([time * u * weights, u + 1])

    def broken(u):
        raise KeyError("no such field")

    def energy(u):
        return actx.to_numpy(u * u)

    step = actx.compile(rhs)
    step(0.5, x)
    step(1, x)
    step(1, u=x)
    energy(x)
    with jitscope.no_builds():
        step(0.25, x), step(2, x), energy(x), actx.freeze(x)
    for gain in (-1, -2, 3):  # the first two have one hash
        actx.freeze(actx.np.sin(x) + gain)
    for _ in range(3):
        actx.compile(lambda u: make_obj_array([-u]))(x)
    for function in (actx.np.exp, actx.np.log, actx.np.tan):
        library.apply(actx, function, x)
    try:
        actx.compile(broken)(x)
    except KeyError:
        print(actx.to_numpy(step(0.5, x)[0]).sum())
"""

LIBRARY = """
    from pytools.obj_array import make_obj_array

    def apply(actx, function, x):
        def applied(u):
            return make_obj_array([function(u)])
        return actx.compile(applied)(x)
"""


@pytest.fixture(scope="module")
def cold(shared):
    shared.write(LIBRARY, "site-packages/library.py")
    return shared.profile(PROGRAM, "--passes", PYTHONPATH="site-packages", PYTHONHASHSEED="0")


def test_a_function_is_one_build_from_tracing_to_machine_code(cold, shared):
    build = named(cold.builds, "rhs")[0]
    assert (build.framework, build.cache, build.line) == ("arraycontext", "miss", shared.line_of("def rhs"))
    assert build.signature == "(float64, float64[8])"
    assert set(steps_of(build)) >= {
        *("tracing", "DAG transforms", "pytato to Loopy", "Loopy transforms", "scheduling", "device code"),
        *("OpenCL driver", "PoCL, at first launch"),
    }
    assert {each.framework for each in cold.builds} == {"arraycontext"}
    assert sum(each.stages["other"] for each in cold.builds) < 0.05 * sum(each.total_s for each in cold.builds)
    assert {(kernel.line, kernel.framework) for kernel in named(cold.kernels, "rhs")} == {(build.line, "loopy")}
    assert cold.stdout == "4.0\n"


def test_a_freeze_is_named_after_the_function_that_asked(cold, shared):
    inner = only(cold.builds, "freeze in rhs")
    assert (inner.line, inner.parent) == (shared.line_of("weights ="), named(cold.builds, "rhs")[0].id)
    assert only(cold.builds, "freeze in energy").signature == "-> (float64[8])"


def test_another_build_of_a_function_has_a_cause(cold, shared):
    line = shared.line_of("step(1, x)")
    assert named(cold.builds, "rhs")[1].cause == f"argument `time`: float64 became int64 (called at app.py:{line})"
    assert named(cold.builds, "rhs")[2].cause.startswith("an argument was passed by keyword in one call")
    (finding,) = with_id(cold.findings, "rebuilt-every-call")
    assert finding.message.startswith("`<lambda>` was rebuilt on every call (3 times): it was passed to `actx.compile`")


def test_a_librarys_functions_are_at_the_users_line_and_not_rebuilt(cold, shared):
    builds = named(cold.builds, "applied")
    assert [(build.line, build.cause) for build in builds] == [(shared.line_of("library.apply"), None)] * 3
    assert [finding.message for finding in cold.findings if "`applied` was" in finding.message] == []


def test_a_number_in_an_expression_is_a_finding(cold, shared):
    assert len(named(cold.builds, "freeze")) == 3
    (finding,) = with_id(cold.findings, "similar-kernels")
    assert finding.line == shared.line_of("+ gain")
    assert finding.message.startswith("3 kernels (`freeze`) differ only in a constant (-1")


def test_a_failed_trace_is_a_failed_build(cold):
    assert [build.name for build in cold.builds if build.failed] == ["broken"]


def test_each_transform_is_a_pass(cold):
    build = named(cold.builds, "rhs")[0]
    rows = {(row.tool, row.name): row for row in cold.passes if row.build == build.id}
    assert rows.keys() >= {
        ("user", "Context.transform_dag"),
        ("user", "Context.transform_loopy_program"),
        ("pytato", "materialize_with_mpms"),
        ("pytato", "generate_loopy"),
        ("loopy", "linearize"),
    }
    idle = rows["user", "keep"]
    assert idle.unchanged_runs == idle.runs
    assert idle.size_before == idle.size_after > 0


def test_a_warm_run_hits_and_says_what_it_still_repeats(cold, shared):
    warm = shared.profile(PYTHONPATH="site-packages", PYTHONHASHSEED="0")
    assert {build.cache for build in warm.builds if not build.failed} == {"hit"}
    (finding,) = with_id(warm.findings, "never-cached")
    assert "jitscope run --cache" in finding.message
    assert sum(each.cost_s for each in warm.findings) < sum(build.total_s for build in warm.builds)


DISTRIBUTED = """
    import json, warnings
    import numpy as np
    import pyopencl as cl
    import pytato as pt
    from mpi4py import MPI
    from arraycontext import PytatoPyOpenCLArrayContext
    from grudge.array_context import _DistributedLazilyPyOpenCLCompilingFunctionCaller as Caller
    from pytools.obj_array import make_obj_array

    class Context(PytatoPyOpenCLArrayContext):
        mpi_communicator, mpi_base_tag = MPI.COMM_WORLD, 100

        def transform_loopy_program(self, t_unit):
            return t_unit

    warnings.simplefilter("ignore")
    queue = cl.CommandQueue(cl.create_some_context(False))
    actx, rank = Context(queue, cl.tools.ImmediateAllocator(queue)), MPI.COMM_WORLD.rank

    def exchange(u):
        received = pt.make_distributed_recv(1 - rank, "halo", u.shape, u.dtype)
        return make_obj_array([pt.staple_distributed_send(2 * u, 1 - rank, "halo", stapled_to=received) + u])

    (result,) = Caller(actx, exchange)(actx.from_numpy(np.full(4, rank + 1.0)))
    print(json.dumps(actx.to_numpy(result)[0]))
"""


def test_the_parts_of_a_partition_are_one_build_on_each_rank(sandbox):
    sandbox.write(DISTRIBUTED)
    run = [*JITSCOPE, "run", "-q", "--passes", "-o", "run.db", "--", sys.executable, "-m", "mpi4py", "app.py"]
    done = sandbox.call(["mpiexec", "-n", "2", *run])
    assert done.returncode == 0, done.stderr
    assert sorted(map(json.loads, done.stdout.split())) == [4.0, 5.0]
    recording = sandbox.load()
    assert sorted((build.name, build.rank) for build in recording.builds) == [("exchange", 0), ("exchange", 1)]
    assert [row.runs for row in named(recording.passes, "generate_loopy")] == [2, 2]
    assert len(named(recording.passes, "find_distributed_partition")) == 2
    assert (with_id(recording.findings, "built-on-every-rank"), recording.warnings) == ([], [])
