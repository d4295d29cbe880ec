"""The spread of a kernel's calls or a case's samples, in a few bins."""

from __future__ import annotations

import math
from typing import NamedTuple

from jitscope.model.cases import CaseResult
from jitscope.model.histogram import midpoint
from jitscope.model.memory import unpacked
from jitscope.model.records import Kernel

BINS = 32
_UNSEEN_S = 1e-10  # what `bench` stores for a time that the clock could not see
_BUCKET_RATIO = 1 + 1 / 32  # of the widest bucket's ends; a narrower bin could fall between two buckets


class Distribution(NamedTuple):
    """`counts` are of bins that are equally wide on a logarithmic scale from `low_s` to `high_s`."""

    low_s: float
    high_s: float
    counts: list[int]


def distribution(row: Kernel | CaseResult) -> Distribution | None:
    """None where there are not two different times."""
    if isinstance(row, CaseResult):
        samples = [(each, 1) for each in row.samples_s if _UNSEEN_S < each < math.inf]
        return _binned(samples, min(samples)[0], max(samples)[0], 1.0) if samples else None
    times = [(midpoint(bucket) / 1e9, count) for bucket, count in unpacked(row._histogram)]
    if not times or row.min_s is None or row.max_s is None:
        return None
    return _binned(times, row.min_s, row.max_s, _BUCKET_RATIO)


def _binned(times: list[tuple[float, int]], low: float, high: float, finest: float) -> Distribution | None:
    floor = low or 1e-9
    if high <= floor:
        return None
    width = math.log(high / floor)
    bins = BINS if finest == 1 else max(min(BINS, int(width / math.log(finest))), 1)
    counts = [0] * bins
    for seconds, count in times:
        counts[min(int(math.log(max(seconds, floor) / floor) / width * bins), bins - 1)] += count
    return Distribution(low, high, counts)
