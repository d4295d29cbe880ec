"""A 95% interval for the median of samples that were taken one after another, and so are not independent."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, stdtrit

FEWEST = 6  # with fewer, even the smallest and the largest sample do not hold the median 95 times in 100
_BATCHES = 10


class Interval(NamedTuple):
    median: float
    low: float
    high: float


def median_interval(samples: Sequence[float]) -> Interval:
    """The median with its interval.

    That covers both the order statistics, which suit any distribution, and the batches, which see slow changes.
    """
    values = np.asarray(samples, float)
    median = float(np.median(values))
    ordered = np.sort(values)
    rank = _rank(len(values))
    half_width = _batch_half_width(values)
    low = min(ordered[rank], median - half_width)
    high = max(ordered[-1 - rank], median + half_width)
    return Interval(median, float(max(low, ordered[0])), float(min(high, ordered[-1])))


def _rank(count: int) -> int:
    """How many samples may be dropped from each end."""
    return max(int(np.searchsorted(bdtr(np.arange(count // 2 + 1), count, 0.5), 0.025, side="right")) - 1, 0)


def _batch_medians(values: Any) -> Any:
    return np.array([np.median(batch) for batch in np.array_split(values, _BATCHES)])


def _batch_half_width(values: Any) -> float:
    """Half a t interval over the medians of consecutive batches, widened where each batch still resembles the next."""
    if len(values) < 2 * _BATCHES:
        return 0.0
    medians = _batch_medians(values)
    offsets = medians - medians.mean()
    squares = float(offsets @ offsets)
    if not squares:
        return 0.0
    # So few batches underestimate the correlation by about 1 / _BATCHES.
    correlation = min(max(float(offsets[1:] @ offsets[:-1]) / squares + 1 / _BATCHES, 0.0), 0.8)
    variance = squares / (_BATCHES - 1) / _BATCHES * (1 + correlation) / (1 - correlation)
    return float(stdtrit(_BATCHES - 1, 0.975)) * math.sqrt(variance)


def drift(samples: Sequence[float]) -> float | None:
    """The last batches' median minus the first ones', if the batches rise or fall too steadily for chance."""
    if len(samples) < 2 * _BATCHES:
        return None
    medians = _batch_medians(np.asarray(samples, float))
    kendall = np.triu(np.sign(medians[None, :] - medians[:, None])).sum()
    steady = abs(kendall) >= 29  # of 45 pairs, which chance gives 1 time in 100
    return float(np.median(medians[-3:]) - np.median(medians[:3])) if steady else None
