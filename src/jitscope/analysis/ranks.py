"""How the same work differs between the ranks of a job."""

from __future__ import annotations

from collections import defaultdict
from statistics import median
from typing import Any

from jitscope.model.records import Build, Capture, Kernel, Spread


def busiest(builds: list[Build], kernels: list[Kernel]) -> int | None:
    """The rank with the most time in builds and kernels, if several have some."""
    totals: dict[int, float] = defaultdict(float)
    rows: list[Build | Kernel] = [*builds, *kernels]
    for row in rows:
        if row.rank is not None:
            totals[row.rank] += row.total_s or 0.0
    return max(sorted(totals), key=totals.__getitem__) if len(totals) > 1 else None


def spreads(capture: Capture) -> list[Spread]:
    """For each function that was built and each kernel, its total on each rank. Slowest first."""
    if len({process.rank for process in capture.processes} - {None}) < 2:
        return []
    totals: dict[Any, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    rows: list[Build | Kernel] = [*capture.builds, *capture.kernels]
    subjects: dict[Any, Build | Kernel] = {}
    for row in rows:
        if row.rank is not None and row.total_s is not None:
            key = ("build", row._unit) if isinstance(row, Build) else ("kernel", row._key)
            subjects.setdefault(key, row)
            totals[key][row.rank] += row.total_s
    return sorted((_spread(key[0], subjects[key], totals[key]) for key in totals), key=lambda each: -each.max_s)


def _spread(kind: str, subject: Build | Kernel, seconds: dict[int, float]) -> Spread:
    return Spread(
        kind=kind,
        name=subject.name,
        framework=subject.framework,
        file=subject.file,
        line=subject.line,
        clock=subject.clock if isinstance(subject, Kernel) else None,
        ranks=len(seconds),
        min_s=min(seconds.values()),
        median_s=median(seconds.values()),
        max_s=max(seconds.values()),
        slowest_rank=max(sorted(seconds), key=seconds.__getitem__),
    )
