"""Ties the instances of a framework's callable type to kernels, for as long as they live."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitscope.recorder.timer import timer

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.kernels import Kernel


class Targets:
    """The kernel of each object that has been called. They go by identity, since they may have no hash of their own."""

    def __init__(self, hooks: Hooks) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], Kernel]] = {}
        hooks.on_removal(self._known.clear)  # or the callbacks would run during interpreter shutdown

    def kernel_of(self, target: Any, make: Callable[[Any], Kernel]) -> Kernel:
        identity = id(target)
        if identity not in self._known:
            reference = weakref.ref(target, lambda _: self._forget(identity))
            self._known[identity] = reference, make(target)
        return self._known[identity][1]

    def _forget(self, identity: int) -> None:
        self._known.pop(identity, None)
        timer.forget(identity)
