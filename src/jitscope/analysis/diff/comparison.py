"""What changed between two recordings."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from jitscope.analysis.diff import builds, cases, context, kernels
from jitscope.analysis.diff.noise import BROKEN, BUILD_PART, FASTER, GONE, NEW, SAME, SLOWER, Change
from jitscope.model.recording import Recording
from jitscope.model.records import Notice
from jitscope.model.wording import names


@dataclass(kw_only=True)
class Diff:
    """Each list has the largest change first."""

    building: Change | None
    builds: list[Change]
    stages: list[Change]
    passes: list[Change]
    kernels: list[Change]
    cases: list[Change]
    warnings: list[Notice]

    @property
    def gated(self) -> list[Change]:
        """What a threshold applies to."""
        return [*filter(None, [self.building]), *self.kernels, *self.cases]

    @property
    def can_judge(self) -> bool:
        return any(change.verdict in (SLOWER, FASTER, SAME, BROKEN) for change in self.gated)

    def failures(self, threshold: float) -> list[Change]:
        return [change for change in self.gated if change.verdict == BROKEN or change.grew_past(threshold)]

    def excused(self, threshold: float) -> list[Change]:
        """Those that read higher than the threshold allows, but not by more than their noise."""
        higher = (change for change in self.gated if change.verdict in (SAME, SLOWER) and change.ratio)
        return [change for change in higher if _reads(change) > 1 + threshold and not change.grew_past(threshold)]

    def largest(self) -> tuple[str, Change] | None:
        """The kind and the item to look at first. A pass that explains much of a build's change says more than it."""
        if changed := [each for each in self.cases if each.verdict in (BROKEN, SLOWER, FASTER)]:
            return "case", changed[0]
        build, compiler_pass, kernel = (
            next(filter(_stands_out, rows), None) for rows in (self.builds, self.passes, self.kernels)
        )
        if compiler_pass and not (build and compiler_pass.delta_s / build.delta_s < 1 / 3):
            build = None
        found = [("pass", compiler_pass), ("build", build), ("kernel", kernel if self.can_judge else None)]
        return max(((kind, each) for kind, each in found if each), key=lambda each: abs(each[1].delta_s), default=None)


def _reads(change: Change) -> float:
    return max(change.ratio or 0.0, (change.new_s or 0.0) / change.old_s if change.old_s else 0.0)


def _stands_out(change: Change) -> bool:
    if change.verdict in (NEW, GONE):
        return abs(change.delta_s) > BUILD_PART.floor_s
    return change.verdict in (SLOWER, FASTER)


def compare(old: Recording, new: Recording) -> Diff:
    old_kernels, new_kernels = old.kernels, new.kernels
    if old.cases and new.kernels and not new.cases:
        case_changes, new_kernels = cases.joined(old.cases, new.kernels, cases_are_old=True)
    elif new.cases and old.kernels and not old.cases:
        case_changes, old_kernels = cases.joined(new.cases, old.kernels, cases_are_old=False)
    else:
        case_changes = list(cases.changes(old, new))
    slowdown = context.machine_slowdown(old, new)
    kernel_changes = _by_seconds(kernels.changes(old_kernels, new_kernels, slowdown))
    return Diff(
        building=builds.total(old, new, slowdown),
        builds=_by_seconds(builds.by_function(old, new, slowdown)),
        stages=_by_seconds(builds.by_stage(old, new, slowdown)),
        passes=_by_seconds(builds.by_pass(old, new, slowdown)),
        kernels=kernel_changes,
        cases=sorted(case_changes, key=_case_rank),
        warnings=[*context.warnings(old, new, slowdown), *_clocks([*case_changes, *kernel_changes])],
    )


def _by_seconds(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: -abs(change.delta_s))


def _case_rank(change: Change) -> tuple[bool, float]:
    """By ratio: in seconds, the largest size of a sweep would always come first."""
    return change.verdict != BROKEN, -abs(math.log(change.ratio or 1))


def _clocks(changes: list[Change]) -> list[Notice]:
    found = [change.name for change in changes if any(note.startswith(kernels.CLOCKS) for note in change.notes)]
    message = (
        f"{names(found)}: timed on two clocks, or only as dispatches, so shown but not judged. `dispatch` times only "
        "the enqueue (record with --wait) and `host` the whole call; `device` and the profilers time the "
        "kernel, and ncu also locks the GPU's frequency and flushes its caches."
    )
    return [Notice(id="clocks-differ", message=message)] * bool(found)
