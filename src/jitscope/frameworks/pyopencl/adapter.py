"""Connects the parts that watch PyOpenCL, and collects their events."""

from __future__ import annotations

from time import monotonic, sleep
from types import ModuleType
from typing import Any

from jitscope.frameworks.pyopencl import copies, queues
from jitscope.frameworks.pyopencl.launches import Launches
from jitscope.frameworks.pyopencl.programs import Programs
from jitscope.recorder import adapters

# How long the end of a recording waits for launches that are still running. They may never finish.
_PATIENCE_S = 2.0

_inherited: list[Any] = []  # a parent's events: releasing them in a child would call into a driver without threads


class Adapter(adapters.Adapter):
    @staticmethod
    def version(module: ModuleType) -> str:
        return str(getattr(module, "VERSION_TEXT", "unknown"))

    def install(self) -> None:
        self._timer = Launches(self.session, Programs(self.hooks, self.builds)).timer
        self.hooks.wrap("pyopencl._cl:enqueue_nd_range_kernel", "kernel launches", after=self._timer.launched)
        queues.install(self.hooks)
        copies.install(self.session, self.hooks, self._timer.push)

    def poll(self) -> bool:
        return self._timer.drain(False) > 0

    def wait(self) -> None:
        deadline = monotonic() + _PATIENCE_S
        while self.poll() and monotonic() < deadline:
            sleep(0.002)
        self._timer.drain(True)

    def forked(self) -> None:
        _inherited.append(self._timer.detach())
