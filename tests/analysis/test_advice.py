"""Each framework's advice comes from its folder, as data."""

import pytest
from reports.captures import AWKWARD, build

from jitscope.analysis import advice, findings
from jitscope.model.causes import EVERY_CALL, Cause
from jitscope.model.records import Capture


def message_for(*builds):
    (finding,) = findings.find(Capture(builds=list(builds)))
    return finding.message


def rebuilt(name="f", **fields):
    return message_for(*(build(name, **fields) for _ in range(3)))


def test_a_folder_can_advise_under_a_name_that_is_not_its_own():
    assert "Pass cache=True to cuda.jit" in message_for(build(framework="numba-cuda", cache="off"))


@pytest.mark.parametrize("name", ["fortran", "", ".", "..", "../frameworks/numba", "numba/", "a\0b", *AWKWARD])
def test_any_other_name_gets_general_advice(name):
    assert message_for(build(framework=name, cache="off")).endswith("Switch the framework's cache on.")


def test_the_fix_for_rebuilds_follows_the_package_then_the_cause_then_the_reason():
    every_call = str(Cause(EVERY_CALL, "a stencil that is called from Python"))
    assert "Fill containers inside" in rebuilt("numba.typed.typedlist._append", cause=every_call)
    assert "Call the stencil from inside" in rebuilt(cause=every_call, _reason="redefined")
    assert "Define it once, at module level" in rebuilt(_reason="redefined")
    assert "Keep to one set of options" in rebuilt(_reason="options")
    assert "Define it once, at module level" in rebuilt(_reason="a reason from the future")
    assert "keep its result" in rebuilt(framework="user")


def test_a_call_site_that_all_rebuilds_share_is_given_once():
    causes = [None, "one (called at a.py:1)", "two (called at a.py:1)", "two (called at a.py:1)"]
    assert ": two; then one (called at a.py:1). " in message_for(*(build(cause=each) for each in causes))
    causes[1] = "one (called at b.py:2)"
    message = message_for(*(build(cause=each) for each in causes))
    assert ": two (called at a.py:1); then one (called at b.py:2). " in message


def test_stages_and_reasons_are_checked():
    with pytest.raises(ValueError, match="'link' is not one of the stages"):
        advice.Advice(uncached_stages=("link",))
    with pytest.raises(ValueError, match="'argument' is not one of the reasons"):
        advice.Advice(rebuilt={"argument": "Pass one type."})
