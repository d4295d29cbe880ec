"""Compares a build's inputs with those of an earlier one, and gives what differs as causes."""

from __future__ import annotations

from itertools import zip_longest

from jitscope.model.causes import CHANGED_FROM, SOURCE_LINE, Cause, Site
from jitscope.recorder.callsite import own_callsite
from jitscope.recorder.values import where_they_differ

_SHOWN = 60  # characters of a value


def changed_values(old: dict[str, str], new: dict[str, str]) -> list[Cause]:
    """A cause for each name whose value differs, or that only one side has."""
    changes = []
    for name in old | new:
        if old.get(name) != new.get(name):
            before, after = old.get(name, "unset"), new.get(name, "unset")
            changes.append(Cause(CHANGED_FROM, name, before[:_SHOWN], after[:_SHOWN]))
    return changes


def changed_line(old_source: str, source: str) -> Cause:
    """The first line that differs. It is line 0 if only line endings or empty last lines do."""
    lines = zip_longest(old_source.splitlines(), source.splitlines(), fillvalue="")
    for number, (old, new) in enumerate(lines, 1):
        if old != new:
            return Cause(SOURCE_LINE, number, *where_they_differ(old, new))
    return Cause(SOURCE_LINE, 0, "", "")


def calling_site() -> Site | None:
    """The user's line that set off the build under way, for `Cause.at`."""
    file, line = own_callsite()
    if not file or line is None:
        return None
    return file, line
