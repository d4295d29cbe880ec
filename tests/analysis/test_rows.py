"""The analysis that every format renders."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reports.captures import build, case, kernel, process

from jitscope.analysis import groups, sweeps, timeline
from jitscope.analysis.distributions import distribution
from jitscope.analysis.summary import analyse
from jitscope.analysis.timeline import Window
from jitscope.model.records import Capture, Pass


def test_builds_are_grouped_by_function_and_uncompiled_ones_are_not_counted():
    first, second = groups.functions([build("g", 1), build("f", 2), build("f", 3, _uncompiled=True, cache=None)])
    assert (first.count, first.total_s, first.outcomes, second.total_s) == (1, 5, ["hit"], 1)


def test_a_count_of_passes_is_unknown_if_any_is_and_llvm_analyses_stay_out():
    rows = [Pass(build=1, name="p", tool="llvm", runs=2, total_s=1, unchanged_runs=each) for each in (1, None)]
    rows.append(Pass(build=1, name="a", tool="llvm", runs=1, total_s=9, kind="analysis"))
    (group,) = groups.passes(rows)
    assert (group.total_s, group.runs, group.unchanged_runs) == (2, 4, None)


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 6)), min_size=1, max_size=12))
def test_every_span_is_on_a_track_where_it_nests(spans):
    (lifeline,) = timeline.lifelines(analyse(Capture(builds=[build("f", length, start) for start, length in spans])))
    assert sum(len(track.slices) for track in lifeline.tracks) == len(spans)
    for track in lifeline.tracks:
        for a in track.slices:
            assert not [b for b in track.slices if a.start_s < b.start_s < a.end_s < b.end_s]
            assert not [b for b in track.slices if a.start_s < b.start_s < a.end_s and b.depth <= a.depth]


def test_only_a_second_build_in_one_process_is_built_again():
    builds = [build(cache="off", start=0), build(cache="off", start=1), build(cache="off", _process=1)]
    lifelines = timeline.lifelines(analyse(Capture(processes=[process(), process(), process()], builds=builds)))
    kinds = [[each.kind for each in lifeline.tracks[0].slices] for lifeline in lifelines]
    assert kinds == [["first build", "built again"], ["first build"]]


def test_windows_that_overlap_are_joined_and_lose_no_calls():
    windows = [Window(1, 3, 5, 0.5), Window(0, 2, 1, 0.25), Window(3, 4, 2, 1)]
    assert timeline.joined(windows) == [Window(0, 3, 6, 0.75), Window(3, 4, 2, 1)]


@given(st.dictionaries(st.integers(0, 10**10), st.integers(1, 10**7), min_size=1))
def test_a_distribution_holds_every_call(times):
    found = distribution(kernel(times_ns=times))
    if len(times) == 1 or max(times) <= 1:
        assert found is None
    else:
        assert (sum(found.counts), found.high_s) == (sum(times.values()), max(times) / 1e9)


def test_bins_are_logarithmic():
    counts = distribution(case(samples_s=[1, 11, 11, 100])).counts
    assert {position: count for position, count in enumerate(counts) if count} == {0: 1, 16: 2, 31: 1}


@pytest.mark.parametrize(
    ("values", "scale"),
    [([1, 10], "log"), ([0, 10], "linear"), ([2, 4], "linear"), ([0, 1], "category"), ([1, None], "category")],
)
def test_the_scale_of_a_sweep(values, scale):
    (sweep,) = sweeps.sweeps([case(params={"n": value, "fixed": 1}) for value in values])
    assert (sweep.axis, sweep.scale, len(sweep.curves)) == ("n", scale, 1)


def test_a_sweep_runs_over_a_number_even_if_names_have_more_values():
    (sweep,) = sweeps.sweeps([case(params={"variant": name, "n": n}) for name in "abc" for n in (2, 1)])
    assert [curve.name for curve in sweep.curves] == ["variant=a", "variant=b", "variant=c"]
    assert [each.params["n"] for each in sweep.curves[0].cases] == [1, 2]
