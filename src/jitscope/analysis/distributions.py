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
_SHORTEST_S = 1e-9  # stands in for a time of zero, which has no logarithm


class Distribution(NamedTuple):
    """A histogram of times, whose bins are equally wide on a logarithmic scale from `low_s` to `high_s`."""

    low_s: float
    high_s: float
    counts: list[int]


def distribution(row: Kernel | CaseResult) -> Distribution | None:
    """The distribution of a kernel's calls or a case's samples, or None unless there are two different times."""
    if isinstance(row, CaseResult):
        return _of_samples(row)
    return _of_calls(row)


def _of_samples(case: CaseResult) -> Distribution | None:
    samples = [seconds for seconds in case.samples_s if _UNSEEN_S < seconds < math.inf]
    if len(set(samples)) < 2:
        return None
    low, high = min(samples), max(samples)
    return Distribution(low, high, _counts([(seconds, 1) for seconds in samples], low, high, BINS))


def _of_calls(kernel: Kernel) -> Distribution | None:
    times = [(midpoint(bucket) / 1e9, count) for bucket, count in unpacked(kernel._histogram)]
    if not times or kernel.min_s is None or kernel.max_s is None:
        return None
    floor = kernel.min_s or _SHORTEST_S
    if kernel.max_s <= floor:
        return None
    buckets_spanned = int(math.log(kernel.max_s / floor) / math.log(_BUCKET_RATIO))
    bins = max(min(BINS, buckets_spanned), 1)
    return Distribution(kernel.min_s, kernel.max_s, _counts(times, floor, kernel.max_s, bins))


def _counts(times: list[tuple[float, int]], low: float, high: float, bins: int) -> list[int]:
    """How many of the times, each of which comes with its own count, fall in each bin."""
    width = math.log(high / low)
    counts = [0] * bins
    for seconds, count in times:
        position = math.log(max(seconds, low) / low) / width
        counts[min(int(position * bins), bins - 1)] += count
    return counts
