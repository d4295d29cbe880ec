"""`cached_build`, orchestrated stencils, and what surrounds a hit."""

import json
import re
import shutil
from importlib import metadata

import pytest

from support import named, only

PIPELINE = """
    import json, time
    import dace, jitscope
    import numpy as np
    from dace.transformation import pass_pipeline
    from dace.transformation.auto.auto_optimize import auto_optimize
    from dace.transformation.dataflow import MapTiling

    N = dace.symbol("N")
    GAIN = <<2.0|2.0|4.0>>

    @dace.program
    def scale(a: dace.float64[N], extra: dace.compiletime):
        a[:] = a * GAIN + extra

    @dace.properties.make_properties
    class Rewrite(pass_pipeline.Pass):
        operator = dace.properties.Property(dtype=str, default="*")

        def modifies(self):
            return pass_pipeline.Modifies.Everything

        def should_reapply(self, _):
            return False

        @jitscope.span("rewrite")
        def apply_pass(self, sdfg, _):
            for node, _ in sdfg.all_nodes_recursive():
                if isinstance(node, dace.nodes.Tasklet):
                    node.code.as_string = node.code.as_string.replace(self.operator, "<<+|-|->>")

    @jitscope.cached_build
    def build(program, n):
        sdfg = program.to_sdfg(extra=1)
        sdfg.specialize({"N": n})
        Rewrite().apply_pass(sdfg, {})
        sdfg.apply_transformations(MapTiling)
        return auto_optimize(sdfg, dace.DeviceType.CPU).compile()

    a = np.ones(4)
    compiled = build(scale, 4)
    compiled(a=a)
    compiled.sdfg.validate()
    print(json.dumps([a[0], len(list(compiled.sdfg.all_nodes_recursive()))]))
"""

STENCILS = """
    import json
    import dace
    import numpy as np
    from gt4py.cartesian import gtscript
    from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval

    @gtscript.function
    def third(x):
        return x / <<3.0|3.0|3.0|6.0>>

    @gtscript.lazy_stencil("dace:cpu", dtypes={"T": np.<<float64|float64|float32|float32>>})
    def thirds(a: Field[np.float64]):
        with computation(PARALLEL), interval(...):
            <<|# a comment
            ||>>t: T = third(a)
            a = t

    @dace.program
    def step(a):
        thirds(a)

    class Storage(np.ndarray):
        def __descriptor__(self):
            descriptor = dace.data.create_datadescriptor(np.asarray(self))
            descriptor.__gt_origin__ = (<<0|0|0|0|1>>, 0, 0)
            return descriptor

    a = np.ones((2, 2, 2))
    with dace.config.set_temporary("compiler", "allow_view_arguments", value=True):
        step(a.view(Storage))
    print(json.dumps(a[0, 0, 0]))
"""

PROGRAMS = """
    import dace, jitscope
    import numpy as np

    @dace.program
    def inner(a):
        a += 1

    @dace.program
    def outer(a):
        inner(a)
        return a * 2

    a = np.zeros(3)
"""


def version(source, index):
    return re.sub(r"<<(.*?)>>", lambda found: found[1].split("|")[: index + 1][-1], source, flags=re.DOTALL)


def printed(run):
    return json.loads(run.stdout.splitlines()[-1])


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JITSCOPE_CACHE_DIR", str(tmp_path / "entries"))


def test_a_pipeline_hits_until_a_pass_or_its_program_is_edited(sandbox):
    runs = [sandbox.profile(version(PIPELINE, index), "--cache") for index in (0, 0, 1, 2)]
    builds = [only(run.builds, "scale") for run in runs]
    assert [build.cache for build in builds] == ["miss", "hit", "miss", "miss"], builds[0].cause
    assert builds[2].cause == "`the code of Rewrite.apply_pass` changed"
    assert builds[3].cause == "`GAIN` changed from 2.0 to 4.0"
    assert [printed(run)[0] for run in runs] == [4.0, 4.0, 0.0, -2.0]
    assert printed(runs[1]) == printed(runs[0])
    assert (len(runs[1].builds), only(runs[1].kernels, "scale").calls) == (1, 1)

    # The profiler's own hooks on passes are no part of an entry.
    assert only(sandbox.profile(None, "--cache", "--passes").builds, "scale").cache == "hit"


def test_a_pipeline_that_makes_its_own_program_follows_the_type_hints(sandbox):
    source = """
        import dace, jitscope
        import numpy as np

        jitscope.enable_cache()

        def make(size):
            def fill(a: dace.float64[size]):
                a[:] = 1
            return fill

        @jitscope.cached_build
        def build(function):
            return dace.program(function).compile()

        for size, outcome in (2, "miss"), (3, "miss"), (2, "hit"):
            with jitscope.record() as recording:
                build(make(size))(a := np.zeros(3))
            assert (a.sum(), recording.builds[0].cache) == (size, outcome)
    """
    sandbox.python(source)


def test_a_stencil_is_not_stale_where_its_id_is(sandbox):
    source = STENCILS
    if metadata.version("gt4py").startswith("1.1."):  # which cannot take a temporary's type from `dtypes`
        source = source.replace("t: T", "t: <<float64|float64|float32|float32>>")
    runs = [sandbox.profile(version(source, index), "--cache") for index in range(5)]
    assert [only(run.builds, "step").cache for run in runs] == ["miss", "hit", "miss", "miss", "miss"]
    assert "`the stencil thirds` changed" in only(runs[2].builds, "step").cause
    assert [printed(run) for run in runs] == [1 / 3, 1 / 3, 0.3333333432674408, 0.1666666716337204, 1.0]


