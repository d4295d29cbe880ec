"""GT4Py's cartesian stencils, alone and inside a DaCe program."""

import re

import pytest

from support import named, only, steps_of, with_id

START = """
    import time
    import dace
    import numpy as np
    from gt4py import storage
    from gt4py.cartesian import gtscript
    from gt4py.cartesian.gtc.passes.oir_pipeline import *
    from gt4py.cartesian.gtscript import PARALLEL, computation, interval

    Field = gtscript.Field[np.float64]

    @gtscript.function
    def grade(x):
        out = 0.0
        if x < 10:
            out = 1.0
        elif x < 20:
            out = 2.0
        elif x < 30:
            out = 3.0
        else:
            out = 4.0
        return out

    def sort(a: Field, b: Field):
        with computation(PARALLEL), interval(...):
            if a < 1:
                b = -1.0
            elif a < 2:
                b = -2.0
            else:
                b = grade(a)

    def scale(a: Field, b: Field):
        from __externals__ import GAIN

        with computation(PARALLEL), interval(...):
            if a > 0:
                b = GAIN * a
            else:
                b = 0.0

    def fields(backend):
        values = np.arange(36.0).reshape(3, 3, 4)
        return [storage.from_array(values, backend=backend, aligned_index=(0, 0, 0)) for _ in range(2)]
"""

BACKENDS = """
    for backend in ("numpy", "gt:cpu_ifirst", "dace:cpu"):
        start = time.perf_counter()
        stencil = gtscript.stencil(backend, scale, externals={"GAIN": 2.0})
        print(time.perf_counter() - start)
        a, b = fields(backend)
        stencil(a, b), stencil(a, b)
        stencil.freeze(origin={"a": (0, 0, 0), "b": (0, 0, 0)}, domain=(3, 3, 4))(a=a, b=b)

    start = time.perf_counter()
    lazy = gtscript.lazy_stencil("dace:cpu", sort)
    dace.Config.set("compiler", "allow_view_arguments", value=True)

    # Whole domains only: GT4Py 1.1 with DaCe 2 writes out of bounds for a part of one, with or without jitscope.
    @dace.program
    def model():
        lazy(a, b, origin=(0, 0, 0), domain=(3, 3, 4))
        lazy(b, a, origin=(0, 0, 0), domain=(3, 3, 4))
        lazy(a, b, origin=(0, 0, 0), domain=(3, 3, 4))

    model()
    print(time.perf_counter() - start)
    model()
"""


@pytest.fixture(scope="module")
def cold(shared):
    return shared.profile(START + BACKENDS, "--passes")


@pytest.mark.parametrize(("index", "backend"), [(0, "numpy"), (1, "gt:cpu_ifirst"), (2, "dace:cpu")])
def test_each_backend_is_split_into_named_steps(cold, shared, index, backend):
    build = named(cold.builds, "scale")[index]
    assert (build.framework, build.signature, build.cache) == ("gt4py", backend, "miss")
    assert build.line == shared.line_of("def scale")
    assert {"GTScript frontend", "oir passes", "source formatting"} <= set(steps_of(build))
    assert ("C++ compiler" in steps_of(build)) == (backend != "numpy")
    assert build.stages["other"] < 0.05 * build.total_s
    assert 0.8 < build.total_s / float(cold.stdout.split()[index]) <= 1.001


def test_plain_and_frozen_calls_are_counted(cold):
    assert [(kernel.calls, kernel.framework) for kernel in named(cold.kernels, "scale")] == [(3, "gt4py")] * 3
    assert only(cold.kernels, "model").calls == 2


def test_an_orchestrated_stencil_is_one_build_under_its_program(cold):
    model, stencil = only(cold.builds, "model"), only(cold.builds, "sort")
    assert (model.framework, stencil.framework, stencil.parent) == ("dace", "gt4py", model.id)
    assert {"GTScript frontend", "oir to SDFG", "SDFG freezing"} <= set(steps_of(stencil))
    assert stencil.cache == "miss"
    assert 0.8 < (model.total_s + stencil.total_s) / float(cold.stdout.split()[3]) <= 1.001
    assert model.stages["other"] + stencil.stages["other"] < 0.05 * (model.total_s + stencil.total_s)


