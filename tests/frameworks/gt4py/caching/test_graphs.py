"""The SDFGs of stencils that DaCe programs inline."""

import json
import textwrap

import pytest

from support import Sandbox, named, only, steps_of

HEAD = """
import json, os
import dace
import numpy as np
from gt4py.cartesian import gtscript
from gt4py.cartesian.gtc.passes.oir_pipeline import DefaultPipeline
from gt4py.cartesian.gtscript import FORWARD, PARALLEL, Field, computation, interval

def smooth(a: Field[np.float64], b: Field[np.float64]):
    from __externals__ import GAIN
    with computation(PARALLEL), interval(...):
        b = (a[1, 0, 0] + a[-1, 0, 0]) / 3.0 * GAIN
        if b > 0.3:
            b = sqrt(b)
    with computation(FORWARD), interval(1, None):
        b += b[0, 0, -1] * 0.1

def make(gain=1.0, **options):
    return gtscript.lazy_stencil("dace:cpu", smooth, externals={"GAIN": gain}, **options)
"""

PROGRAM = """
    first, equal = make(), make()

    @dace.program
    def step(a, b, c):
        first(a, b, origin=(1, 0, 0), domain=(4, 2, 3))
        equal(b, c, origin=(1, 0, 0), domain=(4, 2, 3))
        c *= SCALE

    a, b, c = np.random.default_rng(0).random((6, 2, 3)), np.zeros((6, 2, 3)), np.zeros((6, 2, 3))
"""

CALL = """
    step(a, b, c)
    print(c.tobytes().hex())
"""

INLINE = """
    def inline(stencil, origin=(1, 0, 0), domain=(4, 2, 3)):
        field = dace.float64[6, 2, 3]
        return stencil.__sdfg__(a=field, b=field, origin=origin, domain=domain)

    def code(sdfg):
        nodes = [node for node, _ in sdfg.all_nodes_recursive() if isinstance(node, dace.nodes.Tasklet)]
        return " ".join(node.code.as_string for node in nodes)
"""


def program(*parts):
    return HEAD + "".join(map(textwrap.dedent, parts))


def work_of(build):
    """Which of analysing, lowering and freezing a build did."""
    return [step for step in ("gtir to oir", "oir to SDFG", "SDFG freezing") if step in steps_of(build)]


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JITSCOPE_CACHE_DIR", str(tmp_path / "entries"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def test_another_folder_and_an_equal_stencil_reuse_the_sdfg_with_the_same_bits(sandbox):
    cold = sandbox.profile(program("SCALE = 2.0\n", PROGRAM, "step.to_sdfg(a, b, c, simplify=False)"), "--cache")
    assert [(build.cache, len(work_of(build))) for build in named(cold.builds, "smooth")] == [("miss", 3), ("hit", 0)]
    assert list(sandbox.folder.glob(".gt_cache/**/*.sdfgz")) == []

    other = Sandbox(sandbox.folder / "other")
    other.folder.mkdir()
    edited = other.profile(program("SCALE = 3.0\n", PROGRAM, CALL), "--cache")
    assert only(edited.builds, "step").cache == "miss"
    assert [(build.cache, work_of(build)) for build in named(edited.builds, "smooth")] == [("hit", [])] * 2

    assert edited.stdout == other.python(program("SCALE = 3.0\n", PROGRAM, CALL)).stdout


def test_each_input_of_an_sdfg_misses_and_is_named(sandbox):
    source = """
        usual = code(inline(make()))
        assert "7.0" in code(inline(make(gain=7.0))) and "7.0" not in usual
        inline(make(), domain=(3, 2, 3))
        inline(make(), origin=(1, 0, 1), domain=(3, 2, 3))
        with dace.config.set_temporary("optimizer", "autotile_size", value=7):
            inline(make())
        inline(make(oir_pipeline=DefaultPipeline(skip=DefaultPipeline.all_steps()[:1])))
        os.environ["OMP_NUM_THREADS"] = "2"
        inline(make())
        os.environ["OMP_NUM_THREADS"] = "1"

        changed = inline(make())
        changed.remove_nodes_from(changed.nodes())
        assert code(inline(make())) == usual
    """
    builds = named(sandbox.profile(program(INLINE, source), "--cache").builds, "smooth")
    assert [build.cache for build in builds] == ["miss"] * 7 + ["hit"] * 2
    changed = ["`GAIN`", "`the domain`", "`the origin`", "autotile_size", "`the options`", "OMP_NUM_THREADS"]
    for build, label in zip(builds[1:], changed, strict=False):
        assert label in build.cause
    assert work_of(builds[2]) == ["SDFG freezing"]

    sandbox.write(program(INLINE, "inline(make())"))
    verified = sandbox.cli("cache", "verify", "app.py")
    assert verified.returncode == 0, verified.stderr


def test_a_pass_of_the_programs_counts_by_its_code_unless_it_cannot_be_tracked(sandbox):
    source = """
        def rename(stencil):
            return stencil.copy(update={"name": "NAME"})

        def reads_the_environment(stencil):
            return stencil.copy(update={"name": os.environ["STENCIL"]})

        names = []
        for step in rename, reads_the_environment:
            names.append(inline(make(oir_pipeline=DefaultPipeline(add_steps=[step]))).name)
        print(json.dumps(names))
    """
    for name in ("first", "second"):
        run = sandbox.profile(program(INLINE, source.replace("NAME", name)), "--cache", STENCIL="outside")
        assert json.loads(run.stdout) == [f"frozen_{name}", "frozen_outside"]
        assert [build.cache for build in named(run.builds, "smooth")] == ["miss", "refused"]


def test_a_miss_names_a_functions_global_once(sandbox):
    source = """
        FACTOR = {}

        @gtscript.function
        def scaled(a):
            return a * FACTOR

        @gtscript.lazy_stencil(backend="dace:cpu")
        def scale(a: Field[np.float64]):
            with computation(PARALLEL), interval(...):
                a = scaled(a)

        @dace.program
        def part(a):
            scale(a, origin=(0, 0, 0), domain=(2, 2, 2))

        @dace.program
        def top(a: dace.float64[2, 2, 2]):
            part(a)

        top.to_sdfg(simplify=False)
    """
    sandbox.profile(program(source.format(0.5)), "--cache")
    cause = only(sandbox.profile(program(source.format(1.5)), "--cache").builds, "part").cause
    assert cause == "`scale: FACTOR` changed from 0.5 to 1.5; `the stencil scale` changed"
