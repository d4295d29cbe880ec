"""A guard against builds."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING

from jitscope.frameworks import FRAMEWORKS
from jitscope.model.errors import JitscopeError
from jitscope.model.vocabulary import EAGER
from jitscope.model.wording import duration, plural
from jitscope.recorder import session
from jitscope.recorder.callsite import own_callsite

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build

_SHOWN = 5
_guards = count()

Site = tuple[str | None, int | None]


@contextmanager
def no_builds() -> Iterator[None]:
    """Raise `JitscopeError` at the end of the block if this process built anything inside it, in any thread.

    The message gives each build's cause, and the line that set it off. It also works as a decorator.
    """
    sites: dict[Build, Site] = {}
    times: dict[Build, int] = {}

    def note(build: Build, ns: int, is_here: bool) -> None:
        times[build] = times.get(build, 0) + ns
        if build not in sites:
            sites[build] = own_callsite() if is_here else (build.file, build.line)

    nowhere = f"{session.NOWHERE}{next(_guards)}"  # the hooks need a log
    active = session.join(nowhere, FRAMEWORKS)
    with active.lock:
        active.builds.watchers = [*active.builds.watchers, note]
    try:
        yield
    finally:
        session.leave(nowhere)
        with active.lock:
            active.builds.watchers = [each for each in active.builds.watchers if each is not note]
    if built := [build for build in sites if not build.discarded and build.framework != "user"]:
        lines = [_describe(build, sites[build], times[build]) for build in built[:_SHOWN]]
        lines += [f"and {len(built) - _SHOWN:,} more"] * (len(built) > _SHOWN)
        title = f"{plural(len(built), 'build')} inside `no_builds()`. Call each variant once before the block, "
        raise JitscopeError("\n  ".join([title + "or remove the cause.", *lines]))


def _describe(build: Build, site: Site, ns: int) -> str:
    place = "{}:{}: ".format(*site) if site[0] else ""
    name = (build.signature or EAGER).partition("(")[0] if build.name == EAGER else build.name
    first = "the first build seen" + (f", for {build.signature.removeprefix(name)}" if build.signature else "")
    cause = (build.cause or first).partition(" (called at ")[0]
    return f"{place}`{name}` ({build.framework}, {duration(ns / 1e9)}): {cause}"
