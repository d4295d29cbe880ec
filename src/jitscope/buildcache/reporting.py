"""Tells the recording, if there is one, what the cache did for the build that this thread is in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from jitscope.buildcache import entries
from jitscope.model.causes import LEFT_TO, REFUSED, Cause, statement
from jitscope.recorder import session
from jitscope.recorder.log import line

if TYPE_CHECKING:
    from pathlib import Path

    from jitscope.recorder.builds import Build


def current_build() -> Build | None:
    return session.active.builds.current if session.active else None


def note_entry(path: Path) -> None:
    """Log an entry that this process has loaded or stored. That is done at once, since the process may be killed."""
    if session.active:
        session.active.write(line("entry", name=entries.name_of(path)))


class Outcome:
    """Reports how an attempt ended, unless it is `quiet`."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        build = current_build()
        self._first_cause = build.cause if build else None  # from before the cache had a say

    @property
    def is_wanted(self) -> bool:
        return session.active is not None and not self._quiet

    def hit(self, cause: Cause | None = None) -> None:
        self._report("hit", cause)

    def miss(self, cause: Cause | None = None) -> None:
        self._report("miss", cause)

    def refused(self, reason: str) -> None:
        """Report a refusal, whose reason completes "not cached, because". A build keeps its first."""
        if not _has_outcome("refused"):
            self._report("refused", Cause(REFUSED, reason))

    def left_to(self, cache: str, outcome: str, reason: str) -> None:
        """Report what another cache has made of a refused build, in place of the refusal."""
        build = current_build()
        if build is None or self._quiet:
            return
        build.cause = self._first_cause
        self._report(outcome, Cause(LEFT_TO, reason, new=cache))
        build.ours = False

    def _report(self, outcome: str, cause: Cause | None) -> None:
        build = current_build()
        if build is None or self._quiet:
            return
        build.cache = outcome
        build.ours = True
        build.discarded = False
        if cause and cause != build.cause:  # a build may be made of several compiles
            build.explain(cause)


def has_missed() -> bool:
    """Whether an earlier part of this thread's build was a miss or a refusal, which no later part's hit can undo."""
    return _has_outcome("miss") or _has_outcome("refused")


def compiled() -> None:
    """Say that machine code is being made. A build that needs that is no hit, whatever else it has loaded."""
    if _has_outcome("hit"):
        Outcome().miss(statement("only a part of it was in the cache"))


@contextmanager
def step(name: str, stage: str = "load") -> Iterator[None]:
    """Count the time within as a step of the build."""
    finish = session.active.builds.step(stage, name) if session.active else None
    try:
        yield
    finally:
        if finish:
            finish(None, None)


@contextmanager
def waiting() -> Iterator[None]:
    """Count the time within toward no build and no call of this thread's."""
    resume = session.active.builds.wait() if session.active else None
    try:
        yield
    finally:
        if resume:
            resume(None, None)


def _has_outcome(outcome: str) -> bool:
    build = current_build()
    return build is not None and build.ours and build.cache == outcome
