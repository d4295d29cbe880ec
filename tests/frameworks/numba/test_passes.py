"""Numba's passes, and LLVM's inside Numba."""

import pytest

from support import only

START = """
    import time
    import numba as nb
    import numpy as np

    @nb.njit
    def smooth(field, scale=None):
        if scale is not None:
            field = field * scale
        out = field + 2 * field
        for i in range(1, len(field) - 1):
            out[i] += field[i - 1] + field[i + 1]
        return out.sum()
"""


@pytest.fixture(scope="module")
def recording(shared):
    return shared.profile(START + "    smooth(np.ones(8))", "--passes")


def test_numbas_passes_say_what_they_changed(recording):
    rows = {row.name: row for row in recording.passes if row.tool == "numba"}
    assert rows["dead_branch_prune"].unchanged_runs < rows["dead_branch_prune"].runs
    assert rows["dead_branch_prune"].size_after < rows["dead_branch_prune"].size_before
    assert rows["nopython_rewrites"].unchanged_runs < rows["nopython_rewrites"].runs
    assert rows["with_lifting"].unchanged_runs == rows["with_lifting"].runs > 0
    assert rows["native_lowering"].unchanged_runs is None


def test_passes_hold_own_time(recording):
    build = only(recording.builds, "smooth")
    assert {row.build for row in recording.passes} == {build.id}
    total = sum(row.total_s for row in recording.passes if row.kind == "pass")
    assert 0.5 < total / (build.total_s - build.stages["setup"]) <= 1


@pytest.mark.parametrize("phase", ["Module passes (full optimization)", "Finalize object"])
def test_llvms_totals_agree_with_our_clock(recording, phase):
    found = [each for each in recording.llvm_timings if each.name == phase]
    assert 0.5 < sum(each.total_s for each in found) / sum(each.elapsed_s for each in found) <= 1.02


def test_a_phase_has_all_that_llvm_reports(recording):
    phase = recording.llvm_timings.of("smooth").longest_first()[0]
    assert (phase.function, phase.build) == ("smooth", only(recording.builds, "smooth").id)
    assert "Pass execution timing report" in phase.raw_text
    assert phase.user_s > 0
    assert sum(row.wall_percent for row in phase.passes) == pytest.approx(100, abs=5)
    assert [row.total_s for row in phase.top(3)] == sorted((row.total_s for row in phase.passes), reverse=True)[:3]

    (full,) = (each for each in recording.llvm_timings.of("smooth") if "full" in each.name)
    is_legacy = "Analysis execution" not in full.raw_text  # the pass manager of Numba 0.60, which has one table
    name = "Loop Vectorization" if is_legacy else "InstCombinePass"
    assert [row.name for row in full.passes].count(name) == full.raw_text.count(f" {name}\n") == 1
    assert ("DominatorTreeAnalysis" in [row.name for row in full.analyses]) != is_legacy
    assert recording.llvm_timings.total_s == pytest.approx(sum(each.total_s for each in recording.llvm_timings))
    assert [row.tool for row in recording.llvm_timings.top(2)] == ["llvm", "llvm"]


def test_llvm_prints_nothing_of_its_own(recording):
    assert (recording.stdout, recording.stderr) == ("", "")


def test_passes_in_one_block_only_and_parsed_when_asked(sandbox):
    done = sandbox.python(
        START
        + """
    import jitscope
    from jitscope.readers import llvm

    parsed, parse = [], llvm.tables
    llvm.tables = lambda text: parsed.append(text) or parse(text)
    with jitscope.record() as outer:
        with jitscope.record(passes=True) as inner:
            smooth(np.ones(8))
    nb.njit(lambda x: x + 1)(1)
    assert inner.builds and inner.findings and not parsed
    assert {row.tool for row in inner.passes} == {"numba", "llvm"} and parsed
    assert (outer.passes, outer.llvm_timings) == ([], [])
    """
    )
    assert done.stderr == ""


def test_the_users_own_llvm_timings_still_work(sandbox):
    source = (
        START
        + """
    smooth(np.ones(8))
    print(smooth.get_metadata(smooth.signatures[0])["llvm_pass_timings"].get_total_time() > 0)
    """
    )
    recording = sandbox.profile(source, "--passes", NUMBA_LLVM_PASS_TIMINGS="1")
    assert recording.stdout == "True\n"
    assert recording.llvm_timings.of("smooth").total_s > 0
