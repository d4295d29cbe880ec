"""Loopy: stages, caches, causes, and FLOPs and bytes against worked values."""

import pytest

from support import named, only, steps_of, with_id

START = """
    import warnings
    import loopy as lp
    import numpy as np
    import pyopencl as cl
    import pyopencl.array as cla
    from loopy.version import LOOPY_USE_LANGUAGE_VERSION_2018_2

    warnings.simplefilter("error", lp.diagnostic.LoopyWarning)  # such as for a language version that went unseen
    warnings.simplefilter("ignore", lp.diagnostic.ParameterFinderWarning)
    context = cl.create_some_context(False)
    queue = cl.CommandQueue(context)

    def ones(*shape, dtype=np.float64):
        return cla.to_device(queue, np.ones(shape, dtype))

    def run(kernel, times=1, **arguments):
        executor = kernel.executor(context)
        for _ in range(times):
            executor(queue, **arguments)
        return executor
"""

WORKED = """
    axpy = lp.make_kernel("{[i]: 0<=i<n}", "z[i] = 2*x[i] - y[i]", name="axpy")
    axpy = lp.split_iname(axpy, "i", 16, outer_tag="g.0", inner_tag="l.0")
    executor = run(axpy, 3, x=ones(100), y=ones(100))
    executor(queue, x=ones(1000), y=ones(1000))

    matmul = lp.make_kernel("{[i,j,k]: 0<=i,j,k<n}", "c[i,j] = sum(k, a[i,k]*b[k,j])", name="matmul")
    matmul = lp.split_iname(matmul, "i", 4, outer_tag="g.0", inner_tag="l.1")
    matmul = lp.split_iname(matmul, "j", 4, outer_tag="g.1", inner_tag="l.0")
    run(matmul, a=ones(10, 10, dtype="f4"), b=ones(10, 10, dtype="f4"))

    run(lp.make_kernel("{[i,j]: 0<=j<=i<n}", "y[i] = sum(j, a[i,j])", name="triangle"), a=ones(20, 20))
    run(lp.make_kernel("{[i]: 0<=i<n}", "y[i] = x[i] + x[i+1] + sin(x[i+2])", name="stencil"), x=ones(12))
    run(lp.make_kernel("{[i]: 0<=i<n}", "y[i] = x[2*i] + 1", name="strided"), x=ones(19, dtype="i4"), n=10)
    run(lp.make_kernel("{[i]: 0<=i<n}", "y[i] = 2*x[i] if x[i] > 0 else 0", name="branch"), x=ones(10))

    run(lp.make_kernel("{[i]: 0<=i<n}", "y[i] = i*n*x[i]", name="integers"), x=ones(10))

    table = [lp.GlobalArg("x", np.float64, shape=(4,)), ...]
    gather = lp.make_kernel("{[i]: 0<=i<n}", "y[i] = x[index[i]]", table, name="gather")
    run(gather, x=ones(4), index=ones(10, dtype="i4"))

    ragged = lp.make_kernel(
        ["{[i]: 0<=i<n}", "{[j]: 0<=j<length}"], "<> length = lengths[i]\\ny[i] = sum(j, 2.0*j)", name="ragged"
    )
    run(ragged, lengths=ones(5, dtype="i4"))

    halves = ["y[i] = 2*x[i] {id=a}", "... gbarrier {id=b,dep=a}", "z[j] = y[j]*y[j] + 1 {dep=b}"]
    split = lp.make_kernel("{[i,j]: 0<=i,j<n}", halves, name="split")
    run(split, x=ones(10), y=ones(10))

    on_cpu = lp.make_kernel("{[i]: 0<=i<n}", "y[i] = 2*x[i]", name="on_cpu", target=lp.ExecutableCTarget()).executor()
    on_cpu(x=np.ones(10)), on_cpu(x=np.ones(30))

    executor(queue, x=ones(8, dtype="f4"), y=ones(8))

    direct, x = lp.make_kernel("{[i]: 0<=i<n}", "y[i] = x[i]", name="direct"), ones(4)
    warnings.simplefilter("ignore")
    for _ in range(3):
        direct(queue, x=x)
    queue.finish()
"""


@pytest.fixture(scope="module")
def worked(shared_twin):
    return shared_twin.profile(START + WORKED)


@pytest.mark.parametrize(
    ("name", "flops", "accessed", "footprint", "estimated"),
    [
        ("matmul", 2 * 10**3, 4 * (2 * 10**3 + 10**2), 4 * 3 * 10**2, False),
        ("triangle", 210, 8 * (210 + 20), 8 * (210 + 20), False),
        ("stencil", 3 * 10, 8 * 4 * 10, 8 * (12 + 10), False),
        ("strided", 0, 4 * 2 * 10, 4 * 2 * 10, False),
        ("integers", 10, 8 * 2 * 10, 8 * 2 * 10, False),
        ("branch", 10, 8 * 3 * 10, 8 * 2 * 10, True),
        ("gather", 0, (8 + 4 + 8) * 10, (8 + 4) * 10 + 8 * 4, True),
        ("split", 10, 8 * 2 * 10, 8 * 2 * 10, False),
        ("split_0", 2 * 10, 8 * 3 * 10, 8 * 2 * 10, False),
        ("on_cpu", 10 + 30, 8 * 2 * 40, 8 * 2 * 30, False),
        ("ragged", None, None, None, False),
    ],
)
def test_worked_values(worked, name, flops, accessed, footprint, estimated):
    kernel = only(worked.kernels, name)
    assert (kernel.flops, kernel.bytes, kernel.footprint_bytes) == (flops, accessed, footprint)
    assert (kernel.estimated, kernel.framework) == (estimated, "loopy")
    assert kernel.clock == ("host" if name == "on_cpu" else "device")


