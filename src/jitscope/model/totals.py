"""What is known about a kernel's calls, in a form that can be added up."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Totals:
    """The sums of some calls. Times are in nanoseconds.

    FLOPs and bytes say how many calls they cover, since counting can fail.
    """

    def __init__(self, **values: Any) -> None:
        self.calls = self.untimed = self.total = self.low = self.high = 0
        self.flops = self.flops_calls = self.bytes = self.bytes_calls = 0
        self.footprint: int | None = None
        self.estimated = False
        self.histogram: dict[int, int] = {}
        for name, value in values.items():
            setattr(self, name, value)

    @property
    def timed(self) -> int:
        return self.calls - self.untimed

    def add(self, other: Totals) -> None:
        """Include other calls."""
        if other.calls != other.untimed:
            self.low = min(self.low, other.low) if self.timed else other.low
            self.high = max(self.high, other.high)
        self.calls += other.calls
        self.untimed += other.untimed
        self.total += other.total
        self.flops += other.flops
        self.flops_calls += other.flops_calls
        self.bytes += other.bytes
        self.bytes_calls += other.bytes_calls
        if other.footprint is not None:
            self.footprint = max(self.footprint or 0, other.footprint)
        self.estimated |= other.estimated
        if not self.histogram:
            self.histogram = other.histogram.copy()
            return
        for bucket, count in other.histogram.items():
            self.histogram[bucket] = self.histogram.get(bucket, 0) + count
