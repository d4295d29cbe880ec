"""What PoCL does out of sight: its own disk cache, and a second compile at a kernel's first launch."""

from __future__ import annotations

import contextlib
import glob
import os
from typing import Any, NamedTuple

PLATFORM = "Portable Computing Language"

SMALL_GRID = 65535  # PoCL compiles one version for grids under this width and one for the others

# No compile is shorter, since each starts a linker. Reading machine code back takes under a millisecond.
COMPILE_THRESHOLD_NS = 5_000_000

# A shorter gap is easily a delay of the scheduler, so it needs firmer evidence to count as a compile.
_LONG_GAP_NS = 20_000_000

_CLOCK_SLACK_NS = 50_000_000  # file times come from a coarse clock, which lags, or from another host's


class Variant(NamedTuple):
    """What PoCL specialises a kernel for. Launches with equal variants share their machine code."""

    local_size: tuple[int, ...] | None
    global_size: tuple[int, ...] | None  # only without a local size, which PoCL then picks by the grid
    is_small: bool
    has_offset: bool


def variant_of(grid: tuple[int, ...], local: tuple[int, ...] | None, offset: Any) -> Variant:
    return Variant(
        local_size=local,
        global_size=None if local else grid,
        is_small=max(grid) < SMALL_GRID,
        has_offset=offset is not None and any(offset),
    )


def cache_is_on() -> bool:
    return os.environ.get("POCL_KERNEL_CACHE", "1") != "0"


def _cache_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("POCL_CACHE_DIR") or os.path.join(home, "pocl", "kcache")


def cache_state() -> dict[str, int] | None:
    """A value that changes whenever PoCL adds a program to its cache, which no call tells. None if it is not found."""
    try:
        with os.scandir(_cache_folder()) as entries:
            return {each.name: each.stat().st_mtime_ns for each in entries if len(each.name) == 2}
    except OSError:
        return None


class LaunchCompiles:
    """Tells a compile at a launch from a wait for a busy device, which shows as the same gap before the kernel starts.

    The evidence is the library that PoCL writes to its cache. Each library is evidence for one launch only.
    """

    def __init__(self) -> None:
        self._claimed: set[tuple[int, str]] = set()

    def claim(self, kernel: str, start: int, end: int) -> bool:
        """Whether PoCL compiled a kernel in a gap. Times are since the epoch, and gaps come in the order of launch."""
        if not cache_is_on():
            return True
        is_long = end - start >= _LONG_GAP_NS
        if not os.path.isdir(_cache_folder()):
            return is_long

        earliest = start - _CLOCK_SLACK_NS
        # Just after a short gap, a new library is more likely that of the next launch.
        latest = end + _CLOCK_SLACK_NS if is_long else end
        for library in _libraries_of(kernel):
            written, _path = library
            if earliest <= written <= latest and library not in self._claimed:
                self._claimed.add(library)
                return True
        return False


def _libraries_of(kernel: str) -> list[tuple[int, str]]:
    """The time and the path of each cached library for kernels of this name, oldest first."""
    libraries = []
    for path in glob.iglob(os.path.join(glob.escape(_cache_folder()), "??", "*", kernel, "*", "*.so")):
        with contextlib.suppress(OSError):
            libraries.append((os.stat(path).st_mtime_ns, path))
    return sorted(libraries)
