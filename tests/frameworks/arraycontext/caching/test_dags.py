"""A traced DAG's program comes from the cache. These need the lazy libraries, so they are for `make test-lazy`."""

import shutil
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.lazy

START = """
    import os, sys, warnings
    import jitscope

    if os.environ.get("CACHE"):
        jitscope.enable_cache()

    import loopy as lp
    import numpy as np
    import pyopencl as cl
    import pyopencl.tools
    import pytato as pt
    from meshmode.array_context import PytatoPyOpenCLArrayContext

    warnings.simplefilter("ignore")
    queue = cl.CommandQueue(cl.create_some_context(False))
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))

    generated = []
    sys.addaudithook(lambda event, args: event == "compile" and "invoke_" in str(args[1]) and generated.append(1))
"""

SIMPLE = """
    class Context(PytatoPyOpenCLArrayContext):
        def __init__(self, queue, allocator, shift):
            super().__init__(queue, allocator)
            self.shift = shift
            self.started_in = os.getpid()

        def transform_dag(self, dag):
            shifted = {name: array.expr + self.shift for name, array in dag.items() if name != "_actx_out"}
            return super().transform_dag(pt.make_dict_of_named_arrays(shifted) if shifted else dag)

    actx = Context(queue, pool, 0.0)
    a, b = actx.from_numpy(np.array([1.0, 2.0])), actx.from_numpy(np.array([10.0, 20.0]))

    def combine(x):
        return pytools.obj_array.make_obj_array([2.0 * x + a - b])

    import pytools.obj_array
    (result,) = actx.compile(combine)(actx.from_numpy(np.array([100.0, 200.0])))
    print(actx.to_numpy(result).tolist(), actx.to_numpy(a * b).tolist())
"""

HELPERS = """
    from pytools.obj_array import make_obj_array

    Base = PytatoPyOpenCLArrayContext
    VALUE = float(os.environ.get("VALUE", 1))

    def plus(dag, term):
        return pt.make_dict_of_named_arrays({name: array.expr + term for name, array in dag.items()})

    def show(actx, function=lambda x: 2 * x):
        (result,) = actx.compile(lambda x: make_obj_array([function(x)]))(actx.from_numpy(np.ones(2)))
        print(actx.to_numpy(result).tolist())
"""

# Its context freezes the geometry's factors in the midst of transforming.
SOLVER = """
    from grudge import geometry, op
    from grudge.array_context import get_reasonable_array_context_class
    from grudge.discretization import make_discretization_collection
    from meshmode.mesh.generation import generate_regular_rect_mesh
    from pytools.obj_array import make_obj_array

    actx = get_reasonable_array_context_class(lazy=True, distributed=False)(queue, pool)
    mesh = generate_regular_rect_mesh(a=(0,), b=(float(os.environ["WIDTH"]),), nelements_per_axis=(3,))
    dcoll = make_discretization_collection(actx, mesh, order=1)
    (x,) = actx.thaw(dcoll.nodes())

    def rhs(u):
        return make_obj_array([op.inverse_mass(dcoll, op.weak_local_d_dx(dcoll, 0, u * u))])

    (result,) = actx.compile(rhs)(actx.thaw(actx.freeze(x + 1)))
    print(actx.to_numpy(result[0]).tobytes().hex(), sorted(map(str, result[0].axes[0].tags)))
"""

RANKS = """
    from grudge.array_context import MPIPytatoArrayContext
    from mpi4py import MPI
    from pytools.obj_array import make_obj_array

    comm = MPI.COMM_WORLD
    gain = float(sys.argv[1 + comm.rank])
    options = {"use_axis_tag_inference_fallback": True, "use_einsum_inference_fallback": True}
    actx = MPIPytatoArrayContext(comm, queue, mpi_base_tag=100, allocator=pool, **options)

    def swap(x):
        other = 1 - comm.rank
        received = pt.make_distributed_recv(other, "swap", x.shape, x.dtype)
        return make_obj_array([pt.staple_distributed_send(gain * x, other, "swap", stapled_to=received + x)])

    (result,) = actx.compile(swap)(actx.from_numpy(np.ones(2)))
    report = comm.gather((actx.to_numpy(result).tolist(), len(generated)))
    if comm.rank == 0:
        print(report)
"""


def run(sandbox, body, **env):
    """What the program prints, and how many kernels Loopy has generated code for."""
    lines = sandbox.python(f"{START}{body}    print(len(generated))", **{"CACHE": "1"} | env).stdout.splitlines()
    return lines[0], int(lines[1])


def cause_of(sandbox, body):
    """The cache's outcome for `combine`, and what the program prints."""
    recording = sandbox.profile(START + body, "--cache")
    (build,) = [each for each in recording.builds if each.name == "combine"]
    return build.cache, build.cause or "", recording.stdout.strip()


