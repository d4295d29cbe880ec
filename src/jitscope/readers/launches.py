"""Kernel rows from the launches or summaries in an Nsight file."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from jitscope.model.fields import known_sum
from jitscope.model.histogram import bucket_of
from jitscope.model.memory import packed
from jitscope.model.records import Kernel


@dataclass(kw_only=True)
class Launches:
    """One launch, or a summary of several."""

    name: str
    device: str | None = None
    calls: int = 1
    total_s: float | None = None
    min_s: float | None = None
    median_s: float | None = None
    max_s: float | None = None
    bytes: float | None = None
    estimated: bool = False  # the bytes are a rate times a duration, both of them rounded


def kernels(rows: list[Launches], tool: str) -> list[Kernel]:
    """One kernel for each name and device, costliest first."""
    groups = defaultdict(list)
    for row in rows:
        if row.calls == 1:
            row.min_s = row.median_s = row.max_s = row.total_s
        groups[row.name, row.device].append(row)
    return sorted((_kernel(group, tool) for group in groups.values()), key=lambda kernel: -(kernel.total_s or 0))


def _kernel(group: list[Launches], tool: str) -> Kernel:
    timed = [row for row in group if row.total_s is not None]
    durations_s = []
    if all(row.calls == 1 for row in timed):
        durations_s = [row.total_s or 0.0 for row in timed]
    buckets = Counter(bucket_of(round(seconds * 1e9)) for seconds in durations_s)
    moved = [row.bytes for row in group if row.bytes is not None]
    return Kernel(
        name=group[0].name,
        framework=tool,
        file=None,
        line=None,
        rank=None,
        calls=sum(row.calls for row in group),
        untimed_calls=sum(row.calls for row in group if row.total_s is None),
        total_s=known_sum(row.total_s for row in timed),
        min_s=_extreme(min, [row.min_s for row in timed]),
        median_s=_median_s(timed, durations_s),
        max_s=_extreme(max, [row.max_s for row in timed]),
        clock="device",
        device=group[0].device,
        flops=None,
        bytes=round(sum(moved)) if len(moved) == len(group) else None,
        footprint_bytes=None,
        estimated=any(row.estimated for row in group),
        _histogram=packed(sorted(buckets.items())),
    )


def _extreme(choose: Callable[[list[float]], float], times_s: list[float | None]) -> float | None:
    """The least or the most of some times, if all of them are known."""
    known = [seconds for seconds in times_s if seconds]
    if not known or len(known) < len(times_s):
        return None
    return choose(known)


def _median_s(timed: list[Launches], durations_s: list[float]) -> float | None:
    if durations_s:
        return statistics.median(durations_s)
    if len(timed) == 1:
        return timed[0].median_s
    return None  # the medians of several summaries do not give the median of all their launches
