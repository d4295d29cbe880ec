"""Bounds what a live but slow server can cost a program that makes hundreds of look-ups."""

from __future__ import annotations

from time import monotonic

from jitscope.buildcache.remote.protocol import BYTES_PER_S, TIMEOUT_S

_SHARE = 0.2  # of the program's own time, which may go into waiting
_HIT_S = 0.25  # what a hit is taken to save, besides the time for its bytes


class Patience:
    """An allowance of seconds. Waiting spends it, and hits and the program's own time fill it up again."""

    def __init__(self) -> None:
        self._left_s = TIMEOUT_S
        self._last_wait = monotonic()  # when it ended

    @property
    def is_spent(self) -> bool:
        return self._left_s <= 0

    def waited_since(self, start: float) -> None:
        self._earn((start - self._last_wait) * _SHARE)
        self._last_wait = monotonic()
        self._left_s -= self._last_wait - start

    def hit(self, size: int) -> None:
        self._earn(_HIT_S + size / BYTES_PER_S)

    def _earn(self, seconds: float) -> None:
        self._left_s = min(self._left_s + seconds, TIMEOUT_S)
