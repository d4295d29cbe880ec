"""Findings about the kernels that libraries make, and about the steps that a lazy program repeats in every run."""

from reports.captures import build

from jitscope.analysis.summary import analyse
from jitscope.model import vocabulary
from jitscope.model.records import Capture, Process, Remark, Step


def of_library(name, identity, **fields):
    return build(name, framework="loopy", _unit=f"loopy:{name}{vocabulary.LIBRARY_KERNEL}{identity}", **fields)


def findings(*builds):
    return analyse(Capture(wall_s=100, builds=list(builds))).findings


def test_compiles_for_a_librarys_launch_sizes_are_one_finding():
    first = [of_library(name, 1, cache="miss") for name in ("add", "divide")]
    again = [of_library(name, 1, cache="miss", _reason=vocabulary.LAUNCH_SHAPE) for name in ("add", "divide") * 2]
    (finding,) = findings(*first, *again)
    assert (finding.id, finding.cost_s) == ("recompiled", 4.0)
    assert finding.message.startswith("PoCL made 4 more compiles of `add` and `divide`, for the sizes")


def test_a_librarys_misses_with_one_cause_are_one_finding():
    missed = {"cache": "miss", "cause": "a set", "_cache_reason": vocabulary.UNSTABLE_KEY}
    (finding,) = findings(of_library("exp", 1, **missed), of_library("einsum", 2, **missed))
    assert (finding.id, finding.cost_s) == ("cache-miss-unchanged", 2.0)
    assert finding.message.startswith("`exp` and `einsum` missed their cache although their code is unchanged: a set.")


def test_a_librarys_refusals_with_one_cause_are_one_finding():
    refused = {"cache": "refused", "cause": "not cached, because of a file", "_ours": True}
    (finding,) = findings(of_library("exp", 1, **refused), of_library("einsum", 2, **refused))
    assert finding.message.startswith("`exp` and `einsum` are compiled on every run: not cached, because of a file.")


def test_a_librarys_similar_kernel_is_no_finding_once_our_cache_has_it():
    for is_ours, expected in [(False, ["similar-kernels"]), (True, [])]:
        second = of_library("exp", 2, _ours=is_ours)
        remark = Remark(build=second.id, id=vocabulary.ALIKE_BUT_NAMES, message="2 kernels", file="app.py", line=7)
        found = analyse(Capture(wall_s=100, builds=[of_library("exp", 1), second], remarks=[remark])).findings
        assert [finding.id for finding in found] == expected


def test_a_run_with_our_cache_is_not_told_to_use_it():
    table = [
        (False, "miss", "run with `--cache`."),
        (True, "miss", "the cache has them for later runs."),
        (True, "refused", "remove what makes the cache refuse them."),
    ]
    for framework in ("loopy", "arraycontext"):
        for is_ours, outcome, ending in table:
            unit = f"{framework}:exp{vocabulary.LIBRARY_KERNEL}2"
            second = build("exp", framework=framework, _unit=unit, _ours=is_ours, cache=outcome)
            remark = Remark(build=second.id, id=vocabulary.ALIKE_BUT_CONSTANTS, message="2", file="app.py", line=7)
            (finding,) = analyse(Capture(wall_s=100, builds=[second], remarks=[remark])).findings
            assert (finding.id, finding.message.endswith(ending)) == ("similar-kernels", True), finding.message


def test_ranks_that_have_our_cache_are_told_to_share_that():
    alike = {"host": "node", "complete": True, "python": "3.11", "frameworks": {"loopy": "2025.2"}}
    processes = [Process(pid=rank, rank=rank, **alike) for rank in (0, 1)]
    builds = [of_library("exp", 1, cache="miss", _ours=True, rank=rank, _process=rank) for rank in (0, 1)]
    (finding,) = analyse(Capture(wall_s=100, builds=builds, processes=processes)).findings
    assert (finding.id, "one JITSCOPE_CACHE_DIR" in finding.message) == ("built-on-every-rank", True)


def test_only_the_steps_that_no_cache_holds_are_priced_and_only_without_ours():
    steps = [
        Step("parse", "tracing", 1.0),
        Step("optimize", "DAG transforms", 2.0),
        Step("parse", "pytato to Loopy", 4),
    ]
    (finding,) = findings(build("rhs", framework="arraycontext", steps=steps))
    assert (finding.id, finding.cost_s) == ("never-cached", 6.0)
    assert findings(build("rhs", framework="arraycontext", steps=steps, cache="miss", _ours=True)) == []
