"""Tells quickly whether some containers still hold what they held, so that what was derived from them can be kept."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any


class Snapshot:
    """The contents of some containers at the moment when each was added."""

    def __init__(self) -> None:
        self._views: list[Iterable[Any]] = []
        self._values: list[Any] = []

    def add(self, view: Iterable[Any]) -> None:
        """Add a list, a set or a view of a dictionary: something that shows later changes."""
        self._views.append(view)
        self._values.extend(view)

    def is_current(self) -> bool:
        try:
            return list(chain.from_iterable(self._views)) == self._values  # which goes by identity first
        except Exception:  # an array has been replaced
            return False
