"""The rows that reports show: builds by function, steps and passes by name, and kernels, costliest first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from jitscope.model.records import Build, Hotspot, Kernel, Pass, Step
from jitscope.model.vocabulary import STAGES

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

DISPATCH = "dispatch"  # the clock of a kernel whose enqueue alone was timed


@dataclass(frozen=True)
class BuildGroup:
    """Builds added up; as a rule, all those of one function."""

    builds: list[Build]
    count: int  # without those that were never compiled
    total_s: float
    stages: dict[str, float]
    outcomes: list[str]  # of the cache, or "failed"; commonest first


@dataclass(frozen=True)
class PassGroup:
    """One pass over several builds. A count is unknown if it is for any of them."""

    name: str
    tool: str
    total_s: float
    runs: int | None
    unchanged_runs: int | None
    size_before: int | None
    size_after: int | None


def by_key(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    return list(by_key(items, key).values())


def split(rows: Sequence[Item], room: int) -> tuple[Sequence[Item], Sequence[Item]]:
    """The rows to show, and the others, whose sum takes the last place in the `room`."""
    count = room - 1 if len(rows) > room else room
    return rows[:count], rows[count:]


def outcome(build: Build) -> str:
    return "failed" if build.failed else build.cache or "-"


def add_builds(builds: list[Build]) -> BuildGroup:
    compiled = [build for build in builds if not build._uncompiled] or builds
    return BuildGroup(
        builds=builds,
        count=len(compiled),
        total_s=sum(build.total_s for build in builds),
        stages={stage: sum(build.stages[stage] for build in builds) for stage in STAGES},
        outcomes=[name for name, _ in Counter(map(outcome, compiled)).most_common()],
    )


def add_groups(groups: Iterable[BuildGroup]) -> BuildGroup:
    return add_builds([build for group in groups for build in group.builds])


def functions(builds: Iterable[Build]) -> list[BuildGroup]:
    """One group per function, however often it was built."""
    return sorted(map(add_builds, grouped(builds, lambda build: build._unit)), key=lambda group: -group.total_s)


def steps(builds: Iterable[Build]) -> list[Step]:
    """One row per name, under the stage that has most of its time."""
    rows = [
        Step(stage=max(same, key=lambda step: step.total_s).stage, name=same[0].name, total_s=_total(same))
        for same in grouped((step for build in builds for step in build.steps), lambda step: step.name)
    ]
    return sorted(rows, key=lambda step: -step.total_s)


def passes(rows: Iterable[Pass]) -> list[PassGroup]:
    """LLVM's analyses are inside its passes, so they stay out."""
    counted = (row for row in rows if row.kind == "pass" or row.tool != "llvm")
    groups = map(_add_passes, grouped(counted, lambda row: (row.tool, row.name)))
    return sorted(groups, key=lambda group: -group.total_s)


def passes_by_function(groups: Sequence[BuildGroup], rows: Iterable[Pass]) -> list[list[PassGroup]]:
    by_build = by_key(rows, lambda row: row.build)
    return [passes(row for build in group.builds for row in by_build.get(build.id, ())) for group in groups]


def _add_passes(same: list[Pass]) -> PassGroup:
    def count(key: str) -> int | None:
        values = [getattr(row, key) for row in same]
        return None if None in values else sum(values)

    counts = map(count, ("runs", "unchanged_runs", "size_before", "size_after"))
    return PassGroup(same[0].name, same[0].tool, _total(same), *counts)


def _total(rows: Iterable[Step | Pass | Hotspot]) -> float:
    return sum(row.total_s for row in rows)


def hottest(spots: list[Hotspot]) -> list[tuple[Hotspot, float]]:
    """The hottest of each stage, with more for the stages that have more. Each comes with its stage's time."""
    whole, rows = _total(spots), []
    for stage in STAGES:
        found = [spot for spot in spots if spot.stage == stage]
        total = _total(found)
        rows += [(spot, total) for spot in found[: 3 if total > whole / 20 else 1] if spot.total_s > total / 50]
    return rows


def kernels(rows: Iterable[Kernel]) -> list[tuple[str, Kernel]]:
    """Each with its name, which is numbered where kernels would otherwise look alike."""
    ranked = sorted(rows, key=lambda kernel: -(kernel.total_s or 0))
    labels = {
        id(kernel): f"{kernel.name} #{number}" if len(alike) > 1 else kernel.name
        for alike in grouped(ranked, lambda kernel: (kernel.name, kernel.line, kernel.rank))
        for number, kernel in enumerate(alike, 1)
    }
    return [(labels[id(kernel)], kernel) for kernel in ranked]
