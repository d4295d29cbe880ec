"""Why a build happened, as data, and the one place where that is put into words.

A `Cause` has a kind, a subject, an old and a new value, and a site. Its `Kind` is the pattern of its sentence, and
`str(cause)` fills that in. A cause that is made of others holds them as its `details`.

    Cause(CHANGED_FROM, "GAIN", "1.0", "7.0")          `GAIN` changed from 1.0 to 7.0
    argument("x", Cause(BECAME, old="f4", new="f8"))   argument `x`: f4 became f8
    several([a, b, c, d], most=2)                      a; b; and 2 more
    Cause(REFUSED, "it reads a file")                  not cached, because it reads a file
    statement("its code changed").at(("run.py", 7))    its code changed (called at run.py:7)

An adapter gives a cause to `Build.explain`. The kinds here suit any framework. One that suits only a single framework
is declared in that framework's `causes.py`, as in `Kind("tuning key `{subject}`: {old} became {new}")`.

Logs and recordings hold only the words. `read` recovers from them what analysis needs, and a recorded build offers
that as `_cause`.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

Site = tuple[str, int]  # a file and a line

_SITE_OPENING = " (called at "


class Kind(NamedTuple):
    """A kind of cause: the pattern of its sentence, which may use `subject`, `old`, `new` and `details`."""

    pattern: str
    separator: str = ", "  # between the details

    @property
    def opening(self) -> str:
        """The words before its first field. They find it in a build's cause, even after other causes."""
        return self.pattern.partition("{")[0]


STATEMENT = Kind("{subject}")
SEVERAL = Kind("{details}", separator="; ")
LISTED = Kind("{details}")
MORE = Kind("and {subject} more")

CHANGED = Kind("`{subject}` changed")
CHANGED_FROM = Kind("`{subject}` changed from {old} to {new}")
NEW = Kind("`{subject}` is new")
GONE = Kind("`{subject}` is no longer used")
SOURCE_LINE = Kind("source line {subject}: `{old}` became `{new}`")

ARGUMENT = Kind("argument `{subject}`: {details}")
OPERATION = Kind("`{subject}`, {details}")  # one of the eager operations, which share a build's name
BECAME = Kind("{old} became {new}")
TRAIT_BECAME = Kind("{subject} {old} became {new}")  # a trait of a value, such as its shape

CACHE_MISSED = Kind("the cache `{subject}` missed")
EVERY_CALL = Kind("{subject} is compiled on every call")
REFUSED = Kind("not cached, because {subject}")
LEFT_TO = Kind("left to {new}, because {subject}")  # a refused build, which a framework's own cache takes


class Cause(NamedTuple):
    """Why a build happened. It holds text and numbers, and never an object of the program's."""

    kind: Kind
    subject: object = ""
    old: object = None
    new: object = None
    site: Site | None = None  # the call that set the build off
    details: Sequence[Cause] = ()

    def __str__(self) -> str:
        details = self.kind.separator.join(str(detail) for detail in self.details)
        words = self.kind.pattern.format(subject=self.subject, old=self.old, new=self.new, details=details)
        if self.site is None:
            return words
        file, line = self.site
        return f"{words}{_SITE_OPENING}{os.path.basename(file)}:{line})"

    def at(self, site: Site | None) -> Cause:
        """The same cause, set off by the call at `site`."""
        return self._replace(site=site)

    def without_site(self) -> Cause:
        return self._replace(site=None, details=[detail.without_site() for detail in self.details])

    def followed_by(self, other: Cause) -> Cause:
        return several([self, other])


# The cause of a repeated build, and its reason: one of those in `vocabulary`, by which a fix is chosen.
Explanation = tuple[Cause, str]


def statement(words: str) -> Cause:
    """A cause that has no subject or values, such as "its code changed"."""
    return Cause(STATEMENT, words)


def dictionary_missed(identifier: str) -> Cause:
    """A miss in one of pytools' persistent dictionaries."""
    return Cause(CACHE_MISSED, dictionary_name(identifier))


def dictionary_name(identifier: str) -> str:
    """A persistent dictionary's name without the versions that it may end in, as "loopy-code-gen-cache-v3-..." does."""
    for position in range(len(identifier) - 2):
        if identifier.startswith("-v", position) and identifier[position + 2].isdecimal():
            return identifier[:position]
    return identifier


def argument(name: str, *changes: Cause) -> Cause:
    """The ways in which one argument differs from that of an earlier build."""
    return Cause(ARGUMENT, name, details=changes)


def several(causes: Sequence[Cause], most: int | None = None) -> Cause:
    """One or more causes of a single build. Those past the first `most` are only counted."""
    if most is not None and len(causes) > most:
        causes = [*causes[:most], Cause(MORE, len(causes) - most)]
    if len(causes) == 1:
        return causes[0]
    return Cause(SEVERAL, details=tuple(causes))


# Reading the words back


class StoredCause(NamedTuple):
    """What the words of a cause still tell. `words + ending` is the whole text."""

    kind: Kind | None  # of the build's first cause, if it is one of `RECOGNISED`
    words: str  # up to the site
    site: Site | None  # its file has no folder
    ending: str  # the site in words, and any cause that was learned later, such as a cache's refusal


# The kinds that can be told from their words, in the order in which they are tried.
RECOGNISED = (REFUSED, LEFT_TO, ARGUMENT, EVERY_CALL, CHANGED_FROM, CHANGED, NEW, GONE)


def read(text: str) -> StoredCause:
    """The inverse of `str(cause)`."""
    words, opening, rest = text.partition(_SITE_OPENING)
    first_cause = words.partition(SEVERAL.separator)[0]
    kind = next((kind for kind in RECOGNISED if _fits(first_cause, kind)), None)
    return StoredCause(kind, words, _read_site(rest), opening + rest)


def _fits(words: str, kind: Kind) -> bool:
    """Whether the words have the fixed parts of the kind's pattern, in their places."""
    blanked = kind.pattern.format(subject="\0", old="\0", new="\0", details="\0")
    start, *middle, end = blanked.split("\0")
    if not words.startswith(start):
        return False
    rest = words.removeprefix(start)
    for part in middle:
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return rest.endswith(end)


def _read_site(text: str) -> Site | None:
    """Read "run.py:7)", which other causes may follow."""
    place = text.partition(")" + SEVERAL.separator)[0].removesuffix(")")
    file, _, line = place.rpartition(":")
    is_line_number = line.isdecimal() and len(line) < 20  # `int` refuses a very long one
    if not is_line_number:
        return None
    return file, int(line)
