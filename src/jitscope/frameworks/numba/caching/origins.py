"""Where each piece of compiled code in this process came from.

Numba reuses whatever it has compiled, so a build is only as well known as all that it links. Each library therefore
carries its origin: a `Version` for a function with entries of its own, and the `Trace` of its compile for a helper.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from numba.core.dispatcher import Dispatcher

if TYPE_CHECKING:
    from jitscope.buildcache.manifest import Manifest
    from jitscope.frameworks.numba.caching.traces import Trace

_ATTRIBUTE = "_jitscope_origin"


class Version:
    """One signature of a function, as this process compiled or loaded it."""

    def __init__(self, owner: Any, arguments: tuple[Any, ...]) -> None:
        self.owner = weakref.ref(owner)  # a library lives for as long as its dispatcher, so it must not hold that
        self.arguments = arguments
        self.identity: str | None = None  # a digest of all that went into it, once that is known
        self.digest_of_inputs: str | None = None  # the same, without what two compiles of equal inputs may differ in
        self.inputs: Manifest = {}  # those that have names
        self.refusal: str | None = None
        self.is_in_numbas_cache = False
        self.recipe: str | None = None  # the id of the one that compiles it, if that has been logged
        self.needs: set[str] = set()  # the recipes that its callers need: its own, or else those of its callees

    def refusal_of_callers(self, name: str) -> str:
        """Why a caller cannot be cached, if this version has no identity."""
        if self.refusal is None:
            return f"it calls `{name}`, which was not cached"
        names_its_cause = self.refusal.startswith(("`", "it calls "))
        return self.refusal if names_its_cause else f"it calls `{name}`, where {self.refusal}"


def mark(library: Any, origin: Version | Trace) -> None:
    setattr(library, _ATTRIBUTE, origin)


def of_library(library: Any) -> Version | Trace | None:
    """None if it was compiled unobserved."""
    return getattr(library, _ATTRIBUTE, None)


def result_of(owner: Any, arguments: tuple[Any, ...]) -> Any:
    """The compile result of a dispatcher, or of a ufunc's dispatcher, for these types. None if there is none."""
    if isinstance(owner, Dispatcher):
        return owner.overloads.get(arguments)
    for signature, result in getattr(owner, "overloads", {}).items():
        if tuple(signature.args) == arguments:
            return result
    return None


def of_version(owner: Any, arguments: tuple[Any, ...]) -> Version | Trace | None:
    result = result_of(owner, arguments)
    return None if result is None else of_library(result.library)
