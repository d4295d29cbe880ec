"""What is stored of a compiled stencil, and when it is used."""

import json

import pytest

from compiled_stencils import Project
from support import named, steps_of

COLD = """
    import jitscope, shutil
    from concurrent.futures import ThreadPoolExecutor
    from stencils import *

    (CONTROL / "hold").touch()
    times = {}
    first, again, dace_one = define(build_info=times), define(), define("dace:cpu")
    until(lambda: compiles() == 2)  # side by side, and before any use
    assert list(first.field_info) == ["a", "b"]

    shutil.rmtree(".gt_cache")
    os.chdir("/")
    os.environ["CXXFLAGS"] = "-DBROKEN"
    (CONTROL / "hold").unlink()

    info, before = {}, time.perf_counter()
    assert result(first, exec_info=info) == 0.2
    assert info["call_start_time"] - before > info["call_end_time"] - info["call_start_time"]  # it waited first
    with jitscope.no_builds(), ThreadPoolExecutor(2) as pool:
        assert list(pool.map(result, [again, dace_one, again, dace_one])) == [0.2] * 4
    assert type(first).run.__globals__["time"] is time
    assert times["build_time"] > times["module_time"]
"""

ELSEWHERE = """
    import json
    from unittest.mock import patch

    import dace
    from gt4py.cartesian.gtc.gtcpp import gtcpp_codegen
    from gt4py.cartesian.gtc.passes.oir_pipeline import DefaultPipeline, MaskInlining
    from stencils import *

    assert result(define()) == result(define(make=gtscript.lazy_stencil)) == 0.2
    stencil = define("dace:cpu")
    assert result(stencil) == 0.2
    assert {"a", "b"} <= set(stencil.freeze(origin=dict.fromkeys("ab", (0, 0, 0)), domain=(2, 2, 2)).sdfg.arrays)

    def impure(oir):
        return oir if open("switch").read() else None

    def hits(*backend, variables={}, **options):
        with patch.dict(os.environ, variables):
            try:
                return define(*backend, raise_if_not_cached=True, **options).options["raise_if_not_cached"]
            except ValueError as error:
                assert "not up to date" in str(error)
                return False

    found = {
        "nothing": hits(),
        "verbose": hits(verbose=True),
        "jobs": hits(variables={"JITSCOPE_JOBS": "7", "CMAKE_BUILD_PARALLEL_LEVEL": "3"}),
        "threads on gt": hits(variables={"OMP_NUM_THREADS": "2"}),
        "threads on dace": hits("dace:cpu", variables={"OMP_NUM_THREADS": "2"}),
        "external": hits(gain=3.0),
        "backend": hits("gt:cpu_kfirst"),
        "level": hits(opt_level="1"),
        "passes": hits(oir_pipeline=DefaultPipeline(skip=[MaskInlining])),
        "flags": hits(variables={"CXXFLAGS": "-ffast-math"}),
        "compiler": hits(variables={"CXX": "g++"}),
    }
    with dace.config.set_temporary("compiler", "max_stack_array_size", value=1):
        found["dace option"] = hits("dace:cpu")
    with patch.object(gtcpp_codegen.GTCppCodegen, "visit_Literal", lambda *_, **__: "7", create=True):
        found["patch"] = hits()

    found["debug mode"] = hits(debug_mode=True)
    found["library"] = hits(extra_opt_flags="-lm")
    found["impure pass"] = hits(oir_pipeline=DefaultPipeline(add_steps=[impure]))

    Path("include/unrelated.h").touch()
    found["unrelated header"] = hits()
    Path("include/pybind11").mkdir()
    Path("include/pybind11/stl.h").touch()
    found["header in front"] = hits()
    Path("include/pybind11/stl.h").unlink()
    Path("include/array").write_text("#include_next <array>\\n#define EDITED\\n")
    found["edited header"] = hits()
    Path("include/array").write_text("#include_next <array>\\n")

    Path("setup.cfg").write_text("[flake8]\\nmax-line-length = 120\\n")
    found["unrelated setup.cfg"] = hits()
    Path("setup.cfg").write_text("[build_ext]\\ndefine = FAST\\n")
    found["setup.cfg"] = hits()
    print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def cold(tmp_path_factory, launcher):
    project = Project(tmp_path_factory.mktemp("stencils"), "first", launcher)
    project.recording = project.profile(COLD, "--cache")
    return project


@pytest.fixture(scope="module")
def elsewhere(cold, launcher):
    project = Project(cold.folder.parent, "second", launcher)
    project.recording = project.profile(ELSEWHERE, "--cache")
    return project


def compiled(recording):
    return [build for build in named(recording.builds, "scale") if build.signature]


def test_each_stencil_is_compiled_once_and_nothing_is_left_behind(cold):
    assert [build.cache for build in compiled(cold.recording)] == ["miss", "hit", "miss"]
    assert (cold.compiles(), len(cold.entries())) == (2, 2)
    assert list((cold.folder / "tmp").iterdir()) == []
    assert cold.recording.warnings == []


def test_a_compile_counts_in_its_build_and_the_wait_in_no_call(cold):
    recording = cold.recording
    first, again, dace_one = compiled(recording)
    compiling = [steps_of(build)["C++ compiler"] for build in (first, dace_one)]
    assert max(compiling) <= recording.building_s < first.total_s + again.total_s + dace_one.total_s
    assert recording.building_s <= recording.wall_s
    assert recording.kernels_s < min(compiling)
    assert sum(kernel.calls for kernel in recording.kernels) == 5


def test_another_folder_compiles_nothing(elsewhere):
    assert [build.cache for build in compiled(elsewhere.recording)[:3]] == ["hit"] * 3
    assert elsewhere.compiles() == 0


def test_only_what_can_change_the_library_misses(elsewhere):
    found = json.loads(elsewhere.recording.stdout)
    hits = {change for change, is_hit in found.items() if is_hit}
    assert hits == {"nothing", "verbose", "jobs", "threads on gt", "unrelated header", "unrelated setup.cfg"}


def test_what_cannot_be_tracked_is_left_to_gt4py_with_the_reason(elsewhere):
    causes = [build.cause for build in compiled(elsewhere.recording) if "left to GT4Py's own" in (build.cause or "")]
    for reason in ("with `debug_mode`", "`the compiler's flags` brings in files", "`open`"):
        assert len([cause for cause in causes if reason in cause]) == 1, causes


def test_a_type_that_gt4pys_fingerprint_lacks_is_built_again(cold, launcher):
    """GT4Py's own cache would give the library of the first run."""
    source = """
        from stencils import *

        assert result(define(kind=np.float32)) == float(np.float32(0.2))
    """
    project = Project(cold.folder.parent, "third", launcher)
    (build,) = compiled(project.profile(source, "--cache"))
    assert (build.cache, build.cause) == ("miss", "`the stencil scale` changed")
