"""Tells the recording, if there is one, what the cache did for the build that this thread is in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from jitscope.model.causes import REFUSED, Cause
from jitscope.recorder import session


def is_recorded() -> bool:
    return session.active is not None


def hit(cause: Cause | None = None) -> None:
    _report("hit", cause)


def miss(cause: Cause | None = None) -> None:
    _report("miss", cause)


def refused(reason: str) -> None:
    """Report a refusal, whose reason completes "not cached, because". A build keeps its first."""
    build = session.active.builds.current if session.active else None
    if build and not (build.ours and build.cache == "refused"):
        _report("refused", Cause(REFUSED, reason))


@contextmanager
def step(name: str) -> Iterator[None]:
    """Count the time within as a step of the build."""
    finish = session.active.builds.step("load", name) if session.active else None
    try:
        yield
    finally:
        if finish:
            finish(None, None)


def _report(outcome: str, cause: Cause | None) -> None:
    build = session.active.builds.current if session.active else None
    if build is None:
        return
    build.cache = outcome
    build.ours = True
    build.discarded = False
    if cause:
        build.explain(cause)
