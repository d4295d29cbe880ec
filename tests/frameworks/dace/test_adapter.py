"""DaCe: stages, causes, caches, calls and passes."""

import json
import re

import pytest
from dace.codegen import compiler

from jitscope.frameworks.dace import causes
from support import named, only, steps_of, with_id

START = """
    import json, time
    import dace
    import numpy as np

    N = dace.symbol("N")

    @dace.program
    def double(a: dace.float64[N]):
        a[:] = a * 2

    @dace.program
    def jacobi(a: dace.float64[N], b: dace.float64[N]):
        for _ in range(3):
            b[1:-1] = 0.3 * (a[:-2] + a[1:-1] + a[2:])
            double(b)
            a[1:-1] = b[1:-1]

    a, b = np.arange(50.0), np.ones(50)
"""

PROGRAMS = """
    import jitscope
    from dace.transformation import pass_pipeline
    from dace.transformation.dataflow import MapTiling

    start = time.perf_counter()
    jacobi(a, b)
    print(time.perf_counter() - start)
    jacobi(a, b), jacobi(np.ones(9), np.ones(9))

    class Model:
        def __init__(self):
            self.gain = 2.0

        @dace.method
        def step(self, x):
            x[:] = x * self.gain

    model = Model()
    model.step(a), model.step(np.ones(7, np.float32))
    model.gain = 3.0
    model.step(a)
    Model().step(a)

    class Dawdle(pass_pipeline.Pass):
        def modifies(self):
            return pass_pipeline.Modifies.Everything

        def should_reapply(self, _):
            return False

        def apply_pass(self, sdfg, _):
            with jitscope.span("think", stage="optimize"):
                time.sleep(0.1)
            time.sleep(0.2)

    tuned = double.to_sdfg()
    tuned.apply_transformations(MapTiling)
    Dawdle().apply_pass(tuned, {})
    compiled = tuned.compile()
    compiled(a=a, N=50), compiled(a=a, N=50)

    sdfg = dace.SDFG("by_hand")
    sdfg.add_array("x", [1], dace.float64)
    state = sdfg.add_state()
    tasklet = state.add_tasklet("one", set(), {"out"}, "out = 1")
    state.add_edge(tasklet, "out", state.add_write("x"), None, dace.Memlet("x[0]"))
    for _ in range(3):
        sdfg(x=np.zeros(1))
"""


@pytest.fixture(scope="module")
def programs(shared):
    return shared.profile(START + PROGRAMS, "--passes", DACE_BUILD_CACHE_DIR=str(shared.folder))  # so CMake runs


def test_a_first_call_is_one_build_with_every_stage(programs, shared):
    build = only(programs.builds, "jacobi")
    assert (build.framework, build.line, build.cache) == ("dace", shared.line_of("def jacobi") - 1, "off")
    assert min(build.stages[stage] for stage in ("parse", "optimize", "codegen", "compile", "load")) > 0
    assert {"Python to SDFG", "simplify", "generating C++", "CMake", "C++ compiler"} <= set(steps_of(build))
    nested_s = sum(each.total_s for each in programs.builds if each.parent == build.id)
    assert 0.95 < (build.total_s + nested_s) / float(programs.stdout.split()[0]) <= 1.001
    assert all(each.stages["other"] < 0.05 * each.total_s for each in programs.builds)


def test_a_nested_program_is_a_build_within_its_callers(programs, shared):
    (nested,) = [build for build in programs.builds if build.parent]
    assert (nested.name, nested.line, nested.cache) == ("double", shared.line_of("def double") - 1, "off")
    assert nested.parent == only(programs.builds, "jacobi").id
    assert (nested.stages["parse"] > 0, nested.stages["compile"]) == (True, 0)


def test_calls_are_counted_without_their_builds(programs):
    calls = sorted((kernel.name, kernel.calls) for kernel in programs.kernels)
    assert calls == [*(("Model.step", n) for n in (1, 1, 2)), ("by_hand", 3), ("double", 2), ("jacobi", 3)]
    assert only(programs.kernels, "jacobi").total_s < only(programs.builds, "jacobi").total_s / 4


def test_causes(programs):
    assert [build.cause for build in named(programs.builds, "Model.step")] == [
        None,
        "argument `x`: float64 became float32, shape (50) became shape (7)",
        "`self.gain`: 2.0 became 3.0",
        "each new object compiles its methods again",
    ]
    (finding,) = with_id(programs.findings, "rebuilt-every-call")
    assert finding.message.startswith("`by_hand`")
    assert "sdfg.compile()" in finding.message


def test_work_between_parse_and_compile_belongs_to_the_build(programs):
    (build,) = [each for each in named(programs.builds, "double") if not each.parent]
    rows = {row.name: row for row in programs.passes if row.build == build.id}
    assert (rows["Dawdle"].tool, rows["Dawdle"].runs, rows["Dawdle"].unchanged_runs) == ("user", 1, 1)
    assert (rows["think"].tool, rows["MapTiling"].tool, rows["MapTiling"].runs) == ("user", "dace", 1)
    assert (rows["Dawdle"].total_s >= 0.199, rows["think"].total_s >= 0.099) == (True, True)
    assert rows["search for MapTiling"].size_after > rows["search for MapTiling"].size_before
    assert build.stages["optimize"] >= 0.298
    assert sum(row.total_s for row in rows.values()) <= build.total_s


