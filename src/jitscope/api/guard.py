"""A guard against builds."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING

from jitscope.buildcache import jobs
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

    def note(build: Build, ns: int, is_this_thread: bool) -> None:
        times[build] = times.get(build, 0) + ns
        if build not in sites:
            sites[build] = own_callsite() if is_this_thread else (build.file, build.line)

    jobs.finish_all()  # they were set off before the block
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

    built = [build for build in sites if not build.discarded and build.framework != "user"]
    identifiers = {build.id for build in built}
    built = [build for build in built if not (build.uncompiled and build.parent in identifiers)]  # parts of the others
    if not built:
        return
    lines = [
        f"{plural(len(built), 'build')} inside `no_builds()`. "
        "Call each variant once before the block, or remove the cause."
    ]
    lines += [_describe(build, sites[build], times[build]) for build in built[:_SHOWN]]
    if len(built) > _SHOWN:
        lines.append(f"and {len(built) - _SHOWN:,} more")
    raise JitscopeError("\n  ".join(lines))


def _describe(build: Build, site: Site, ns: int) -> str:
    name = build.name
    if name == EAGER and build.signature:  # which starts with the name of the operation
        name = build.signature.partition("(")[0]

    if build.cause:
        why = str(build.cause.without_site())  # the line starts with the site
    elif build.signature:
        why = f"the first build seen, for {build.signature.removeprefix(name)}"
    else:
        why = "the first build seen"

    file, line = site
    place = f"{file}:{line}: " if file else ""
    return f"{place}`{name}` ({build.framework}, {duration(ns / 1e9)}): {why}"