def test_gtir_and_oir_passes(cold):
    rows = {row.name: row for row in cold.passes if row.build == named(cold.builds, "scale")[1].id}
    assert {"resolve_dtype", "upcast", "HorizontalExecutionMerging", "KCacheDetection"} <= set(rows)
    assert {row.tool for row in rows.values()} == {"gt4py", "c++"}
    assert (rows["AdjacentLoopMerging"].runs, rows["AdjacentLoopMerging"].unchanged_runs) == (1, 1)
    assert rows["resolve_dtype"].unchanged_runs == 0


def test_chains_of_masks_have_their_line_and_count(cold, shared):
    found = {each.line: each.message for each in with_id(cold.findings, "mask-chain")}
    assert set(found) == {shared.line_of("if a < 1:"), shared.line_of("if x < 10:")}
    assert "3 branches in `sort` became 4 separate masks" in found[shared.line_of("if a < 1:")]
    assert "4 branches in `sort` became 6 separate masks" in found[shared.line_of("if x < 10:")]


def test_a_second_run_hits_the_cache(cold, shared):
    warm = shared.profile()
    assert [(build.cache, build.stages["compile"]) for build in named(warm.builds, "scale")[:3]] == [("hit", 0)] * 3
    assert only(warm.builds, "sort").cache == "hit"


def test_an_inlined_stencil_has_a_build_in_each_caller_which_says_if_its_sdfg_was_reused(sandbox):
    source = """
    lazy = gtscript.lazy_stencil("dace:cpu", scale, externals={"GAIN": %s})
    lazy.field_info
    a, b = fields("dace:cpu")

    @dace.program
    def inner(x, y):
        lazy(x, y, origin=(0, 0, 0), domain=(3, 3, 4))

    @dace.program
    def outer():
        lazy(a, b, origin=(0, 0, 0), domain=(3, 3, 4))
        inner(b, a)

    outer.to_sdfg(simplify=False)
    """
    recording = sandbox.profile(START + source % 1.0)
    first, second = named(recording.builds, "scale")
    assert (first.parent, first.cache) == (only(recording.builds, "outer").id, "miss")
    assert (second.parent, second.cache) == (only(recording.builds, "inner").id, "hit")
    assert {"making the stencil", "GTScript frontend", "analysing fields"} <= set(steps_of(first))

    edited = named(sandbox.profile(START + source % 2.0).builds, "scale")[0]
    assert edited.cause == "its source, externals or options differ from those it was cached with"


def test_causes(sandbox):
    build = '    gtscript.stencil("numpy", scale, externals={"GAIN": %s}, rebuild=%s)\n'
    first = sandbox.profile(START + build % (1, False) + build % (2, False) + build % (2, False))
    assert [(each.cache, each.cause) for each in first.builds] == [
        ("miss", None),
        ("miss", "`GAIN` changed from 1 to 2"),
        ("hit", "stencil defined anew on each call"),
    ]
    (changed,) = sandbox.profile(START + build % (3, False)).builds
    assert changed.cause == "its source, externals or options differ from those it was cached with"
    (forced,) = sandbox.profile(START + build % (3, True)).builds
    assert (forced.cache, forced.cause) == ("off", "rebuild=True")


def test_a_decorated_stencil_with_passes_of_its_own(sandbox):
    source = """
    def mine(tree):
        return tree

    @gtscript.stencil(
        "numpy", oir_pipeline=DefaultPipeline(add_steps=[mine], skip=DefaultPipeline.all_steps()[-4:])
    )
    def decorated(stencil: Field, b: Field):
        with computation(PARALLEL), interval(...):
            if stencil > 5:
                b = 1.0
            elif stencil > 3:
                b = 2.0
            else:
                b = 3.0

    decorated(*fields("numpy"))
    """
    recording = sandbox.profile(START + source, "--passes")
    assert only(recording.kernels, "decorated").calls == 1
    assert [each.line for each in with_id(recording.findings, "mask-chain")] == [sandbox.line_of("if stencil > 5")]
    assert "added to the `skip` of its `oir_pipeline`" in with_id(recording.findings, "idle-passes")[0].message


def test_the_option_for_idle_passes_skips_them_and_keeps_the_result(sandbox):
    run = '    a, b = fields("numpy")\n    gtscript.stencil("numpy", sort, %s)(a, b)\n    print(b.tolist())\n'
    before = sandbox.profile(START + run % "", "--passes")
    (finding,) = with_id(before.findings, "idle-passes")
    after = sandbox.profile(START + run % re.search(r"with `(.*?)`", finding.message)[1], "--passes")
    assert after.stdout == before.stdout
    assert with_id(after.findings, "idle-passes") == []
    assert {row.name for row in after.passes} < {row.name for row in before.passes}
