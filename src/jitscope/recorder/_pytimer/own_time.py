"""Each thread's *own-time clock*, which leaves out all time that has been claimed.

A call or a build step takes a `mark()` as it starts and `claim`s the time since as it ends, so nested work is never
counted twice.
"""

from __future__ import annotations

from _thread import _local
from time import monotonic_ns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Call:
    """A timed call that is under way. It has no `__init__`, which would add a Python call to each timed one."""

    __slots__ = ("counts", "mark", "target")

    target: object
    mark: int
    counts: bool  # false once it has been discarded


class _Thread(_local):
    claimed = 0
    busy = False
    call: Call | None = None  # the innermost


this_thread = _Thread()


def mark() -> int:
    """Read this thread's own-time clock, in nanoseconds."""
    return monotonic_ns() - this_thread.claimed


def claim(since: int) -> int:
    """Return the unclaimed time since a mark, and take it off the clock."""
    own = max(mark() - since, 0)
    this_thread.claimed += own
    return own


def call_mark(target: object) -> int | None:
    """The mark at which the innermost timed call began, if it is a call of `target`."""
    call = this_thread.call
    if call and call.target is target:
        return call.mark
    return None


def discard_call(target: object) -> None:
    """Do not count the call of `target` that is under way: it will never reach the kernel."""
    call = this_thread.call
    if call and call.target is target:
        call.counts = False


def current_call() -> Any:
    """The target of the innermost timed call, or None."""
    call = this_thread.call
    return call.target if call else None


def set_busy(busy: bool) -> bool:
    """Say whether this thread is busy, and return the earlier setting.

    While it is, its calls of `outermost` types are not timed.
    """
    before = this_thread.busy
    this_thread.busy = busy
    return before
