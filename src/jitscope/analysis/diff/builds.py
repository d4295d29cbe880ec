"""Changes in build time: in all, and by function, stage and pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from jitscope.analysis.diff import matching
from jitscope.analysis.diff.noise import BUILDING, Change, of_totals
from jitscope.analysis.groups import outcome
from jitscope.model.recording import Recording
from jitscope.model.records import Build, Pass
from jitscope.model.vocabulary import STAGES


def total(old: Recording, new: Recording, slowdown: float) -> Change | None:
    """The change in total build time. A run compares with a run, and a compiler's report with another."""
    if old.processes and new.processes:
        if not old.builds and not new.builds:
            return None
        before, after = _sum(old.builds) or 0.0, _sum(new.builds) or 0.0
    elif _is_compiler_report(old) and _is_compiler_report(new):
        before, after = _seconds_in_passes(old), _seconds_in_passes(new)
    else:
        return None
    return of_totals("total build time", before, after, slowdown, BUILDING)


def _is_compiler_report(recording: Recording) -> bool:
    return not recording.processes and bool(recording.passes)


def _seconds_in_passes(recording: Recording) -> float:
    return sum(row.total_s for row in recording.passes if row.kind == "pass")


def _sum(rows: list[Build] | list[Pass]) -> float | None:
    return sum(row.total_s for row in rows) if rows else None


def by_function(old: Recording, new: Recording, slowdown: float) -> Iterator[Change]:
    """A change for each function, however often it was built."""
    for before, after in matching.pairs(old.builds, new.builds):
        shown = (after or before)[0]
        change = of_totals(shown.name, _sum(before), _sum(after), slowdown)
        change.file, change.line = shown.file, shown.line
        if before and after:
            change.notes = list(_build_notes(before, after))
        yield change


def _build_notes(before: list[Build], after: list[Build]) -> Iterator[str]:
    """What else changed about a function's builds: their number, the latest new cause, and what the cache did."""
    old_compiled = [build for build in before if not build._uncompiled]
    new_compiled = [build for build in after if not build._uncompiled]
    if len(old_compiled) != len(new_compiled):
        yield f"builds {len(old_compiled):,} > {len(new_compiled):,}"

    if len(old_compiled) < len(new_compiled):
        old_causes = {build.cause for build in before}
        new_causes = [build.cause for build in after if build.cause and build.cause not in old_causes]
        if new_causes:
            yield new_causes[-1]

    if old_compiled and new_compiled:
        old_outcomes, new_outcomes = _cache_outcomes(old_compiled), _cache_outcomes(new_compiled)
        if old_outcomes != new_outcomes:
            yield f"cache {old_outcomes} > {new_outcomes}"


def _cache_outcomes(builds: list[Build]) -> str:
    return "/".join(sorted({outcome(build) for build in builds}))


def by_stage(old: Recording, new: Recording, slowdown: float) -> Iterator[Change]:
    """A change for each stage, over all builds."""
    if not old.builds or not new.builds:
        return
    for stage in STAGES:
        before = sum(build.stages[stage] for build in old.builds)
        after = sum(build.stages[stage] for build in new.builds)
        if before or after:
            yield of_totals(stage, before, after, slowdown)


def has_passes(recording: Recording) -> bool:
    """Whether the compilers' passes were recorded. A user's spans are passes even without `--passes`."""
    return any(row.tool != "user" for row in recording.passes)


def by_pass(old: Recording, new: Recording, slowdown: float) -> Iterator[Change]:
    """A change for each pass, over all builds. If only one run recorded passes, none counts as new or gone."""
    before, after = _rows_by_pass(old), _rows_by_pass(new)
    keys = list(before | after)
    if has_passes(old) != has_passes(new):
        keys = [key for key in keys if key in before and key in after]
    old_names = {build.id: build.name for build in old.builds}
    new_names = {build.id: build.name for build in new.builds}

    for tool, name in keys:
        old_rows, new_rows = before.get((tool, name), []), after.get((tool, name), [])
        change = of_totals(name, _sum(old_rows), _sum(new_rows), slowdown)
        change.notes = [tool]
        old_seconds, new_seconds = _seconds_by_function(old_rows, old_names), _seconds_by_function(new_rows, new_names)
        if where := _where_it_changed(old_seconds, new_seconds, change.delta_s):
            change.notes.append(where)
        if runs := _change_in_runs(old_rows, new_rows):
            change.notes.append(runs)
        yield change


def _rows_by_pass(recording: Recording) -> dict[tuple[str, str], list[Pass]]:
    """The rows of each tool and pass. LLVM's analyses are left out, since they are inside its passes."""
    found = defaultdict(list)
    for row in recording.passes:
        if row.kind == "pass" or row.tool != "llvm":
            found[row.tool, row.name].append(row)
    return found


def _seconds_by_function(rows: list[Pass], build_names: dict[int, str]) -> dict[str, float]:
    found: dict[str, float] = defaultdict(float)
    for row in rows:
        if row.build is not None and row.build in build_names:
            found[build_names[row.build]] += row.total_s
    return found


def _where_it_changed(before: dict[str, float], after: dict[str, float], delta_s: float) -> str | None:
    """Name the function that most of a pass's change is in, if there is one."""
    if not delta_s:
        return None
    shares = {name: (after.get(name, 0.0) - before.get(name, 0.0)) / delta_s for name in before | after}
    if not shares:
        return None
    name = max(shares, key=lambda each: shares[each])
    if shares[name] > 0.95:
        return f"in `{name}`"
    if shares[name] > 0.5:
        return f"mostly in `{name}`"
    return None


def _change_in_runs(before: list[Pass], after: list[Pass]) -> str | None:
    old_runs = sum(row.runs or 0 for row in before)
    new_runs = sum(row.runs or 0 for row in after)
    both_known = old_runs and new_runs
    if both_known and old_runs != new_runs:
        return f"runs {old_runs:,} > {new_runs:,}"
    return None
