"""Each kind of edit gives the result of an uncached run, and the expected outcome. One script holds them all."""

import json
import re
import shutil
from typing import NamedTuple

import pytest

from support import Sandbox, named

# `<<before|after>>` is an edit.
FILES = {
    "physics.py": """
        import dace

        GAIN = <<1.0|7.0>>
        OFFSET = <<1.0|2.0>>
        UNUSED = <<1|2>>
        KIND = dace.<<float64|int32>>

        @dace.program
        def shift(a):
            a += OFFSET

        @dace.program
        def optional(a, b=None):
            if b is None:
                a += <<1|2>>

        def helper(a):
            a *= <<2|3>>

        def boost(a):
            pass

        @dace.frontend.common.op_repository.replaces("physics.boost")
        def _(visitor, sdfg, state, a):
            item = dace.Memlet(f"{a}[0]")
            state.add_mapped_tasklet("t", {"i": "0:1"}, {}, "y = <<2|3>>", {"y": item}, external_edges=True)
            return []
    """,
    "rate.txt": "<<2|5>>",
    "gain.h": "#define HEADER_GAIN <<2|3>>\n",
    "app.py": """
        import json, os, pathlib, shutil, types
        import dace
        import numpy as np
        import physics
        from physics import boost as renamed

        N = dace.symbol("N")
        TABLE = np.full(4, <<1.0|9.0>>)
        NARROW = np.full(4, 0.1, np.<<float64|float32>>)
        LEFT = np.zeros(4)
        RIGHT = <<np.zeros(4)|LEFT>>
        <<|# moves all that follows>>
        <<|pass>>

        @dace.program
        def comment(a: dace.float64[N]):
            <<|# a comment>>
            hidden = np.sum(a)
            for i in range(2):
                a[i] = hidden
            return hidden * 2

        @dace.program
        def body(a):
            a += <<1|2>>

        @dace.program
        def constant(a):
            a *= physics.GAIN

        @dace.program
        def nested(a):
            physics.shift(a)

        @dace.program
        def default(a):
            physics.optional(a)

        @dace.program
        def plain_function(a):
            physics.helper(a)

        @dace.program
        def scale(a, config: dace.compiletime):
            a *= config.factor

        @dace.program
        def compile_time(a, config: dace.compiletime):
            scale(a, config)

        @dace.program
        def array_contents(a):
            a += TABLE

        @dace.program
        def array_type(a):
            a += NARROW

        @dace.program
        def touch_right():
            RIGHT[:] += 1

        @dace.program
        def aliasing(a):
            LEFT[:] += 1
            touch_right()
            a += LEFT

        @dace.program
        def local_type(a):
            rounded = np.ndarray([4], physics.KIND)
            rounded[:] = a + 0.25
            a[:] = rounded + 0.5

        def inhibit(function):
            return function

        @inhibit
        def outside(a, amount):
            a += amount * <<1|4>>

        @dace.program
        def callback(a):
            outside(a, amount=2)

        @inhibit
        def double(a):
            a *= 2

        @inhibit
        def square(a):
            a *= a

        BEFORE, AFTER = double, <<double|square>>

        @dace.program
        def first(a):
            BEFORE(a)

        @dace.program
        def second(a):
            AFTER(a)

        @dace.program
        def shared_callback(a):
            first(a)
            second(a)

        @dace.program
        def replacement(a):
            renamed(a)

        level = <<5.0|6.0>>
        i = hidden = <<1|2>>

        @dace.program
        def global_over_local(a):
            level = a[0]
            for i in dace.map[0:4]:
                a[i] = level  # which DaCe takes for the global

        class Model:
            @property
            def rate(self):
                return int(pathlib.Path("rate.txt").read_text())

            @dace.method
            def step(self, a):
                a *= self.rate

        STEPS = iter([1, <<2|3>>])

        @dace.program
        def iterator(a):
            for step in dace.unroll(STEPS):
                a += step

        @dace.program
        def header(a):
            with dace.tasklet(dace.Language.CPP):
                x << a[0]
                y >> a[1]
                '''
                #include "../../../../gain.h"
                y = x * HEADER_GAIN;
                '''

        @dace.program
        def option(a):
            a += 1

        simplify = dace.SDFG.simplify

        def with_option(a):
            dace.SDFG.simplify = lambda sdfg, **options: simplify(sdfg, validate=<<True|False>>)
            with dace.config.set_temporary("optimizer", "automatic_simplification", value=<<True|False>>):
                option(a)
            dace.SDFG.simplify = simplify

        @dace.program(auto_optimize=True)
        def specialized(a: dace.float64[N]):
            a += N

        class Foreign(dace.frontend.python.common.SDFGConvertible):
            def __sdfg__(self, *args, **kwargs):
                return physics.shift.to_sdfg(*args, **kwargs)

            def __sdfg_closure__(self, reevaluate=None):
                return {}

            def __sdfg_signature__(self):
                return ["a"], []

            def closure_resolver(self, *args, **kwargs):
                return dace.frontend.python.common.SDFGClosure()

        FOREIGN = Foreign()

        @dace.program
        def foreign(a):
            FOREIGN(a)

        calls = {each.name: each for each in (
            comment, constant, nested, default, plain_function, array_contents, array_type, aliasing, local_type,
            callback, iterator, header, foreign, shared_callback, replacement, global_over_local,
        )}
        calls["Model.step"] = Model().step
        calls["compile_time"] = lambda a: compile_time(a, types.SimpleNamespace(factor=<<2|3>>, unused=object()))
        calls["option"] = with_option
        calls["specialized"] = lambda a: (b := np.ones(<<4|6>>), specialized(b), specialized(b))[0]

        def from_the_build_folder(a):
            body(np.ones(4))
            shutil.rmtree("copy", ignore_errors=True)
            dace.codegen.compiler.load_precompiled_sdfg(shutil.copytree(".dacecache/body", "copy"))(a=a)

        calls["body"] = from_the_build_folder
        results = {}
        for name, call in calls.items():
            a = np.arange(1.5, 5)
            returned = call(a)
            results[name] = [a.tolist(), None if returned is None else returned.tolist()]
        print(json.dumps(results))
    """,
}


