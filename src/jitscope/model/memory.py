"""Keeps the millions of small objects of a large job cheap."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any


@contextmanager
def without_collecting() -> Iterator[None]:
    """Records hold no cycles, and the garbage collector would take a third of the time to find that out."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@lru_cache(1 << 16)
def shared_row(row: tuple[Any, ...]) -> tuple[Any, ...]:
    """One object for equal rows of integers, such as those of histograms."""
    return row
