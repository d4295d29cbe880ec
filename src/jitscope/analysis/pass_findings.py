"""Findings from inside a build: passes that do nothing, and conditions that multiply."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from jitscope.model.records import Build, Capture, Finding, Pass
from jitscope.model.wording import plural


def find(capture: Capture) -> Iterator[Finding]:
    yield from _idle_passes(capture)
    yield from _mask_chains(capture.builds)


def _idle_passes(capture: Capture) -> Iterator[Finding]:
    """An option holds for all builds of a function, so a pass is idle only if it was in every one."""
    builds = {build.id: build for build in capture.builds}
    by_unit: dict[str, dict[tuple[str, str], list[Pass]]] = defaultdict(lambda: defaultdict(list))
    for row in capture.passes:
        if row.build in builds:
            by_unit[builds[row.build]._unit][row.tool, row.name].append(row)
    for passes in by_unit.values():
        options: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for rows in passes.values():
            if all(row.unchanged_runs == row.runs for row in rows):
                for advice, entry, seconds in filter(None, (row._skip for row in rows)):
                    options[advice][entry] += seconds
        build = builds[rows[0].build or 0]
        for advice, saved in options.items():
            message = (
                f"{plural(len(saved), 'pass')} never changed anything in `{build.name}`. While its code stays as it "
                f"is, skip them with {advice.replace('%s', ', '.join(sorted(saved)))}."
            )
            cost = sum(saved.values())
            yield Finding(id="idle-passes", message=message, cost_s=cost, file=build.file, line=build.line)


def _mask_chains(builds: list[Build]) -> Iterator[Finding]:
    found: dict[tuple[str, int, str], Finding] = {}
    for build in builds:
        for file, line, branches, masks, share in build._chains:
            message = (
                f"An if/elif/else chain of {branches} branches in `{build.name}` became {masks} separate masks, which "
                "every later stage has to work through. If it only picks a value, write it as one conditional "
                "expression or a table look-up. (The cost is an estimate: the chain's share of the stencil.)"
            )
            finding = Finding(id="mask-chain", message=message, cost_s=0.0, file=file, line=line)
            found.setdefault((file, line, build._unit), finding).cost_s += share * (
                build.stages["optimize"] + build.stages["codegen"]
            )
    yield from found.values()
