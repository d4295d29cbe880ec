"""Programs as trees of the nested programs and stencils that were inlined into them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from jitscope.analysis import groups
from jitscope.model.records import Build
from jitscope.model.vocabulary import STAGES

_MAX_DEPTH = 24  # anything deeper only counts toward the totals
_SMALL_SHARE = 1 / 100  # of its program's time


@dataclass(eq=False)
class Node:
    """The builds of one function at one place in a tree, such as all the objects of a class that a method calls."""

    builds: list[Build]
    inside: list[Build]  # at any depth
    children: list[Node]  # costliest first
    own_s: float = field(init=False)
    total_s: float = field(init=False)

    def __post_init__(self) -> None:
        self.own_s = sum(build.total_s for build in self.builds)
        self.total_s = self.own_s + sum(build.total_s for build in self.inside)

    @property
    def stages(self) -> dict[str, float]:
        """Its total by stage."""
        return {stage: sum(build.stages[stage] for build in self.builds + self.inside) for stage in STAGES}

    @property
    def outcomes(self) -> list[tuple[str, int]]:
        """What the cache did with how many of its own builds, commonest first."""
        return Counter(map(groups.outcome, self.builds)).most_common()

    @property
    def cause(self) -> str | None:
        """The commonest cause among those of its builds that were not reused."""
        causes = Counter(build.cause for build in self.builds if build.cause and build.cache != "hit")
        return causes.most_common(1)[0][0] if causes else None


@dataclass
class Branch:
    """A node as a report shows it: with some of its children, and the others as one sum."""

    node: Node
    shown: list[Branch]
    others: list[Node]


def trees(builds: Sequence[Build]) -> list[Node]:
    """A tree for each function that had others inlined into it, costliest first."""
    identifiers = {build.id for build in builds}
    callees = groups.by_key((build for build in builds if build.parent in identifiers), lambda build: build.parent)

    def called_by(callers: list[Build]) -> list[Build]:
        return [callee for caller in callers for callee in callees.get(caller.id, ())]

    def all_within(callers: list[Build]) -> list[Build]:
        found: list[Build] = []
        while callers := called_by(callers):
            found += callers
        return found

    def nodes(siblings: list[Build], depth: int) -> list[Node]:
        found = []
        for same in groups.grouped(siblings, lambda build: build._unit):
            children = nodes(called_by(same), depth + 1) if depth < _MAX_DEPTH else []
            found.append(Node(same, all_within(same), children))
        return sorted(found, key=lambda node: -node.total_s)

    # A damaged recording's parents may form a loop, but none that can be reached from a build without a parent.
    callers = [build for build in builds if build.parent not in identifiers and build.id in callees]
    return nodes([build for build in callers if any(part._uncompiled for part in all_within([build]))], 0)


def sum_of(nodes: list[Node]) -> Node:
    """Several siblings as one."""
    builds = [build for node in nodes for build in node.builds]
    return Node(builds, [build for node in nodes for build in node.inside], [])


def count(roots: list[Node]) -> int:
    """The nodes of the trees."""
    return sum(1 + count(node.children) for node in roots)


def pruned(roots: list[Node], room: int, fold_small: bool = False) -> Branch:
    """As much of the trees as fits in `room` lines, under a branch that stands for all of them.

    The way to a miss with a known cause is kept first, since that is where an edit was, and then the costliest nodes.
    """
    top = sum_of(roots)
    top.children = roots
    changed = _changed(top.builds + top.inside)
    paths = list(_paths(roots, (top,)))
    urgent = {path[-1] for path in paths if any(build.id in changed for build in path[-1].builds)}
    paths.sort(key=lambda path: (path[-1] not in urgent, -path[-1].total_s))

    kept: dict[Node, set[Node]] = {}  # the children that each node shows
    lines = 0
    for path in paths:
        node, program = path[-1], path[1]
        is_small = node.total_s < _SMALL_SHARE * program.total_s and node not in urgent
        if fold_small and is_small:
            continue
        links = [(parent, child) for parent, child in pairwise(path) if child not in kept.get(parent, ())]
        added = sum(_added_lines(parent, len(kept.get(parent, ()))) for parent, _ in links)
        if lines + added <= room:
            lines += added
            for parent, child in links:
                kept.setdefault(parent, set()).add(child)
    return _branch(top, kept)


def opened(branch: Branch) -> set[Node]:
    """The nodes at or below a branch that show any of their children."""
    if not branch.shown:
        return set()
    return {branch.node}.union(*map(opened, branch.shown))


def count_shown(branch: Branch) -> int:
    """The nodes that are shown below a branch."""
    return sum(1 + count_shown(child) for child in branch.shown)


def _paths(nodes: list[Node], ancestors: tuple[Node, ...]) -> Iterator[tuple[Node, ...]]:
    for node in nodes:
        path = (*ancestors, node)
        yield path
        yield from _paths(node.children, path)


def _changed(builds: list[Build]) -> set[int]:
    """The ids of the builds that missed because of an edit, or were refused, or failed.

    A function that missed without a cause is new. Its other variants have causes, but only differ from that one.
    """
    missed = [build for build in builds if build.cache == "miss"]
    new_units = {build._unit for build in missed if not build.cause}
    edited = [build for build in missed if build._unit not in new_units and (build._ours or build._cache_reason)]
    return {build.id for build in edited} | {build.id for build in builds if build.cache == "refused" or build.failed}


def _added_lines(parent: Node, shown: int) -> int:
    """The lines that one more child takes. While only some are shown, a last line sums up the others."""
    had_sum = shown > 0
    has_sum = shown + 1 < len(parent.children)
    return 1 + int(has_sum) - int(had_sum)


def _branch(node: Node, kept: dict[Node, set[Node]]) -> Branch:
    if node not in kept:
        return Branch(node, [], [])
    shown = [_branch(child, kept) for child in node.children if child in kept[node]]
    others = [child for child in node.children if child not in kept[node]]
    if len(others) == 1:  # whose sum would take a line too
        return Branch(node, sorted([*shown, _branch(others[0], kept)], key=lambda each: -each.node.total_s), [])
    return Branch(node, shown, others)
