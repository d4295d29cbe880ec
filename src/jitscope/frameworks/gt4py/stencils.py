"""What is known about the stencil that a build is for."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from jitscope.recorder.values import without_locals

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build


class Stencil:
    """The `state` of a cartesian stencil's build, which is filled in while the build is under way."""

    def __init__(self) -> None:
        self.can_edit = True  # false for a stencil that a framework such as NDSL defines
        self.can_set_options = True  # false for one that such a framework makes of its own accord
        self.is_inlined = False
        self.was_lowered = False  # its SDFG was made, and not read from a cache
        self.was_frozen = False  # its SDFG was fitted to an origin and a domain
        self._owner: weakref.ref[Any] | None = None

    @property
    def owner(self) -> Any:
        """Its `StencilBuilder`, or the class of the compiled stencil. Making a stencil begins before there is one."""
        return self._owner() if self._owner else None

    @owner.setter
    def owner(self, owner: Any) -> None:
        self._owner = weakref.ref(owner)


def identify(definition: Any) -> tuple[str, str, int]:
    """A function's name, file and line."""
    code = definition.__code__
    return without_locals(definition.__qualname__), code.co_filename, code.co_firstlineno


def stencil_of(build: Build | None) -> Stencil | None:
    if build is not None and isinstance(build.state, Stencil):
        return build.state
    return None