def test_sizes_are_told_apart_when_the_launches_have_one_shape(twin):
    recording = twin.profile(
        START
        + """
    executor = run(lp.make_kernel("{[i]: 0<=i<n}", "y[i] = 2*x[i]", name="serial"), 0)
    for n in [5, 5, 5, 7, 7, 5, 1000] * 30:
        executor(queue, x=ones(n))
    """
    )
    assert only(recording.kernels, "serial").flops == 30 * 1034


def test_fixed_sizes_are_told_apart_when_the_code_is_the_same(sandbox):
    recording = sandbox.profile(
        START
        + """
    for n in (128, 4096):
        kernel = lp.make_kernel("{[i]: 0<=i<%d}" % n, "y[i] = 2*x[i]", name="fixed")
        run(lp.split_iname(kernel, "i", 64, outer_tag="g.0", inner_tag="l.0"), x=ones(n))
    """
    )
    assert sorted(row.flops for row in named(recording.kernels, "fixed")) == [128, 4096]


def test_sizes_add_up_and_rates_follow(worked):
    mixed, doubles = sorted(named(worked.kernels, "axpy"), key=lambda kernel: kernel.calls)
    assert (doubles.calls, doubles.flops, doubles.bytes, doubles.footprint_bytes) == (4, 2 * 1300, 24 * 1300, 24_000)
    assert doubles.gflop_per_s == pytest.approx(2600 / doubles.total_s / 1e9)
    assert doubles.gbyte_per_s == pytest.approx(31_200 / doubles.total_s / 1e9)
    assert doubles.flop_per_byte == pytest.approx(1 / 12)
    assert (mixed.calls, mixed.bytes) == (1, 8 * (4 + 8 + 8))


def test_what_cannot_be_counted_says_why(worked):
    (warning,) = with_id(worked.warnings, "not-counted")
    assert "`ragged`" in warning.message
    assert "`length` depends on data" in warning.message


def test_one_build_runs_from_make_kernel_to_machine_code(worked, shared_twin):
    build = only(worked.builds, "matmul")
    assert (build.framework, build.cache, build.line) == ("loopy", "miss", shared_twin.line_of('name="matmul"'))
    expected = {"make_kernel", "transformations", "scheduling", "device code", "OpenCL driver", "PoCL, at first launch"}
    assert expected <= set(steps_of(build))
    assert build.stages["other"] < 0.05 * build.total_s
    assert "C compiler" in steps_of(only(worked.builds, "on_cpu"))
    assert [each.name for each in worked.builds if each.framework != "loopy"] == []


def test_causes(worked):
    assert named(worked.builds, "axpy")[-1].cause == "argument `x`: float64 became float32"
    assert [build.cause for build in named(worked.builds, "direct")] == [
        None,
        *["a new executor was made for it on each call"] * 2,
    ]
    (finding,) = with_id(worked.findings, "rebuilt-every-call")
    assert "reuse the executor" in finding.message


def test_cache_hits_and_a_cache_that_is_off(sandbox):
    source = START + '    run(lp.make_kernel("{[i]: 0<=i<n}", "y[i] = 2*x[i]", name="twice"), x=ones(4))'
    runs = sandbox.profile(source), sandbox.profile(), sandbox.profile(LOOPY_NO_CACHE="1")
    assert [only(each.builds, "twice").cache for each in runs] == ["miss", "hit", "off"]
    assert [[finding.id for finding in each.findings] for each in runs] == [[], [], ["never-cached"]]
    assert [only(each.kernels, "twice").flops for each in runs] == [4, 4, 4]


def test_a_miss_caused_by_the_hash_seed_is_a_finding(sandbox):
    sandbox.write(
        START
        + """
    kernel = lp.make_kernel("{[i,j,k,h]: 0<=i<ni and 0<=j<nj and 0<=k<nk and 0<=h<nh}", "y[i,j,k,h] = 1.0", name="fill")
    run(kernel, ni=1, nj=1, nk=1, nh=1)
    """
    )
    first, same, other = (sandbox.profile(PYTHONHASHSEED=seed) for seed in "112")
    assert (first.findings, only(same.builds, "fill").cache) == ([], "hit")
    (finding,) = with_id(other.findings, "cache-miss-unchanged")
    assert "`assumptions` hashes differently" in finding.message
    assert "PYTHONHASHSEED" in finding.message


def test_totals_per_step_for_an_executor_from_before_the_recording(twin):
    twin.python(
        START
        + """
    import jitscope
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    x = ones(50)
    executor = run(lp.make_kernel("{[i]: 0<=i<n}", "y[i] = 2*x[i]", name="twice"), x=x)
    with jitscope.record() as recording:
        for launches in (1, 2):
            for _ in range(launches):
                executor(queue, x=x)
            queue.finish()
            (row,) = jitscope.kernel_totals(reset=True)
            assert (row.calls, row.flops) == (launches, 50 * launches)
    assert (recording.builds, recording.kernels[0].flops) == ([], 150)
    """
    )


def test_passes(sandbox):
    source = (
        START
        + """
    kernel = lp.make_kernel("{[i,k]: 0<=i,k<n}", "y[i] = sum(k, a[i,k])", name="rows")
    run(lp.split_iname(kernel, "i", 4), a=ones(4, 4))
    """
    )
    rows = {row.name: row for row in sandbox.profile(source, "--passes").passes}
    assert {row.tool for row in rows.values()} == {"loopy"}
    assert (rows["split_iname"].runs, rows["split_iname"].unchanged_runs) == (1, 0)
    assert (rows["realize_reduction"].size_before, rows["realize_reduction"].size_after) == (1, 3)
    assert rows["realize_ilp"].unchanged_runs == rows["realize_ilp"].runs
    assert "linearize" in rows