def test_a_hit_takes_todays_data(sandbox):
    assert run(sandbox, SIMPLE) == ("[191.0, 382.0] [10.0, 40.0]", 2)
    assert run(sandbox, SIMPLE.replace("[1.0, 2.0]", "[3.0, 4.0]")) == ("[193.0, 384.0] [30.0, 80.0]", 0)


def test_each_edit_gives_the_uncached_result(sandbox):
    run(sandbox, SIMPLE)
    edits = [
        ("2.0 * x", "3.0 * x", "`a constant in the computation` changed", "[291.0, 582.0] [10.0, 40.0]"),
        ("a - b", "b - a", "", "[209.0, 418.0] [10.0, 40.0]"),
        ("a - b", "a - a", "the traced computation changed", "[200.0, 400.0] [10.0, 40.0]"),
        ("pool, 0.0", "pool, 1.0", "`the context's shift` changed from 0.0 to 1.0", "[192.0, 383.0] [11.0, 41.0]"),
        ("+ self.shift", "+ 2 + self.shift", "Context.transform_dag` changed", "[193.0, 384.0] [12.0, 42.0]"),
    ]
    for old, new, cause, result in edits:
        _, found_cause, printed = cause_of(sandbox, SIMPLE.replace(old, new))
        assert (cause in found_cause, printed) == (True, result), found_cause


def test_the_number_of_cores_counts_only_where_a_transform_reads_it(sandbox):
    def generated(body):
        return [run(sandbox, body, POCL_MAX_PTHREAD_COUNT=count, POCL_CPU_MAX_CU_COUNT=count)[1] for count in "121"]

    assert generated(SIMPLE) == [2, 0, 0]
    balancing = "\n    from meshmode.array_context import SingleGridWorkBalancingPytatoArrayContext as Balancing"
    assert generated(balancing + SIMPLE.replace("Context(PytatoPyOpenCLArrayContext)", "Context(Balancing)")) == [
        2,
        2,
        0,
    ]


def test_it_is_a_hit_in_a_new_home(sandbox):
    layer = sandbox.folder / "layer"
    sandbox.profile(START + SIMPLE, "--cache", JITSCOPE_CACHE_DIR=str(layer))
    shutil.rmtree(sandbox.folder / "cache")
    recording = sandbox.profile(None, "--cache", "--require-hits", JITSCOPE_CACHE_LAYERS=str(layer))
    assert [build.cache for build in recording.builds] == ["hit", "hit"]


def test_arrays_that_share_a_buffer_are_another_computation(sandbox):
    deduplicating = SIMPLE.replace("shifted = {", "dag = pt.transform.deduplicate_data_wrappers(dag); shifted = {")
    sharing = deduplicating.replace("    def combine", "    b = actx.thaw(actx.freeze(a))\n    def combine")
    assert run(sandbox, sharing)[0] == "[200.0, 400.0] [1.0, 4.0]"
    assert run(sandbox, deduplicating)[0] == "[191.0, 382.0] [10.0, 40.0]"


def test_transforms_that_cannot_be_tracked_are_refused(sandbox):
    table = [
        ("float(os.environ.get('SHIFT', 0))", "os.environ"),
        ("0 * self.to_numpy(pt.zeros(1) + 1)[0]", "read the contents of an array"),
        ("self.from_numpy(np.zeros(2))", "an array that is not in the traced computation"),
        ("(seen.append(1) or 0.0)", "change something that they read"),
    ]
    for shift, reason in table:
        body = "\n    seen = []" + SIMPLE.replace("+ self.shift", f"+ ({shift} if name[1] == 'p' else 0)")
        outcome, cause, printed = cause_of(sandbox, body)
        assert (outcome, reason in cause) == ("refused", True), cause
        assert printed == "[191.0, 382.0] [10.0, 40.0]"


def test_a_refused_build_has_the_libraries_caches_from_its_second_run(sandbox):
    body = """
    class Context(Base):
        def transform_dag(self, dag):
            return plus(dag, self.from_numpy(np.full(2, VALUE)))

        def transform_loopy_program(self, t_unit):
            return lp.preprocess_kernel(super().transform_loopy_program(t_unit))

    from pytools.persistent_dict import WriteOncePersistentDict

    stored, store = [], WriteOncePersistentDict.store
    WriteOncePersistentDict.store = lambda own, *a, **k: stored.append(own.identifier) or store(own, *a, **k)
    show(Context(queue, pool))
    generated = [each for each in stored if each.startswith("loopy-")]
"""
    assert run(sandbox, HELPERS + body) == ("[3.0, 3.0]", 0)
    result, count = run(sandbox, HELPERS + body)
    assert (result, count > 0) == ("[3.0, 3.0]", True)
    assert run(sandbox, HELPERS + body) == ("[3.0, 3.0]", 0)


