"""One item in two runs, and the rule that tells a change from noise. docs/diff.md states the same figures."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

SLOWER, FASTER, SAME, NEW, GONE, BROKEN, UNJUDGED = "slower", "faster", "noise", "new", "gone", "broken", "not judged"
IDLE = "not run"  # a case that was skipped in both runs


class Allowance(NamedTuple):
    """What two runs of the same code may differ by, on top of the spread of their samples."""

    share: float
    floor_s: float


# Each process has a bias of a few percent that its own samples cannot show, hence a share even where there are many.
BUILDING = Allowance(0.15, 0.1)  # total build time
BUILD_PART = Allowance(0.15, 0.01)  # one build, stage or pass
KERNEL = Allowance(0.05, 0.001)  # the floor is for all its calls together
RARE_KERNEL = Allowance(0.15, 0.01)  # too few calls to have a spread
PROFILED = Allowance(0.05, 1e-6)  # one launch in an Nsight file
CASE = Allowance(0.05, 1e-8)
LONE_CASE = Allowance(0.10, 1e-8)  # a single figure, without samples or an interval


@dataclass(kw_only=True)
class Change:
    name: str
    file: str | None = None
    line: int | None = None
    old_s: float | None
    new_s: float | None
    verdict: str
    ratio: float | None = None  # new / old, of what the verdict is about
    least: float | None = None  # the lowest ratio that the samples allow
    notes: list[str] = field(default_factory=list)

    @property
    def delta_s(self) -> float:
        return (self.new_s or 0.0) - (self.old_s or 0.0)

    def grew_past(self, threshold: float) -> bool:
        return self.verdict == SLOWER and (self.least is None or self.least > 1 + threshold)


def judge(old_s: float, new_s: float, allowance: Allowance, bounds: tuple[float, float] | None = None) -> str:
    """`bounds` are the least and the most that the samples allow new / old to be."""
    low, high = bounds or (new_s / old_s if old_s else math.inf,) * 2
    least_new_s = old_s * low if old_s else new_s
    least_old_s = new_s / high if high else old_s
    if least_new_s > old_s * (1 + allowance.share) + allowance.floor_s:
        return SLOWER
    return FASTER if old_s and least_old_s > new_s * (1 + allowance.share) + allowance.floor_s else SAME


def widened(bounds: tuple[float, float], slowdown: float) -> tuple[float, float]:
    """Allow for a machine that took `slowdown` times as long over work that had not changed."""
    return bounds[0] / max(slowdown, 1), bounds[1] / min(slowdown, 1)


def of_totals(
    name: str, old_s: float | None, new_s: float | None, slowdown: float, allowance: Allowance = BUILD_PART
) -> Change:
    """For times that were measured once. None stands for an item that the run does not have."""
    if old_s is None or new_s is None:
        return Change(name=name, old_s=old_s, new_s=new_s, verdict=NEW if old_s is None else GONE)
    if not old_s:
        return Change(name=name, old_s=old_s, new_s=new_s, verdict=judge(old_s, new_s, allowance))
    bounds = widened((new_s / old_s,) * 2, slowdown)
    verdict = judge(old_s, new_s, allowance, bounds)
    return Change(name=name, old_s=old_s, new_s=new_s, verdict=verdict, ratio=new_s / old_s, least=bounds[0])
