"""Samples the Python stacks of threads that are building."""

from __future__ import annotations

import sys
from _thread import get_ident
from time import monotonic_ns

from jitscope.recorder.background import Background

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from jitscope.recorder.builds import Frame

_INTERVAL_S = 0.005

# Time in these goes to the function that called them: "deepcopy is slow" does not say who copies so much.
_LOOKED_THROUGH = sys.stdlib_module_names | {"jitscope"}


class Sampler:
    """A sample stands for the time since the last one, which is longer if C code held the GIL meanwhile."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.thread = Background(self._sample, _INTERVAL_S)
        self._wake = wake
        self._building: dict[int, tuple[list[Frame], list[int]]] = {}  # a thread's steps, and its last sample's time
        self._spots: dict[tuple[str, str, str, int], list[int]] = {}

    def watch(self, steps: list[Frame]) -> None:
        self._building[get_ident()] = steps, [monotonic_ns()]
        self.thread.request()

    def take(self) -> list[list[object]]:
        """Stage, function, file, line, nanoseconds and samples, since the last time."""
        spots, self._spots = self._spots, {}
        return [[*spot, *amounts] for spot, amounts in list(spots.items())]

    def _sample(self) -> None:
        stacks, now = sys._current_frames(), monotonic_ns()
        stacks.pop(get_ident(), None)  # or this frame would refer to itself, and keep the others alive
        for thread, (steps, last) in list(self._building.items()):
            if thread not in stacks:
                self._building.pop(thread, None)
            for step in steps[-1:] if thread in stacks else ():
                code = _responsible(stacks[thread]).f_code
                spot = step.stage, code.co_qualname, code.co_filename, code.co_firstlineno
                amounts = self._spots.setdefault(spot, [0, 0])
                amounts[:] = amounts[0] + max(now - last[0], 0), amounts[1] + 1
                last[0] = now
                self.thread.request()
                self._wake()


def _responsible(innermost: FrameType) -> FrameType:
    frame: FrameType | None = innermost
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _LOOKED_THROUGH:
        frame = frame.f_back
    return frame or innermost
