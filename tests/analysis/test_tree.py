"""The tree of a program's nested objects and stencils."""

import io

import pytest
from reports import captures
from reports.captures import build

from jitscope.analysis import findings, groups, tree
from jitscope.analysis.misses import misses
from jitscope.analysis.summary import analyse
from jitscope.model.records import Capture
from jitscope.reports import tables, text
from support import only


def printed(capture):
    stream = io.StringIO()
    text.write(analyse(capture), stream)
    (paragraph,) = [each for each in stream.getvalue().split("\n\n") if each.startswith("Tree")]
    return paragraph.splitlines()[1:]


def test_totals_include_all_below_and_equal_siblings_share_a_node():
    (core,) = tree.trees(captures.model().builds)
    assert (core.own_s, core.total_s, len(core.inside)) == (40, pytest.approx(117), 180)
    halo = core.children[0].children[0]
    assert (halo.builds[0].name, halo.outcomes, halo.total_s) == ("Halo.__call__", [("hit", 2)], 1)


@pytest.mark.parametrize("room", [2, 3, 5, 16, 60, 500])
def test_a_pruned_tree_fits_its_room_and_still_adds_up(room):
    def check(branch):
        parts = [child.node for child in branch.shown] + branch.others
        if parts:
            assert branch.node.own_s + sum(part.total_s for part in parts) == pytest.approx(branch.node.total_s)
        for child in branch.shown:
            check(child)

    top = tree.pruned(tree.trees(captures.model("flux_3_3").builds), room)
    assert 0 < len(tables.nested(top).lines) <= room
    check(top.shown[0])


def test_the_terminal_shows_the_way_to_an_edit_however_cheap():
    lines = printed(captures.model(edited="flux_0_0"))
    assert len(lines) <= text.ROWS_OF_THE_TREE
    missed = [line.partition(" app.py")[0] for line in lines if line.endswith("miss")]
    assert missed == ["Core.step", "  Solver0.__call__", "    flux_0_0"]
    assert lines[-1].split() == ["15", "more", "16", "2.19", "s", "2.19", "s", "hit"]


def test_the_second_variant_of_a_new_stencil_is_not_taken_for_an_edit():
    capture = captures.model(edited="flux_0_0")
    second = only(capture.builds, "flux_0_0")
    capture.builds.append(build(second.name, 0.01, parent=second.parent, cache="miss", _ours=True, _uncompiled=True))
    assert not any("flux_0_0" in line for line in printed(capture))
    (explained,) = [miss for miss in misses(capture.builds) if "flux_0_0" in miss.names]
    assert explained.why == "not in the cache yet"


def test_callees_that_are_compiled_on_their_own_make_no_tree():
    caller = build("caller")
    assert tree.trees([caller, build("callee", parent=caller.id)]) == []


def test_parents_that_form_a_loop_or_a_very_long_chain():
    chain = [build("top")]
    for _ in range(3000):
        chain.append(build("part", parent=chain[-1].id, _uncompiled=True))
    looped = build("looped", _uncompiled=True)
    looped.parent = looped.id
    assert [node.total_s for node in tree.trees([*chain, looped])] == [3001]
    assert len(printed(Capture(builds=[*chain, looped]))) == text.ROWS_OF_THE_TREE


def test_parts_are_not_counted_as_builds_but_a_cache_would_save_their_time():
    capture = captures.model()
    assert (groups.add_builds(capture.builds).count, groups.add_builds(capture.builds).outcomes) == (1, ["miss"])
    assert findings.find(capture) == []  # though `Halo.__call__` was parsed 20 times
    capture.builds[0].cache = "off"
    assert [(each.id, each.cost_s) for each in findings.find(capture)] == [("never-cached", pytest.approx(117))]
