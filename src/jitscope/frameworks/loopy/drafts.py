"""Follows a kernel from `make_kernel` through its transformations, so that they count toward its build."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import loopy as lp

from jitscope.recorder.callsite import callsite

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds


def name_of(kernel: Any) -> str | None:
    if isinstance(kernel, lp.TranslationUnit):
        return ", ".join(sorted(kernel.entrypoints or map(str, kernel.callables_table)))
    return kernel.name if isinstance(kernel, lp.LoopKernel) else None


class Drafts:
    """Kernels are immutable and slow to hash, so they are followed by identity, and by name where that is lost."""

    def __init__(self, builds: Builds) -> None:
        self._builds = builds
        self._by_identity: dict[int, tuple[weakref.ref[Any], Build]] = {}
        self._by_name: dict[str, Build] = {}

    def new(self, name: str, like: Build | None = None) -> Build:
        build = self._builds.new("loopy", name, *((like.file, like.line) if like else callsite()))
        build.draft = True
        return build

    def build_for(self, kernel: Any) -> Build:
        """The kernel's build, or a new one at the same place if that has been compiled already."""
        name = name_of(kernel) or "kernel"
        known = self._by_identity.get(id(kernel))
        build = known[1] if known else self._by_name.get(name)
        if build is None or not build.draft:
            build = self.new(name, build if known else None)
        self.follow(kernel, build)
        return build

    def follow(self, kernel: Any, build: Build) -> None:
        name, identity = name_of(kernel), id(kernel)
        if name is not None:
            build.name, build.unit = name, f"loopy:{build.file}:{build.line}:{name}"
            self._by_name[name] = build
            self._by_identity[identity] = (
                weakref.ref(kernel, lambda _: self._by_identity.pop(identity, 0)),
                build,
            )