class Edit(NamedTuple):
    program: str
    outcome: str
    cause: str = ""
    changes_result: bool = True


EDITS = [
    Edit("comment", "hit", changes_result=False),
    Edit("array_contents", "hit"),
    Edit("callback", "hit"),
    Edit("body", "miss", "`the code of body` changed"),
    Edit("constant", "miss", "`physics.GAIN` changed from 1.0 to 7.0"),
    Edit("nested", "miss", "`physics.OFFSET` changed from 1.0 to 2.0"),
    Edit("default", "miss", "`the code of optional` changed"),
    Edit("plain_function", "miss", "`the code of helper` changed"),
    Edit("compile_time", "miss", "`config.factor` changed from 2 to 3"),
    Edit("array_type", "miss", "`NARROW` changed from float64[4] to float32[4]"),
    Edit("aliasing", "miss", "shared array"),
    Edit("shared_callback", "miss", "callback"),
    Edit("replacement", "miss", "`the code of physics._` changed"),
    Edit("global_over_local", "miss", "`level` changed from 5.0 to 6.0"),
    Edit("local_type", "miss", "`physics.KIND` changed"),
    Edit("Model.step", "miss", "`self.rate` changed from 2 to 5"),
    Edit("iterator", "miss", "computed at compile time"),
    Edit("header", "miss", "gain.h` changed"),
    Edit("option", "miss", "optimizer.automatic_simplification", changes_result=False),
    Edit("specialized", "miss", "auto_optimize"),
    Edit("foreign", "refused", "not cached, because `foreign` uses a Foreign"),
]
each_edit = pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.program)


def write(sandbox, edited):
    for name, text in FILES.items():
        sandbox.write(re.sub(r"<<([^<|\n]*)\|(.*?)>>", r"\2" if edited else r"\1", text), name)


def results(run):
    return json.loads(run.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def runs(shared, tmp_path_factory):
    env = {"JITSCOPE_CACHE_DIR": str(tmp_path_factory.mktemp("cache")), "PYTHONDONTWRITEBYTECODE": "1"}
    found = {}
    for name, edited in (("cold", False), ("edited", True), ("undone", False)):
        write(shared, edited)
        found[name] = shared.profile(None, "--cache", **env)
    moved = Sandbox(tmp_path_factory.mktemp("moved"))
    write(moved, True)
    found["moved"] = moved.profile(None, "--cache", **env)
    shutil.rmtree(moved.folder / ".dacecache")
    found["uncached"] = moved.profile(**env)
    return found


@each_edit
def test_results_are_those_of_an_uncached_run(runs, edit):
    cold, edited, undone, moved, uncached = (results(run)[edit.program] for run in runs.values())
    assert (edited, moved, undone) == (uncached, uncached, cold)
    assert (edited != cold) == edit.changes_result


@each_edit
def test_an_edit_has_its_outcome_and_cause(runs, edit):
    build = named(runs["edited"].builds, edit.program)[0]
    assert build.cache == edit.outcome
    assert edit.cause in (build.cause or "")


@each_edit
def test_an_undone_edit_and_a_moved_checkout_hit(runs, edit):
    cold, undone, moved = (named(runs[name].builds, edit.program)[0].cache for name in ("cold", "undone", "moved"))
    if edit.outcome == "refused":
        assert {cold, undone, moved} == {"refused"}
    else:  # the moved checkout has a header of its own
        assert (cold, undone, moved) == ("miss", "hit", "miss" if edit.program == "header" else "hit")


def test_a_patch_to_dace_is_tracked(runs):
    assert "`the code of with_option.<lambda>` changed" in named(runs["edited"].builds, "option")[0].cause


def test_a_hit_builds_nothing_and_its_calls_are_counted(runs):
    for build in runs["undone"].builds:
        if build.cache == "hit":
            assert [build.stages[stage] for stage in ("optimize", "codegen", "compile")] == [0, 0, 0]
    assert [kernel.calls for kernel in named(runs["undone"].kernels, "specialized")] == [2]
    assert {kernel.name for kernel in runs["undone"].kernels} == {edit.program for edit in EDITS}
