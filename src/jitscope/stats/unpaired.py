"""Times from separate runs, which cannot be interleaved. Plain Python, so that opening a file needs no NumPy."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate

Z_95 = 1.96
FEWEST = 6  # with fewer samples, even their whole range holds the median in under 95% of runs
_MOST_INDEPENDENT = 50  # neighbouring calls share the machine's state, so more of them add little
_QUARTILES = (0.25, 0.5, 0.75)


class Distribution:
    """Times, each with the number of calls that took it. There must be at least one."""

    def __init__(self, times: Iterable[float] | Mapping[float, int]) -> None:
        counts = Counter(times)
        self._times = sorted(counts)
        self._reached = list(accumulate(counts[time] for time in self._times))
        self.count = self._reached[-1]

    def quantile(self, share: float) -> float:
        rank = min(max(math.floor(share * self.count), 0), self.count - 1)
        return self._times[bisect_right(self._reached, rank)]

    def interval(self, share: float, most: float = math.inf) -> tuple[float, float]:
        """A 95% interval of a quantile, from the ranks around it. At most `most` samples count as independent."""
        margin = Z_95 * math.sqrt(share * (1 - share) / min(self.count, most)) + 0.5 / self.count
        return self.quantile(share - margin), self.quantile(share + margin)

    def middle(self) -> tuple[float, float]:
        """The middle half of the times, or the median's interval where that is wider."""
        low, high = self.interval(0.5)
        return min(low, self.quantile(0.25)), max(high, self.quantile(0.75))


def bounds(old: tuple[float, float], new: tuple[float, float]) -> tuple[float, float]:
    """The least and the most that new / old can be, given a range for each."""
    (old_low, old_high), (new_low, new_high) = old, new
    least = new_low / old_high if old_high > 0 else 1.0
    most = new_high / old_low if old_low > 0 else math.inf
    return least, most


def _quantile_ratio(old: Distribution, new: Distribution, share: float) -> tuple[float, float]:
    """new / old at one quantile, as bounds. They are equal unless the old time is 0."""
    old_s, new_s = old.quantile(share), new.quantile(share)
    return bounds((old_s, old_s), (new_s, new_s))


def with_fastest(found: tuple[float, float], old: Distribution, new: Distribution) -> tuple[float, float]:
    """Widen bounds to the ratio of the fastest tenths. Other work only adds time, so a real change moves those too."""
    low, high = _quantile_ratio(old, new, 0.1)
    return min(found[0], low), max(found[1], high)


def shift(old: Distribution, new: Distribution) -> tuple[float, float, float]:
    """new / old as two of the three quartiles agree on it: the least that it can be, an estimate, and the most.

    A kernel that runs at several sizes has a wide spread which is not noise, so like is compared with like.
    """
    lows, ratios, highs = [], [], []
    for share in _QUARTILES:
        low, high = bounds(old.interval(share, _MOST_INDEPENDENT), new.interval(share, _MOST_INDEPENDENT))
        lows.append(low)
        highs.append(high)
        ratios.append(_quantile_ratio(old, new, share)[0])
    low, ratio, high = sorted(lows)[1], sorted(ratios)[1], sorted(highs)[1]
    if _has_one_size(old) and _has_one_size(new):
        low, high = with_fastest((low, high), old, new)
    return low, ratio, high


def _has_one_size(times: Distribution) -> bool:
    """Whether the calls are so alike that they seem to have done the same work."""
    return times.quantile(0.75) < 2 * times.quantile(0.1)
