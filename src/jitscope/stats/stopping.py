"""When to stop sampling."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from jitscope.stats.intervals import FEWEST, median_interval

TIGHT = 0.01  # half the width of an interval of logarithms, so about 1% either way
MOST = 20_000
_FEWEST_TO_JUDGE = 30
_SHORTEST_S = 0.25  # a machine can be steady for a moment at a speed that it does not keep


def collect(
    draw: Callable[[], float],
    deadline: float,
    clock: Callable[[], float] = time.monotonic,
    tolerance: Callable[[float], float] = lambda median: TIGHT,
) -> list[float]:
    """Draw logarithms until their interval is tight, or until another draw would pass the deadline.

    The interval is looked at only when the samples have grown by half, since each look is a chance to stop by luck.
    """
    samples: list[float] = []
    start, next_look = clock(), _FEWEST_TO_JUDGE
    while len(samples) < MOST:
        samples.append(draw())
        now = clock()
        if len(samples) >= FEWEST and now + (now - start) / len(samples) > deadline:
            break
        if len(samples) >= next_look and now - start >= _SHORTEST_S:
            median, low, high = median_interval(samples)
            if (high - low) / 2 <= tolerance(median):
                break
            next_look = math.ceil(len(samples) * 1.5)
    return samples
