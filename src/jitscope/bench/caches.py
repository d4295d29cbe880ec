"""Empties the processor's caches, by reading more than they hold on every core."""

from __future__ import annotations

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_IF_UNKNOWN = 1 << 27


def evict() -> None:
    fillers = _fillers()
    with ThreadPoolExecutor(len(fillers)) as threads:
        list(threads.map(_read_on, fillers, fillers.values()))


def _read_on(core: int, filler: Any) -> None:
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setaffinity(0, {core})  # of this thread alone
    filler.max()  # reading leaves no lines that the kernel would have to write back


@cache
def _fillers() -> dict[int, Any]:
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    shares = {core: _share(core, cores) or _IF_UNKNOWN // len(cores) for core in cores}
    return {core: np.ones(3 * share // 8, np.int64) for core, share in shares.items()}


def _share(core: int, cores: set[int]) -> int:
    """The bytes of this core's caches, with each shared one split among those of our cores that use it."""
    total = 0
    for level in Path(f"/sys/devices/system/cpu/cpu{core}/cache").glob("index*"):
        with contextlib.suppress(OSError, ValueError):
            size = int((level / "size").read_text().strip().removesuffix("K")) * 1024
            mask = int((level / "shared_cpu_map").read_text().replace(",", ""), 16)
            total += size // max(sum(mask >> each & 1 for each in cores), 1)
    return total