def test_a_stencil_that_is_built_on_its_own_can_be_orchestrated(sandbox):
    source = version(STENCILS, 0).replace("lazy_stencil", "stencil").replace("t: T", "t") + "    thirds(a)\n"
    runs = [sandbox.profile(source, "--cache") for _ in range(2)]
    assert [only(run.builds, "step").cache for run in runs] == ["miss", "hit"]
    assert [printed(run) for run in runs] == [1 / 3, 1 / 3]


def test_what_cannot_be_tracked_is_refused(sandbox):
    source = """
    import os

    @jitscope.cached_build
    def reads_the_environment(program):
        return program.compile(np.zeros(len(os.environ.get("ABSENT", "abc"))))

    reads_the_environment(outer)(a)
    inner.compile(a, save=True)(a)
    read = dace.SDFG.from_file
    jitscope.cached_build(lambda: read("_dacegraphs/program.sdfgz").compile())()(a)
    inner.to_sdfg(a).compile()(a)
    with dace.config.set_temporary("compiler", "use_cache", value=True):
        inner(a)
    assert list(a) == [5, 5, 5]
    """
    builds = sandbox.profile(PROGRAMS + source, "--cache").builds
    builds = [build for build in builds if build.parent is None]
    assert {build.cache for build in builds} == {"refused"}
    for build, reason in zip(builds, ("os.environ", "save=True", "from_file", "by hand", "use_cache"), strict=True):
        assert reason in build.cause


def test_a_hit_serves_a_later_build_and_survives_damage_and_verification(sandbox):
    first = sandbox.profile(PROGRAMS + "    inner(a)\n", "--cache")
    source = PROGRAMS + "    inner(a)\n    assert list(outer(a)) == [4, 4, 4]\n"
    second = sandbox.profile(source, "--cache")
    assert [build.cache for build in (*first.builds, *second.builds)] == ["miss", "hit", "miss", "hit"]

    done = sandbox.cli("cache", "verify", "app.py")
    assert done.returncode == 0, done.stdout + done.stderr
    entries = list((sandbox.folder / "entries").rglob("*.entry"))
    assert len(entries) == 2

    no_parser = "    jitscope.enable_cache()\n    dace.frontend.python.newast.parse_dace_program = None\n    inner(a)"
    assert sandbox.python(source.replace("    inner(a)\n    assert", no_parser + "\n    assert")).stderr == ""

    for path in entries:
        path.write_bytes(path.read_bytes()[:-9])
    damaged = sandbox.profile(PROGRAMS + "    inner(a)\n    assert a[0] == 1\n", "--cache")
    assert named(damaged.builds, "inner")[0].cache == "miss"
    assert [each.id for each in damaged.warnings] == ["cache-damaged"]


def test_builders_share_a_build_folder_and_outlive_a_killed_one(sandbox):
    source = """
        import multiprocessing, os, signal
        import dace, jitscope
        import numpy as np
        from dace.codegen import compiler

        jitscope.enable_cache()

        @dace.program
        def fill(a, value: dace.compiletime):
            a[:] = value

        def call(value):
            with jitscope.record() as recording:
                fill(a := np.zeros(2), value)
            return float(a[0]), recording.builds[0].cache

        def die_with_both_leases():
            os.environ["PATH"] = os.path.abspath("tools") + os.pathsep + os.environ["PATH"]
            os.environ["BUILDER"] = str(os.getpid())
            call(1)

        forks = multiprocessing.get_context("fork")
        victim = forks.Process(target=die_with_both_leases)
        victim.start(), victim.join()
        assert victim.exitcode == -signal.SIGKILL and os.path.isdir(".dacecache/fill/jitscope.lease")
        for expected in [(1, "hit"), (1, "miss"), (2, "miss")], [(1, "hit"), (1, "hit"), (2, "hit")]:
            with forks.Pool(3, maxtasksperchild=1) as pool:
                found = sorted(pool.map(call, [1, 2, 1], chunksize=1))
            assert found == expected, found
        assert not os.path.exists(".dacecache/fill/jitscope.lease")
    """
    # The compiler's assembler, which is found through PATH.
    sandbox.write(f'#!/bin/sh\nkill -9 $BUILDER\nexec {shutil.which("as")} "$@"\n', "tools/as").chmod(0o700)
    sandbox.python(source)


def test_a_fault_of_ours_costs_one_build(sandbox):
    source = """
    jitscope.enable_cache()
    from jitscope.frameworks.dace.caching.functions import Description
    usual, Description._dump = Description._dump, None
    inner(a)
    Description._dump = usual
    inner(a[:2].copy())
    assert a[0] == 1
    """
    assert "jitscope: warning" in sandbox.python(PROGRAMS + source).stderr
    assert len(list((sandbox.folder / "entries").rglob("*.entry"))) == 1


def test_generated_source_is_left_unformatted(sandbox):
    source = """
        import sys
        import black, jitscope
        import numpy as np
        from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval, stencil

        def double(a: Field[np.float64]):
            with computation(PARALLEL), interval(...):
                a = a*2

        formatted, original = [], black.format_str
        black.format_str = lambda source, **options: formatted.append(source) or original(source, **options)
        plain = stencil("numpy", double, rebuild=True)
        usual = len(formatted)
        jitscope.enable_cache()
        quick = stencil("numpy", double, rebuild=True)
        assert len(formatted) - usual < usual and quick.source == plain.source
        a = np.ones((1, 1, 1))
        quick(a)
        assert a.sum() == 2
    """
    sandbox.python(source)
