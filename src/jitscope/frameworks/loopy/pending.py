"""Places Loopy's builds at the user's line, and tells apart the kernels that a library makes for one line."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from loopy.tools import LoopyKeyBuilder

from jitscope.frameworks.loopy.passes import name_of
from jitscope.recorder.callsite import asker
from jitscope.recorder.pending import PendingBuilds

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds

Place = tuple[str | None, int | None]


class PendingKernels(PendingBuilds):
    def __init__(self, builds: Builds) -> None:
        super().__init__(builds, "loopy", name_of)
        self._through_library: set[Place] = set()
        self._units: dict[str, str] = {}  # of libraries' kernels, by their digest

    def new(self, name: str, place: Place | None = None) -> Build:
        if place is None:
            asked = asker()
            place = asked.file, asked.line
            if asked.through_library:
                self._through_library.add(place)
        return super().new(name, place)

    def compiling(self, t_unit: Any) -> Build:
        """The build of a kernel that is about to be compiled."""
        build = self.build_for(t_unit)
        build.uncompiled = False
        if (build.file, build.line) not in self._through_library:
            return build
        asked = asker()
        if asked.through_library:  # which may have made the kernel long before, as at its import
            build.file, build.line = asked.file, asked.line
        try:
            digest = LoopyKeyBuilder()(t_unit)  # the kernel keeps it for Loopy's caches, which are asked next
        except TypeError:  # it can only be built with those switched off
            digest = str(build.id)
        build.set_library_kernel(digest)
        build.unit = self._units.setdefault(digest, build.unit)
        return build