def test_what_a_patch_reads_from_the_context_is_an_input(sandbox):
    body = """
    class Context(Base):
        shift = VALUE

    Base.transform_dag = lambda self, dag: plus(dag, self.shift)
    show(Context(queue, pool))
"""
    assert run(sandbox, HELPERS + body) == ("[3.0, 3.0]", 1)
    assert run(sandbox, HELPERS + body, VALUE="5") == ("[7.0, 7.0]", 1)
    assert run(sandbox, HELPERS + body) == ("[3.0, 3.0]", 0)


def test_a_device_array_of_the_context_is_passed_at_each_call(sandbox):
    body = """
    class Context(Base):
        def transform_dag(self, dag):
            return plus(dag, self.thaw(self.shift))

    actx = Context(queue, pool)
    actx.shift = actx.freeze(actx.from_numpy(np.full(2, VALUE)))
    show(actx)
"""
    sandbox.profile(START + HELPERS + body, "--cache")
    recording = sandbox.profile(START + HELPERS + body, "--cache", VALUE="5")
    assert ([each.cache for each in recording.builds], recording.stdout) == (["hit"], "[7.0, 7.0]\n")


def test_a_freeze_by_another_context_is_not_repeated_by_this_one(sandbox):
    body = """
    class Context(Base):
        def transform_dag(self, dag):
            helper = Base(self.queue)

            def fold(node):
                return helper.thaw(helper.freeze(2 * node)) if isinstance(node, pt.DataWrapper) else node

            return plus(pt.transform.map_and_copy(dag, fold), 100)

    actx = Context(queue, pool)
    data = actx.from_numpy(np.ones(2))
    show(actx, lambda x: x + data)
"""
    assert [run(sandbox, HELPERS + body)[0] for _ in range(2)] == ["[103.0, 103.0]"] * 2


def test_a_second_try_does_not_store_the_transforms_of_the_first(sandbox):
    body = """
    class Context(Base):
        def transform_dag(self, dag):
            return plus(dag, self.shift)

        def transform_loopy_program(self, t_unit):
            if self.shift:
                raise ValueError("no shift")
            return super().transform_loopy_program(t_unit)

    actx = Context(queue, pool)
    doubled = 2 * actx.from_numpy(np.ones(2))
    for actx.shift in (VALUE, 0.0):
        try:
            result = actx.to_numpy(doubled)
        except ValueError:
            pass
    print(result.tolist())
"""
    assert run(sandbox, HELPERS + body)[0] == "[3.0, 3.0]"  # as without the cache
    assert run(sandbox, HELPERS + body, VALUE="0")[0] == "[2.0, 2.0]"


def test_a_tag_that_compares_by_identity_stays_on_its_result(sandbox):
    body = """
    import dataclasses, pytools.tag

    class Field:
        def update_persistent_hash(self, hasher, builder):
            builder.rec(hasher, "field")

    @dataclasses.dataclass(frozen=True)
    class Of(pytools.tag.Tag):
        field: Field

    actx, tag = Base(queue, pool), Of(Field())
    print(tag in actx.freeze((2 * actx.from_numpy(np.ones(2))).tagged(tag)).tags)
"""
    assert [run(sandbox, HELPERS + body)[0] for _ in range(2)] == ["True"] * 2


def test_arraycontexts_options_for_loopy_are_an_input(sandbox):
    run(sandbox, SIMPLE)
    edit = "\n    import arraycontext.loopy\n    arraycontext.loopy._DEFAULT_LOOPY_OPTIONS.build_options = ['-w']"
    assert cause_of(sandbox, edit + SIMPLE)[:2] == ("miss", "`arraycontext's options for Loopy` changed")


def test_a_hit_repeats_what_the_transforms_have_frozen(sandbox):
    _, count = run(sandbox, SOLVER, WIDTH="1", PYTHONHASHSEED="1")
    assert count > 0
    expected, _ = run(sandbox, SOLVER, WIDTH="5", CACHE="")
    assert run(sandbox, SOLVER, WIDTH="5", PYTHONHASHSEED="2") == (expected, 0)


def test_a_hit_reports_the_flops_and_bytes_of_a_miss(sandbox):
    def work():
        kernels = sandbox.profile(START + SIMPLE, "--cache").kernels
        return sorted((each.name, each.flops, each.bytes) for each in kernels if each.flops)

    missed = work()
    assert [name for name, _, _ in missed] == ["combine", "frozen_result"]
    assert work() == missed


def test_ranks_need_not_agree_on_a_hit(sandbox):
    def launch(*gains):
        mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
        command = [mpiexec, "-n", "2", sys.executable, "-m", "mpi4py", sandbox.write(START + RANKS).name, *gains]
        done = sandbox.call(command, CACHE="1", MPIEXEC_TIMEOUT="300")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    launch("2", "3")
    assert launch("2", "5") == "[([6.0, 6.0], 0), ([3.0, 3.0], 1)]"
