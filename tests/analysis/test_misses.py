"""The summary says why builds missed their cache or were refused."""

import io

import pytest
from reports.captures import AWKWARD, build, kernel

from jitscope.analysis.misses import Miss, misses
from jitscope.analysis.summary import analyse
from jitscope.model.records import Capture, Step
from jitscope.reports import markdown, text


def summary_lines(capture, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    stream = io.StringIO()
    text.write(analyse(capture), stream)
    return stream.getvalue().splitlines()


def test_functions_with_one_cause_share_a_row_and_known_causes_come_first():
    builds = [
        build("cold", 9, cache="miss", _ours=True),
        build("small", 1, cache="miss", cause="`GAIN` changed"),
        build("large", 2, cache="miss", cause="`GAIN` changed"),
        build("reads", 2.5, cache="refused", cause="not cached, because it reads a file"),
        build("quick", 0.1, cache="miss", _cache_reason="too-quick"),
        build("theirs", 8, cache="miss"),
    ]
    assert misses(builds) == [
        Miss("miss", "`GAIN` changed", ["large", "small"]),
        Miss("refused", "not cached, because it reads a file", ["reads"]),
        Miss("miss", "compiled too quickly to be stored", ["quick"]),
        Miss("miss", "not in the cache yet", ["cold"]),
        Miss("miss", "a first build, or a change that the framework's cache does not name", ["theirs"]),
    ]


def test_what_the_cache_said_goes_before_the_causes_of_rebuilds():
    repeats = [build(cache="miss", cause=f"shape {size}", _reason="arguments") for size in range(20)]
    assert misses([*repeats, build(cache="miss", cause="stale", _process=1)]) == [Miss("miss", "stale", ["f"])]
    assert misses([build(cache="miss", _ours=True), *repeats]) == [Miss("miss", "not in the cache yet", ["f"])]
    assert misses([build(cache="hit"), *repeats]) == [Miss("miss", "shape 0", ["f"])]


def test_hits_failures_and_builds_without_a_cache_have_no_row(monkeypatch):
    builds = [build(cache=cache, cause="why") for cache in ("hit", "off", None)]
    builds.append(build(cache="miss", cause="why", failed=True))
    assert misses(builds) == []
    assert not [line for line in summary_lines(Capture(builds=builds), monkeypatch, 80) if line.startswith("Cache")]


def test_causes_are_never_markup_or_escape_codes(monkeypatch):
    capture = Capture(builds=[build(AWKWARD[-1], cache="miss", cause=AWKWARD[-1])])
    (row,) = [line for line in summary_lines(capture, monkeypatch, 120) if line.startswith("miss")]
    assert row.count("\\x1b[31m[red]a") == 2


def test_markdown_gives_the_costliest_causes_too():
    builds = [build(f"f{index}", index, cache="miss", cause=f"`N{index}` changed <b>") for index in range(1, 8)]
    report = markdown.render(analyse(Capture(builds=builds)))
    assert "#### Cache\n\n- **miss** `f7`: `N7` changed &lt;b>\n" in report
    assert "And 2 more causes." in report


@pytest.mark.parametrize("columns", [80, 100, 120])
@pytest.mark.parametrize("cause", ["`GAIN` changed from 1.0 to 7.0", "`physics.constants.TABLE` changed; " * 30])
def test_many_misses_and_long_findings_fit_one_screen(monkeypatch, columns, cause):
    builds = []
    for index in range(50):
        steps = [Step("compile", f"a step of the compiler, number {index}", 1)]
        name = f"model.physics.a_function_with_a_long_name_{index}"
        builds.append(build(name, cache="miss", cause=f"{index}: {cause}", steps=steps))
    for name in ("advect", "diffuse", "relax", "smooth"):
        why = "argument `field`: layout C became A (called at model.py:120)"
        builds += [build(name, 5, cache="off", cause=why, _reason="arguments") for _ in range(3)]
    kernels = [kernel(f"k{index}", clock="dispatch") for index in range(50)]

    lines = summary_lines(Capture(wall_s=900, builds=builds, kernels=kernels), monkeypatch, columns)
    assert len(lines) <= 38
    assert max(map(len, lines)) <= columns
    assert f"0: {cause[:24]}" in " ".join(" ".join(lines).split())
    assert sum("more causes" in line for line in lines) == 1