def test_passes_say_what_they_changed(programs):
    rows = [row for row in programs.passes if row.build == only(programs.builds, "jacobi").id]
    judged = [row for row in rows if row.unchanged_runs is not None]
    assert any(row.unchanged_runs < row.runs and row.size_after < row.size_before for row in judged)
    assert all(row.size_before == row.size_after for row in judged if row.unchanged_runs == row.runs)
    assert {row.unchanged_runs for row in rows if row.kind == "analysis"} == {None}
    assert {("cmake", "CMake"), ("c++", "C++ compiler")} <= {(row.tool, row.name) for row in rows}


def test_the_option_for_idle_passes_skips_them_and_keeps_the_result(sandbox):
    run = "    sdfg(a=a, b=b, N=50)\n    print(json.dumps(list(a)))\n"
    before = sandbox.profile(f"{START}    sdfg = jacobi.to_sdfg()\n{run}", "--passes")
    (finding,) = with_id(before.findings, "idle-passes")
    option = re.search(r"with `(.*?)`", finding.message)[1]
    idle = re.findall(r"'(\w+)'", option)
    assert 0 < finding.cost_s <= sum(row.total_s for row in before.passes if row.name in idle) + 1e-9

    after = sandbox.profile(f"{START}    sdfg = jacobi.to_sdfg(simplify=False)\n    {option}\n{run}", "--passes")
    assert json.loads(after.stdout.splitlines()[-1]) == json.loads(before.stdout.splitlines()[-1])
    runs = [{row.name: row.runs for row in each.passes} for each in (before, after)]
    assert all(runs[1].get(name, 0) < runs[0][name] for name in idle)  # the parser runs one of them by itself too


def test_advice_keeps_what_is_skipped_already(sandbox):
    simplify = "SimplifyPass(skip={'InlineSDFGs'}).apply_pass(jacobi.to_sdfg(simplify=False), {})"
    recording = sandbox.profile(
        f"{START}    from dace.transformation.passes import SimplifyPass; {simplify}", "--passes"
    )
    assert "skip={'InlineSDFGs', " in with_id(recording.findings, "idle-passes")[0].message


def test_work_inside_a_span_still_belongs_to_its_program(sandbox):
    source = "    import jitscope\n    with jitscope.span('mine'):\n        double.to_sdfg(simplify=False).simplify()"
    recording = sandbox.profile(START + source)
    assert "simplify" in steps_of(only(recording.builds, "double"))
    assert list(steps_of(only(recording.builds, "mine"))) == ["mine"]


def test_generated_code_is_told_apart_by_its_constants_but_not_by_its_ids():
    codes = [
        "x_140177254553488 = 0.3333333333333;",
        "x_140177251841232 = 0.3333333333333;",
        "x_140177254553488 = 0.6666666666666;",
    ]
    first, same, other = (causes.digest("f", [code]) for code in codes)
    assert first == same != other


def test_cache_hits_and_precompiled_loads(sandbox):
    source = START + "    double(a)\n"
    cold = sandbox.profile(source, DACE_compiler_use_cache="1")
    warm = sandbox.profile(DACE_compiler_use_cache="1")
    assert [only(each.builds, "double").cache for each in (cold, warm)] == ["miss", "hit"]
    assert (warm.builds[0].stages["compile"], warm.passes) == (0, [])

    loaded = sandbox.profile(START + '    double.load_precompiled_sdfg(".dacecache/double", a)\n    double(a)\n')
    assert [(build.name, build.cache) for build in loaded.builds] == [("double", "hit")]
    assert only(loaded.kernels, "double").calls == 1


def test_a_precompiled_header_that_fails_is_a_finding_with_the_flag_to_blame(sandbox, programs):
    if not hasattr(compiler, "prepare_precompiled_header"):  # DaCe 1 has none
        assert with_id(programs.findings, "header-failed") == []
        return
    source = """
    dace.Config.set("compiler.cpu.args", value=dace.Config.get("compiler.cpu.args") + " -std=c++17")
    double(a)
    """
    recording = sandbox.profile(START + source)
    (finding,) = with_id(recording.findings, "header-failed")
    assert "Remove `-std=c++17` from compiler.cpu.args" in finding.message
    assert finding.cost_s == steps_of(only(recording.builds, "double"))["precompiled header"]
    assert with_id(programs.findings, "header-failed") == []  # the same without the flag


def test_errors_read_the_same(twin):
    twin.write(START + "    @dace.program\n    def broken(x):\n        x[0] = missing\n    broken(a)")
    assert "missing" in twin.assert_transparent("app.py").stderr
    assert only(twin.load().builds, "broken").failed
