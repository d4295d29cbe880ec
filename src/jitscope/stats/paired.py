"""Compares two things that are timed in turns, so that whatever else the machine does hits both alike."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable
from typing import NamedTuple

from jitscope.stats import stopping
from jitscope.stats.intervals import median_interval

# Equal code differs by about this much from where it and its data happen to lie, however long it is timed.
MARGIN = math.log(1.02)


class Ratio(NamedTuple):
    """New over old, with its 95% interval."""

    ratio: float
    low: float
    high: float
    verdict: str


def interleave(
    old: Callable[[], float],
    new: Callable[[], float],
    deadline: float,
    clock: Callable[[], float] = time.monotonic,
) -> Ratio:
    """Time both in pairs. Each callable takes one sample, and which goes first is drawn anew for each pair."""
    chance = random.Random()  # not the shared one, whose sequence belongs to the user

    def pair() -> float:
        if chance.random() < 0.5:
            return -math.log(old()) + math.log(new())
        return math.log(new()) - math.log(old())

    return judge(stopping.collect(pair, deadline, clock, _tolerance))


def _tolerance(median: float) -> float:
    """How tight the interval has to be. A large difference needs fewer digits."""
    return max(stopping.TIGHT, min(abs(median) / 20, 0.03))


def judge(log_ratios: list[float]) -> Ratio:
    median, low, high = median_interval(log_ratios)
    if low > 0 and median > MARGIN:
        verdict = "slower"
    elif high < 0 and median < -MARGIN:
        verdict = "faster"
    elif low >= -MARGIN and high <= MARGIN:
        verdict = "same"
    else:
        verdict = "unclear"
    return Ratio(math.exp(median), math.exp(low), math.exp(high), verdict)
