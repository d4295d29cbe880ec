"""Compares a build's inputs with those of an earlier one, and gives what differs as causes."""

from __future__ import annotations

import os
from itertools import zip_longest

from jitscope.model.causes import CHANGED_FROM, SOURCE_LINE, Cause, Site
from jitscope.recorder.callsite import own_callsite

_SHOWN = 60  # characters of a value or of a line
_LEAD = 25  # of those, before the first difference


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


def where_they_differ(old: str, new: str) -> tuple[str, str]:
    """An excerpt of each text, from a little before their first difference."""
    start = 0
    if max(len(old), len(new)) > _SHOWN:
        shared = len(os.path.commonprefix([old, new]))  # noqa: RUF071 - by characters, as meant
        start = max(shared - _LEAD, 0)
    return old[start : start + _SHOWN].strip(), new[start : start + _SHOWN].strip()
