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
    return (new[0] / old[1] if old[1] > 0 else 1.0), (new[1] / old[0] if old[0] > 0 else math.inf)


def with_fastest(found: tuple[float, float], old: Distribution, new: Distribution) -> tuple[float, float]:
    """Widen bounds to the ratio of the fastest tenths. Other work only adds time, so a real change moves those too."""
    low, high = bounds((old.quantile(0.1),) * 2, (new.quantile(0.1),) * 2)
    return min(found[0], low), max(found[1], high)


def shift(old: Distribution, new: Distribution) -> tuple[float, float, float]:
    """new / old as two of the three quartiles agree on it: the least that it can be, an estimate, and the most.

    A kernel that runs at several sizes has a wide spread which is not noise, so like is compared with like.
    """
    each = [bounds(old.interval(q, _MOST_INDEPENDENT), new.interval(q, _MOST_INDEPENDENT)) for q in _QUARTILES]
    lows, highs = map(sorted, zip(*each, strict=True))
    ratios = sorted(bounds((old.quantile(q),) * 2, (new.quantile(q),) * 2)[0] for q in _QUARTILES)
    low, high = lows[1], highs[1]
    if all(each.quantile(0.75) < 2 * each.quantile(0.1) for each in (old, new)):  # one size
        low, high = with_fastest((low, high), old, new)
    return low, ratios[1], high
