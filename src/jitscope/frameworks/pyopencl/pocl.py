"""What PoCL does out of sight: its own disk cache, and a second compile at a kernel's first launch."""

from __future__ import annotations

import contextlib
import glob
import os
from typing import Any

PLATFORM = "Portable Computing Language"

# Reading a compiled work-group function back takes about a millisecond, and compiling one over a hundred.
COMPILE_THRESHOLD_NS = 20_000_000

_CLOCK_SLACK_NS = 50_000_000  # file times come from a coarse clock, or from another host's

_SMALL_GRID = 65535  # PoCL compiles one version for grids under this width and one for the others

Variant = tuple[tuple[int, ...] | None, tuple[int, ...] | None, bool, bool]


def cache_is_on() -> bool:
    return os.environ.get("POCL_KERNEL_CACHE", "1") != "0"


def _cache_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("POCL_CACHE_DIR") or os.path.join(home, "pocl", "kcache")


def has_compiled(kernel: str, start: int, end: int) -> bool:
    """Whether PoCL stored machine code for a kernel between two times since the epoch.

    A launch that waits for a busy device shows the same gap as one that waits for a compile.
    """
    if not cache_is_on() or not os.path.isdir(_cache_folder()):
        return True
    for path in glob.iglob(os.path.join(glob.escape(_cache_folder()), "??", "*", kernel, "*", "*.so")):
        with contextlib.suppress(OSError):
            if start - _CLOCK_SLACK_NS <= os.stat(path).st_mtime_ns <= end + _CLOCK_SLACK_NS:
                return True
    return False


def cache_state() -> dict[str, int] | None:
    """Changes whenever PoCL adds a program to its cache; no call tells that. None if the cache is not found."""
    try:
        with os.scandir(_cache_folder()) as entries:
            return {each.name: each.stat().st_mtime_ns for each in entries if len(each.name) == 2}
    except OSError:
        return None


def variant_of(grid: tuple[int, ...], local: tuple[int, ...] | None, offset: Any) -> Variant:
    """Launches with equal variants share their machine code. Without a local size, PoCL picks one by the grid."""
    return local, None if local else grid, max(grid) < _SMALL_GRID, offset is not None and any(offset)


def explain(old: Variant, new: Variant) -> str:
    if old[0] != new[0]:
        change = f"local size {old[0]} became {new[0]}"
    elif old[1] != new[1]:
        change = f"global size {old[1]} became {new[1]}, with no local size given"
    elif old[2] != new[2]:
        change = f"the grid became {'narrower' if new[2] else 'wider'} than {_SMALL_GRID}"
    else:
        change = f"it was launched {'with' if new[3] else 'without'} a global offset"
    return f"PoCL compiled it again at launch: {change}"
