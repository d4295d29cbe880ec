"""What this process has compiled so far.

Numba compiles a callee or an overload once, with the values of that moment, and reuses it whatever changes later. A
manifest describes the present, so it is only true of a build if nothing that it reaches has changed in this process.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple

from jitscope.buildcache.patches import Patches
from jitscope.frameworks.numba.caching.extensions import Extensions

Arguments = tuple[Any, ...]


class Callee(NamedTuple):
    """One version of a jitted function, as a caller used it."""

    dispatcher: Any
    arguments: Arguments
    flags: Any  # of its caller, some of which it inherits
    identity: str | None

    @property
    def name(self) -> str:
        return str(self.dispatcher.py_func.__name__)


class Compiled(NamedTuple):
    """One version of a function, which this process has compiled or loaded."""

    identity: str | None  # a digest of all that went into it, or None if that is unknown
    inherited: Sequence[Callee] = ()  # a helper's callees, which its callers take on


class _FirstSight:
    """What the aspects of one object were when a walk first met it."""

    def __init__(self, reference: weakref.ref[Any]) -> None:
        self.reference = reference  # kept for its callback
        self.digests: dict[object, str] = {}
        self.changed: set[object] = set()  # even if they have changed back since


class History:
    """The state that all compiles of a process share."""

    def __init__(self) -> None:
        self.extensions = Extensions()
        self.patches: dict[str, Any] = {}
        self.changed: list[Any] = []  # the objects found to differ from their first sight; for `Skipped` to take
        self.unwatched: set[CodeType] = set()  # helpers' code that was compiled after a fault, with unknown values
        self._patch_finder = Patches(frozenset({"numba", "llvmlite"}))
        self._compiled: weakref.WeakKeyDictionary[Any, dict[Arguments, Compiled]] = weakref.WeakKeyDictionary()
        self._first_sights: dict[int, _FirstSight] = {}
        self._was_unused: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()

    def find_patches(self) -> None:
        self.patches = self._patch_finder.find()

    # Compiled versions

    def add(self, owner: Any, arguments: Arguments, compiled: Compiled) -> None:
        self._compiled.setdefault(owner, {})[arguments] = compiled

    def has(self, owner: Any, arguments: Arguments) -> bool:
        return arguments in self._compiled.get(owner, {})

    def compiled_as(self, owner: Any, arguments: Arguments) -> Compiled:
        """What is known of a version. Of one that we did not see being compiled, that is nothing."""
        return self._compiled.get(owner, {}).get(arguments, Compiled(None))

    def predates_the_cache(self, template: Any) -> bool:
        """Whether an overload had been compiled already when a walk first met it."""
        is_unused = not getattr(template, "_impl_cache", None)
        return not self._was_unused.setdefault(template, is_unused)

    # Changes

    def differs_from_first_sight(self, subject: Any, aspect: object, content: str) -> bool:
        """Compare a digest of one aspect of an object with the first that was given, and remember any change."""
        sight = self._first_sight(subject)
        if sight.digests.setdefault(aspect, content) == content:
            return False
        sight.changed.add(aspect)
        self.changed.append(subject)
        return True

    def has_ever_changed(self, subject: Any, aspect: object) -> bool:
        return aspect in self._first_sight(subject).changed

    def _first_sight(self, subject: Any) -> _FirstSight:
        identity, sights = id(subject), self._first_sights
        if identity not in sights:
            sights[identity] = _FirstSight(weakref.ref(subject, lambda _: sights.pop(identity, None)))
        return sights[identity]
