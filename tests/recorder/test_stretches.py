"""When a thread was building, which a compile that ran beside it leaves out."""

from jitscope.recorder import stretches
from jitscope.recorder.builds import Builds


def test_a_wait_inside_a_build_is_no_building_but_a_step_inside_that_is(monkeypatch):
    clock = iter([10, 20, 30, 35, 50, 60, 100])
    monkeypatch.setattr(stretches, "monotonic_ns", lambda: next(clock))
    builds = Builds(lambda _: None)
    build = builds.new("toy", "kernel", None, None)
    end_build = builds.enter(build)
    builds.step("parse", "at no cost to the clock")(None, None)
    end_wait = builds.wait()
    builds.step("load", "launch")(None, None)
    end_wait(None, None)
    end_build(None, None)
    builds.enter(build)  # and is still there
    asked = [(0, 10), (15, 55), (20, 30), (0, 90), (90, 120)]
    assert [builds.stretches.overlap(*each) for each in asked] == [0, 15, 0, 25, 20]
