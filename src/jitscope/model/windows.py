"""When a kernel ran. A window is a start, an end, the calls counted between them, and their time."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    Window = tuple[int, int, int, int]

MOST = 200  # for one kernel in one process


def room_for(kernels: int, budget: int) -> int:
    """How many windows each may have, if all of them share `budget`."""
    return max(min(budget // max(kernels, 1), MOST), 1)


def thinned(windows: Sequence[Window], most: int) -> list[Window]:
    """Cut their stretch of time into `most` equal parts, and join the windows that start in the same one."""
    if len(windows) <= most:
        return list(windows)
    first = min(windows)[0]
    width = (max(windows)[0] - first) // most + 1
    parts: dict[int, list[Window]] = {}
    for window in windows:
        parts.setdefault((window[0] - first) // width, []).append(window)
    columns = (zip(*part, strict=True) for part in parts.values())
    return [(min(starts), max(ends), sum(calls), sum(times)) for starts, ends, calls, times in columns]
