"""Kernels: who they are, and what their tallies have gathered since they were last asked."""

from __future__ import annotations

from jitscope.model.totals import Totals
from jitscope.model.vocabulary import MAX_SIZES
from jitscope.recorder.timer import timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Size = tuple[int, ...]


class Work:
    """What one call does at one size. None is unknown."""

    def __init__(self, flops: int | None, accessed: int | None, footprint: int | None, estimated: bool) -> None:
        self.flops = flops
        self.bytes = accessed
        self.footprint = footprint
        self.estimated = estimated

    def times(self, calls: int) -> Totals:
        totals = Totals(footprint=self.footprint, estimated=self.estimated)
        if self.flops is not None:
            totals.flops, totals.flops_calls = self.flops * calls, calls
        if self.bytes is not None:
            totals.bytes, totals.bytes_calls = self.bytes * calls, calls
        return totals


class Kernel:
    """One row of the kernel table. Many short-lived objects of a framework may stand for one kernel."""

    def __init__(self, identifier: int, wake: Callable[[Kernel], None], fields: dict[str, object]) -> None:
        self.id = identifier
        self.name = str(fields["name"])
        self.tally = timer.Tally(lambda: wake(self))
        self.count_work: Callable[[Size], Work] | None = None
        self.flat_work: Work | None = None  # that of every call from now on, where sizes are not known
        self._handed: list[Totals] = []
        self._wake = wake
        self.woke = 0  # when the first call since the last `take_calls` was counted
        self._fields = fields
        self._uncounted: dict[Size, int] = {}
        self._work: dict[Size, Work] = {}

    def describe(self) -> dict[str, object]:
        return {"id": self.id, **self._fields}

    def start_call(self, size: Size | None = None) -> Callable[[object, object], None]:
        """Time a call on the host. Returns what a hook's `before` should: the function that ends it."""
        tally, mark = self.tally, timer.mark()
        return lambda _, __: tally.add(timer.claim(mark), size)

    def add(self, totals: Totals) -> None:
        """Count calls that something else has added up."""
        self._handed.append(totals)
        self._wake(self)

    def take_calls(self) -> tuple[Totals, bool]:
        """The calls since last time, and whether some had a size that there is no room to remember."""
        calls, untimed, total, low, high, amount, histogram, sizes = self.tally.take()
        change = Totals(calls=calls, untimed=untimed, total=total, low=low, high=high, histogram=histogram)
        if amount:
            change.bytes, change.bytes_calls = amount, calls
        while self._handed:
            change.add(self._handed.pop())
        if self.flat_work:
            change.add(self.flat_work.times(calls))
        overflow = len(sizes) >= MAX_SIZES and sum(sizes.values()) < calls
        for size, count in sizes.items():
            if size in self._uncounted or size in self._work or len(self._uncounted) < MAX_SIZES:
                self._uncounted[size] = self._uncounted.get(size, 0) + count
            else:
                overflow = True
        return change, overflow

    def take_work(self) -> Totals:
        """FLOPs and bytes of the calls taken so far. Each size is counted once, which can be slow."""
        change = Totals()
        sizes, self._uncounted = self._uncounted, {}
        for size, calls in sizes.items() if self.count_work else ():
            work = self._work.get(size) or self.count_work(size)  # type: ignore[misc]
            if len(self._work) < MAX_SIZES:
                self._work[size] = work
            change.add(work.times(calls))
        return change

    def forked(self) -> None:
        self.tally.take()
        self._uncounted, self._handed = {}, []
