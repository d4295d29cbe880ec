"""Callbacks around a fork that keep nothing alive.

Python holds the callbacks of `os.register_at_fork` until its very end. All that they lead to, such as a framework's
modules, would then outlast the clean-up at exit, and cost one more full garbage collection.
"""

from __future__ import annotations

import os
from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def at_fork(owner: object, **methods: str) -> None:
    """Name the owner's methods for `before`, `after_in_parent` and `after_in_child`. They run while it lives."""
    os.register_at_fork(**{moment: _weak_call(owner, name) for moment, name in methods.items()})


def _weak_call(owner: object, name: str) -> Callable[[], None]:
    reference = ref(owner)

    def call() -> None:
        if reference() is not None:
            getattr(reference(), name)()

    return call
