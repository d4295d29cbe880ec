"""Follows a program from its parse through its transformations, so that they count toward its eventual build."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitscope.recorder.callsite import callsite

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds


class PendingBuilds:
    """The builds of programs that have been parsed or transformed, and may be compiled later.

    Programs are slow to hash, so they are followed by identity, and by name where a copy has lost that.
    `name_of` gives a program's name, and None for anything else.
    """

    def __init__(self, builds: Builds, framework: str, name_of: Callable[[Any], str | None]) -> None:
        self._builds = builds
        self._framework = framework
        self._name_of = name_of
        self._by_identity: dict[int, tuple[weakref.ref[Any], Build]] = {}
        self._by_name: dict[str, Build] = {}

    def new(self, name: str, place: tuple[str | None, int | None] | None = None) -> Build:
        """An uncompiled build, by default at the line that called the framework."""
        file, line = place or callsite()
        build = self._builds.new(self._framework, name, file, line)
        build.uncompiled = True
        return build

    def build_for(self, program: Any) -> Build:
        """The program's build, or a new one of the same unit if that has been compiled already."""
        build = self._find_or_start(program)
        self.follow(program, build)
        return build

    def uncompiled(self, program: Any) -> Build | None:
        """The program's build, unless it has none or that has been compiled already."""
        if id(program) in self._by_identity:
            _, known = self._by_identity[id(program)]
            return known if known.uncompiled else None
        build = self._by_name.get(self._name_of(program) or "")
        return build if build and build.uncompiled else None

    def follow(self, program: Any, build: Build) -> None:
        """Later work on `program` belongs to `build`."""
        name = self._name_of(program)
        if name is None:
            return
        identity, by_identity = id(program), self._by_identity
        reference = weakref.ref(program, lambda _: by_identity.pop(identity, None))
        self._by_name[name] = build
        by_identity[identity] = reference, build

    def _find_or_start(self, program: Any) -> Build:
        if id(program) in self._by_identity:
            _, build = self._by_identity[id(program)]
            if build.uncompiled:
                return build
            rebuild = self.new(build.name, (build.file, build.line))
            rebuild.unit = build.unit
            return rebuild

        name = self._name_of(program) or "program"
        namesake = self._by_name.get(name)
        if namesake and namesake.uncompiled:
            return namesake
        return self.new(name)
