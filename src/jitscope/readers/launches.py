"""Kernel rows from the launches or summaries in an Nsight file."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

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
    singles = [row.total_s or 0.0 for row in timed] if all(row.calls == 1 for row in timed) else []
    # The medians of several summaries do not give the median of all their launches.
    median_s = statistics.median(singles) if singles else timed[0].median_s if len(timed) == 1 else None
    moved = [row.bytes for row in group if row.bytes is not None]
    return Kernel(
        name=group[0].name,
        framework=tool,
        file=None,
        line=None,
        rank=None,
        calls=sum(row.calls for row in group),
        untimed_calls=sum(row.calls for row in group if row.total_s is None),
        total_s=sum(row.total_s or 0.0 for row in timed) if timed else None,
        min_s=min((row.min_s or 0.0 for row in timed), default=0.0) or None,
        median_s=median_s,
        max_s=max(row.max_s or 0.0 for row in timed) if timed and all(row.max_s for row in timed) else None,
        clock="device",
        device=group[0].device,
        flops=None,
        bytes=round(sum(moved)) if len(moved) == len(group) else None,
        footprint_bytes=None,
        estimated=any(row.estimated for row in group),
        _histogram=packed(sorted(Counter(bucket_of(round(each * 1e9)) for each in singles).items())),
    )
