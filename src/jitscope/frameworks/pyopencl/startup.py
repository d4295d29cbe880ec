"""Times PoCL's one-off start-up, which no call reports: reading its library of built-in functions.

PoCL does that in the middle of the first program that it really compiles, and has the file mapped meanwhile. So a
thread watches the process's mappings during builds, until it has seen that. PoCL is asked for no work of ours.
"""

from __future__ import annotations

import os
import re
from time import monotonic_ns
from typing import TYPE_CHECKING

from jitscope.recorder.background import Background

if TYPE_CHECKING:
    from jitscope.recorder.builds import Builds

_STEP = ("setup", "loading PoCL's built-in functions")

_MAPPINGS = "/proc/self/maps"
_LIBRARY = re.compile(rb"/kernel-[^/\n]*\.bc\n")
_INTERVAL_S = 0.015  # a look takes about a millisecond
_QUIET_NS = 50_000_000  # a hit in PoCL's cache is over by then, and a compile is still reading its headers
_MAX_LOOKS = 200  # after so many in vain, later builds are left alone


class Startup:
    """Watches the builds of a process until it has seen PoCL start."""

    def __init__(self, builds: Builds) -> None:
        self._builds = builds
        self._looks_left = _MAX_LOOKS if os.path.exists(_MAPPINGS) else 0

    def watch(self) -> Watch | None:
        return Watch() if self._looks_left > 0 else None

    def charge(self, watch: Watch) -> None:
        """End a watch, and count what it saw as set-up of the build under way."""
        if ns := watch.stop():
            self._builds.set_aside(*_STEP, ns)
        if watch.has_seen_library:
            self._looks_left = 0
        else:
            self._looks_left -= watch.looks


class Watch:
    """Watches one build, from now until `stop`."""

    def __init__(self) -> None:
        self._start = self._latest_look = monotonic_ns()
        self._mapped: int | None = None  # each is midway between the two looks that differed
        self._unmapped: int | None = None
        self.looks = 0
        self._is_over = False
        self._thread = Background(self._look_again, _INTERVAL_S)
        self._thread.request()

    @property
    def has_seen_library(self) -> bool:
        return self._mapped is not None

    def stop(self) -> int:
        """The nanoseconds for which the library was being read, or 0 if that was not seen from start to end."""
        self._is_over = True
        self._thread.stop()
        if self._mapped is None:
            return 0
        if self._unmapped is None:
            self._look()
        return 0 if self._unmapped is None else self._unmapped - self._mapped

    def _look_again(self) -> None:
        if monotonic_ns() - self._start < _QUIET_NS:
            self._latest_look = monotonic_ns()
        else:
            self._look()
        if self._unmapped is None and not self._is_over:
            self._thread.request()

    def _look(self) -> None:
        self.looks += 1
        now = monotonic_ns()
        midway, self._latest_look = (self._latest_look + now) // 2, now
        is_mapped = _is_library_mapped()
        if is_mapped and self._mapped is None:
            self._mapped = midway
        elif not is_mapped and self._mapped is not None:
            self._unmapped = midway


def _is_library_mapped() -> bool:
    try:
        with open(_MAPPINGS, "rb") as mappings:
            return _LIBRARY.search(mappings.read()) is not None
    except OSError:
        return False
