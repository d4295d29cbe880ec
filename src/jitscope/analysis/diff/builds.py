"""Changes in build time: in all, and by function, stage and pass."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from jitscope.analysis.diff import matching
from jitscope.analysis.diff.noise import BUILDING, Change, of_totals
from jitscope.analysis.groups import outcome
from jitscope.model.recording import Recording
from jitscope.model.records import Build, Pass
from jitscope.model.vocabulary import STAGES


def total(old: Recording, new: Recording, slowdown: float) -> Change | None:
    """A run compares with a run, and a compiler's report with another."""
    name = "total build time"
    if old.processes and new.processes and (old.builds or new.builds):
        return of_totals(name, _sum(old.builds) or 0.0, _sum(new.builds) or 0.0, slowdown, BUILDING)
    if not (old.processes or new.processes) and old.passes and new.passes:
        before, after = (sum(row.total_s for row in each.passes if row.kind == "pass") for each in (old, new))
        return of_totals(name, before, after, slowdown, BUILDING)
    return None


def _sum(rows: list[Build] | list[Pass]) -> float | None:
    return sum(row.total_s for row in rows) if rows else None


def by_function(old: Recording, new: Recording, slowdown: float) -> Iterator[Change]:
    """One for each function, however often it was built."""
    for before, after in matching.pairs(old.builds, new.builds):
        shown = (after or before)[0]
        change = of_totals(shown.name, _sum(before), _sum(after), slowdown)
        change.file, change.line = shown.file, shown.line
        if before and after:
            change.notes = list(_build_notes(before, after))
        yield change


def _build_notes(before: list[Build], after: list[Build]) -> Iterator[str]:
    counts = [sum(not build._uncompiled for build in group) for group in (before, after)]
    if counts[0] != counts[1]:
        yield f"builds {counts[0]:,} > {counts[1]:,}"
    known = {build.cause for build in before}
    if counts[0] < counts[1] and (
        causes := [build.cause for build in after if build.cause and build.cause not in known]
    ):
        yield causes[-1]
    states = [
        "/".join(sorted({outcome(build) for build in group if not build._uncompiled})) for group in (before, after)
    ]
    if states[0] != states[1] and all(states):
        yield f"cache {states[0]} > {states[1]}"


def by_stage(old: Recording, new: Recording, slowdown: float) -> Iterator[Change]:
    if old.builds and new.builds:
        for stage in STAGES:
            before, after = (sum(build.stages[stage] for build in each.builds) for each in (old, new))
            if before or after:
                yield of_totals(stage, before, after, slowdown)


def has_passes(recording: Recording) -> bool:
    """A user's spans are passes even without `--passes`."""
    return any(row.tool != "user" for row in recording.passes)


def by_pass(old: Recording, new: Recording, slowdown: float) -> Iterator[Change]:
    """One for each pass, over all builds. If only one run recorded passes, none counts as new or gone."""
    before, after = _rows_by_pass(old), _rows_by_pass(new)
    alike = has_passes(old) == has_passes(new)
    names = [{build.id: build.name for build in each.builds} for each in (old, new)]
    for tool, name in before | after if alike else filter(after.__contains__, before):
        rows = before.get((tool, name), []), after.get((tool, name), [])
        change = of_totals(name, _sum(rows[0]), _sum(rows[1]), slowdown)
        change.notes = [tool, *_pass_notes(rows, names, change.delta_s)]
        yield change


def _rows_by_pass(recording: Recording) -> dict[tuple[str, str], list[Pass]]:
    """LLVM's analyses are inside its passes."""
    found = defaultdict(list)
    for row in recording.passes:
        if row.kind == "pass" or row.tool != "llvm":
            found[row.tool, row.name].append(row)
    return found


def _pass_notes(rows: tuple[list[Pass], list[Pass]], names: list[dict[int, str]], delta_s: float) -> Iterator[str]:
    by_build: dict[str, float] = defaultdict(float)
    runs: Counter[int] = Counter()
    for side, sign in enumerate((-1, 1)):
        for row in rows[side]:
            runs[side] += row.runs or 0
            if row.build is not None and row.build in names[side]:
                by_build[names[side][row.build]] += sign * row.total_s
    if by_build and delta_s:
        name = max(by_build, key=lambda each: by_build[each] / delta_s)
        if (share := by_build[name] / delta_s) > 0.5:
            yield f"{'in' if share > 0.95 else 'mostly in'} `{name}`"
    if runs[0] and runs[1] and runs[0] != runs[1]:
        yield f"runs {runs[0]:,} > {runs[1]:,}"
