"""Puts the clocks of different hosts on one line, by the clock that they share: the file system's."""

from __future__ import annotations

from collections.abc import Iterable

from jitscope.store.events import Clock

_TICK_NS, _SECOND_NS = 20_000_000, 1_020_000_000  # what a file's time may be off by


def corrections(readings: Iterable[tuple[str, Clock | None]], reference: str | None) -> dict[str, int]:
    """What to add to each host's clock to get that of `reference`.

    Each reading says how far a host was `behind` the time of a file that it had just written. That time is rounded
    down, so a host's largest reading is its best.
    """
    behind: dict[str, int] = {}
    noise = _TICK_NS
    for host, reading in readings:
        if reading:
            behind[host] = max(behind.get(host, reading.behind), reading.behind)
            noise = _SECOND_NS if reading.whole_seconds else noise
    base = behind.get(reference or "", next(iter(behind.values()), 0))
    return {host: lag - base for host, lag in behind.items() if abs(lag - base) > noise}
