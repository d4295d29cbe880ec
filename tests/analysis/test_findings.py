"""The split of wall time, the findings and the text report, on captures with known figures."""

import io

import pytest
from reports.captures import build

from jitscope.analysis.summary import analyse
from jitscope.model.records import Capture
from jitscope.model.totals import Totals
from jitscope.model.wording import duration
from jitscope.reports import text
from jitscope.store.merge import kernel_row


def kernel(name="f", calls=1, seconds=1.0, **totals):
    description = {"name": name, "framework": "numba", "clock": "host", "unit": name, "key": name}
    return kernel_row(description, Totals(calls=calls, total=int(seconds * 1e9), **totals), None)


def findings(builds, kernels=()):
    found = analyse(Capture(wall_s=100, builds=builds, kernels=list(kernels))).findings
    return [(each.id, each.cost_s) for each in found]


def render(capture, monkeypatch, columns=100):
    monkeypatch.setenv("COLUMNS", str(columns))
    stream = io.StringIO()
    text.write(analyse(capture), stream)
    return stream.getvalue()


def test_wall_time_is_split_three_ways():
    result = analyse(Capture(wall_s=10, builds=[build(seconds=2), build("g", 3, start=4)], kernels=[kernel()]))
    assert (result.building_s, result.kernels_s, result.rest_s) == (5, 1, 4)


def test_builds_side_by_side_count_once_and_the_rest_is_never_negative():
    result = analyse(Capture(wall_s=4, builds=[build(seconds=2), build("g", 2, start=1)], kernels=[kernel(seconds=3)]))
    assert (result.building_s, result.rest_s) == (3, None)


def test_three_builds_in_one_process_are_a_finding_that_costs_all_but_the_first():
    assert findings([build(), build()]) == []
    assert findings([build(_process=index) for index in range(5)]) == []
    assert findings([build(seconds=9), build(seconds=2), build(seconds=3)]) == [("recompiled", 5)]


def test_rebuilt_on_every_call_needs_as_many_builds_as_calls():
    builds = [build(), build(_reason="redefined"), build(_reason="redefined")]
    assert findings(builds, [kernel(calls=3)]) == [("rebuilt-every-call", 2)]
    assert findings(builds, [kernel(calls=300)]) == [("recompiled", 2)]


def test_findings_are_ranked_and_share_no_seconds():
    builds = [build(cache="off", seconds=2) for _ in range(3)]
    builds.append(build("g", 3, cache="miss", cause="why", _cache_reason="unstable-key"))
    assert findings(builds) == [("recompiled", 4), ("cache-miss-unchanged", 3), ("never-cached", 2)]


def test_a_callee_of_a_cached_function_is_not_called_uncached():
    caller = build(cache="miss")
    assert findings([caller, build("g", cache="off", parent=caller.id)]) == []


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(None, "-"), (0, "0 s"), (2.5e-7, "250 ns"), (0.0009996, "1.00 ms"), (0.01234, "12.3 ms"), (4000.2, "4,000 s")],
)
def test_durations(seconds, shown):
    assert duration(seconds) == shown


@pytest.mark.parametrize("columns", [80, 120])
def test_a_large_recording_fits_one_screen(monkeypatch, columns):
    builds = [build(f"function_with_a_long_name_{i}", cache="off", file=f"m{i}.py") for i in range(300)]
    kernels = [kernel(f"k{i}", 10**7, flops=5, flops_calls=10**7, bytes=8, bytes_calls=10**7) for i in range(300)]
    lines = render(Capture(wall_s=900, builds=builds, kernels=kernels), monkeypatch, columns).splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= columns
    assert sum("295 more" in line for line in lines) == 2


def test_names_are_never_markup_or_escape_codes(monkeypatch):
    shown = render(Capture(wall_s=2, builds=[build("[red]a\x1b[2J", cache="off")]), monkeypatch)
    assert "[red]a\\x1b[2J" in shown
    assert "\x1b" not in shown


def test_unknown_is_a_dash_and_an_estimate_is_marked(monkeypatch):
    guessed = kernel("guessed", flops=2 * 10**9, flops_calls=1, bytes=10**9, bytes_calls=1, estimated=True)
    shown = render(Capture(wall_s=9, kernels=[guessed, kernel("raw")]), monkeypatch).splitlines()
    assert next(line for line in shown if line.startswith("guessed")).split()[-4:] == ["~2", "~1", "~2", "-"]
    assert next(line for line in shown if line.startswith("raw")).split()[-4:] == ["-"] * 4
