"""When a thread was lately building, so that a compile which ran beside it is not counted a second time."""

from __future__ import annotations

from time import monotonic_ns

_KEPT = 4096


class Stretches:
    """One thread's latest stretches of building. Only that thread calls `switch`; any may ask for an `overlap`."""

    def __init__(self) -> None:
        self._is_building = False
        self._times: list[int] = []  # a start, its end, the next start, and so on

    def switch(self, is_building: bool) -> bool:
        """Say whether the thread is building from now on, and return the earlier setting."""
        before = self._is_building
        if is_building == before:
            return before
        if is_building and len(self._times) >= 2 * _KEPT:
            self._times = self._times[_KEPT:]
        self._is_building = is_building
        self._times.append(monotonic_ns())
        return before

    def overlap(self, start: int, end: int) -> int:
        """The nanoseconds between two times during which the thread was building."""
        times = self._times.copy()
        if len(times) % 2:  # it still is
            times.append(end)
        stretches = zip(times[::2], times[1::2], strict=True)
        return sum(max(min(ended, end) - max(began, start), 0) for began, ended in stretches)
