"""Keeps the millions of small objects of a large job cheap."""

from __future__ import annotations

import gc
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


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


def packed(histogram: Sequence[tuple[int, int]]) -> str:
    """Buckets in order, each with its count, as the JSON that a recording stores. Tuples take ten times the room."""
    return "[" + ",".join([f"[{bucket},{count}]" for bucket, count in histogram]) + "]"


def unpacked(histogram: str) -> list[list[int]]:
    rows: list[list[int]] = json.loads(histogram)
    return rows
