"""What this process has compiled so far.

Numba compiles a callee or an overload once, with the values of that moment, and reuses it whatever changes later. A
manifest describes the present, so it is only true of a build if nothing that it reaches has changed in this process.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core.dispatcher import Dispatcher

from jitscope.buildcache.patches import Patches
from jitscope.frameworks.numba.caching.extensions import Extensions

if TYPE_CHECKING:
    from jitscope.buildcache.walker import Walker
    from jitscope.frameworks.numba.caching.objects import NumbaWalker

Arguments = tuple[Any, ...]
_CHANGED = "changed"


class Callee(NamedTuple):
    dispatcher: Any
    arguments: Arguments
    flags: Any  # of its caller, some of which it inherits
    identity: str | None


class Overload(NamedTuple):
    """`identity` is a digest of all that went into it, or None if that is unknown."""

    identity: str | None
    inherited: list[Callee]  # for a helper without an entry of its own: the callees that its callers take on


class Memory:
    def __init__(self) -> None:
        self.extensions = Extensions()
        self.patches: dict[str, Any] = {}
        self._patches = Patches(frozenset({"numba", "llvmlite"}))
        self.overloads: weakref.WeakKeyDictionary[Any, dict[Arguments, Overload]] = weakref.WeakKeyDictionary()
        self.changed: list[Any] = []  # found to differ since the last look; for the caller to take
        self._first_seen: dict[int, tuple[weakref.ref[Any], dict[object, str]]] = {}
        self._templates: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()

    def find_patches(self) -> None:
        self.patches = self._patches.find()

    def check_unchanged(self, subject: Any, aspect: object, content: str, walker: NumbaWalker, label: str) -> None:
        identity, seen = id(subject), self._first_seen
        if identity not in seen:
            seen[identity] = weakref.ref(subject, lambda _: seen.pop(identity, None)), {}
        contents = seen[identity][1]
        if contents.setdefault(aspect, content) != content:
            walker.differs = True
            self.changed.append(subject)
            contents[_CHANGED, aspect] = content
        if (_CHANGED, aspect) in contents:  # even if it has changed back
            with walker.mode(False, label):
                walker.refuse("uses something that has changed since an earlier build in this process")

    def check_template(self, template: Any, walker: Walker) -> None:
        if not self._templates.setdefault(template, not getattr(template, "_impl_cache", None)):
            walker.refuse("has an overload that was compiled before the cache was switched on")

    def compiled(self, wrapper: Any, walker: Walker) -> Any:
        """What a caller has to choose from, if it cannot have the types that it asks for compiled."""
        owner = wrapper if isinstance(wrapper, Dispatcher) else wrapper._dispatcher
        known = self.overloads.get(owner, {})
        found = [(each.signature, known.get(tuple(each.signature.args))) for each in owner.overloads.values()]
        if any(overload is None for _, overload in found):
            walker.refuse("was compiled before the cache was switched on")
        if owner is wrapper and wrapper._can_compile:
            return None
        if not getattr(wrapper, "_frozen", True):
            return walker.refuse("is a ufunc without declared signatures, which gains loops as it is used")
        if any(overload and overload.identity is None for _, overload in found):
            walker.refuse("was itself not cached")
        identities = tuple((signature, overload and overload.identity) for signature, overload in found)
        ufunc = getattr(wrapper, "ufunc", None)
        return identities, ufunc and (ufunc.identity, ufunc.signature)
