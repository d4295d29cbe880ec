"""Spares a build most of Python's garbage collection. Compilers make many objects and little cyclic garbage."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLD = 200_000  # new objects between collections


@contextmanager
def collected_rarely() -> Iterator[None]:
    """Raise the collector's threshold, unless it is that high already or collection is off."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _THRESHOLD:
        yield
        return
    gc.set_threshold(_THRESHOLD, *usual[1:])
    try:
        yield
    finally:
        was_set_by_program = gc.get_threshold()[0] != _THRESHOLD
        if not was_set_by_program:
            gc.set_threshold(*usual)
