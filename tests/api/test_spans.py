"""A compiler of the user's own: `jitscope.span` and `--hotspots`."""

import pytest

import jitscope
from support import only

COMPILER = """
    import copy, time
    import jitscope

    def slow_helper(tree):
        deadline = time.monotonic() + 0.6
        while time.monotonic() < deadline:
            copy.deepcopy(tree)

    def quick_helper():
        time.sleep(0.1)

    def outside():
        time.sleep(0.2)

    @jitscope.span("read", stage="parse")
    def parse():
        slow_helper([[1] * 50] * 50)
        return "tree"

    with jitscope.span("my kernel", stage="codegen"):
        assert parse() == "tree"
        for _ in range(2):
            with jitscope.span("fuse loops"):
                quick_helper()
    outside()
"""


def test_spans_are_a_build_and_its_passes(twin):
    recording = twin.profile(COMPILER)
    (build,) = recording.builds
    assert (build.name, build.framework, build.line) == ("my kernel", "user", twin.line_of('"my kernel"'))
    assert [(row.name, row.tool, row.runs, row.build) for row in recording.passes] == [
        ("read", "user", 1, build.id),
        ("fuse loops", "user", 2, build.id),
    ]
    assert build.stages["parse"] == only(recording.passes, "read").total_s >= 0.599
    assert build.stages["optimize"] == only(recording.passes, "fuse loops").total_s >= 0.199
    assert (recording.hotspots, recording.findings) == ([], [])


def test_hotspots_name_the_slow_helper_in_each_stage(sandbox):
    recording = sandbox.profile(COMPILER, "--hotspots")
    hottest = {spot.stage: spot for spot in reversed(recording.hotspots)}
    assert (hottest["parse"].name, hottest["optimize"].name) == ("slow_helper", "quick_helper")
    assert hottest["parse"].line == sandbox.line_of("def slow_helper")
    assert 0.5 < hottest["parse"].total_s / recording.builds[0].stages["parse"] < 1.5
    assert "outside" not in [spot.name for spot in recording.hotspots]
    assert "slow_helper" in sandbox.cli("report", "run.db").stdout


def test_a_compile_inside_a_span_is_a_build_of_its_own(sandbox):
    recording = sandbox.profile("""
        import jitscope, numba
        with jitscope.span("pipeline"):
            numba.njit(lambda: 1)()
    """)
    outer, inner = recording.builds
    assert (outer.name, inner.framework, inner.parent) == ("pipeline", "numba", outer.id)


def test_without_a_recording_a_span_does_nothing():
    with pytest.raises(KeyError), jitscope.span("fails"):
        raise KeyError
    assert jitscope.span("absolute")(abs)(-1) == 1


def test_a_failure_is_recorded_and_passed_on():
    shared = jitscope.span("twice")
    with jitscope.record() as recording, pytest.raises(KeyError), shared, shared:
        raise KeyError
    assert (only(recording.builds, "twice").failed, only(recording.passes, "twice").runs) == (True, 1)


def test_spans_inside_set_up_are_kept():
    with jitscope.record() as recording, jitscope.span("start", stage="setup"), jitscope.span("probe", stage="setup"):
        pass
    assert [row.name for row in recording.passes] == ["probe"]


def test_misuse_names_the_fix():
    with pytest.raises(jitscope.JitscopeError, match="Use one of: setup, parse"):
        jitscope.span("x", stage="optimise")
    with pytest.raises(jitscope.JitscopeError, match="needs a name"):
        jitscope.span(abs)
    with pytest.raises(jitscope.JitscopeError, match="directly above"):
        jitscope.span("x")(staticmethod(abs))
    with pytest.raises(jitscope.JitscopeError, match="inside it"):
        jitscope.span("x")(lambda: (yield))
