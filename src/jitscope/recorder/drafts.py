"""Follows a program from its parse through its transformations, so that they count toward its eventual build."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitscope.recorder.callsite import callsite

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds


class Drafts:
    """Programs are slow to hash, so they are followed by identity, and by name where a copy has lost that.

    `name_of` gives a program's name, and None for anything else.
    """

    def __init__(self, builds: Builds, framework: str, name_of: Callable[[Any], str | None]) -> None:
        self._builds, self._framework, self._name_of = builds, framework, name_of
        self._by_identity: dict[int, tuple[weakref.ref[Any], Build]] = {}
        self._by_name: dict[str, Build] = {}

    def new(self, name: str, place: tuple[str | None, int | None] | None = None) -> Build:
        build = self._builds.new(self._framework, name, *(place or callsite()))
        build.uncompiled = True
        return build

    def build_for(self, program: Any) -> Build:
        """The program's build, or a new one of the same unit if that has been compiled already."""
        name = self._name_of(program) or "program"
        known = self._by_identity.get(id(program))
        build = known[1] if known else self._by_name.get(name)
        if build and not build.uncompiled and known:
            compiled, build = build, self.new(build.name, (build.file, build.line))
            build.unit = compiled.unit
        elif not (build and build.uncompiled):
            build = self.new(name)
        self.follow(program, build)
        return build

    def follow(self, program: Any, build: Build) -> None:
        name, identity, known = self._name_of(program), id(program), self._by_identity
        if name is not None:
            self._by_name[name] = build
            known[identity] = weakref.ref(program, lambda _: known.pop(identity, None)), build
