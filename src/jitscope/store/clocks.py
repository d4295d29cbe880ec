"""Puts the clocks of different hosts on one line, by the clock that they share: the file system's."""

from __future__ import annotations

from collections.abc import Iterable

from jitscope.store.events import Clock

# What a file's time may be off by: usually, and on a file system that keeps whole seconds.
_TICK_NS = 20_000_000
_SECOND_NS = 1_020_000_000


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
            if reading.whole_seconds:
                noise = _SECOND_NS
    of_first_host = next(iter(behind.values()), 0)
    base = behind.get(reference or "", of_first_host)
    return {host: lag - base for host, lag in behind.items() if abs(lag - base) > noise}
