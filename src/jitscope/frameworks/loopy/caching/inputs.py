"""Lists all that decides the code that Loopy generates for a kernel."""

from __future__ import annotations

import dataclasses
import functools
import logging
import sys
from importlib.util import find_spec
from typing import Any

import loopy as lp

from jitscope.buildcache import toolchain
from jitscope.buildcache.manifest import UNNAMED, Input, Manifest, UntrackableError, digest
from jitscope.buildcache.packages import top_level
from jitscope.buildcache.patches import Patches, is_programs
from jitscope.buildcache.request import Key
from jitscope.buildcache.walker import Walker
from jitscope.frameworks.loopy.caching.structures import Structures

LOOPY_PACKAGES = frozenset({"loopy", "pymbolic", "islpy", "pytools", "cgen", "genpy", "pyopencl", "numpy"})
CONTAINERS = frozenset({"constantdict", "immutabledict", "immutables", "orderedsets"})

_TESTED = ((2025, 1), (2025, 2))
_SHOWING_OPTIONS = ("write_code", "write_wrapper", "edit_code")
_PARTS = {"instructions": "statements", "args": "arguments", "temporary_variables": "temporaries"}
_DIGITS = "0123456789abcdef"


class Inputs(Walker):
    """A walk over structures, and over the program's code that they hold or that is patched into the compilers."""

    packages = LOOPY_PACKAGES
    patchable: tuple[str, ...] = ("loopy", "pymbolic", "cgen", "genpy")  # the modules that are searched for patches
    compilers = packages | CONTAINERS
    structures_class = Structures

    def __init__(self, where: str) -> None:
        super().__init__()
        self._where = where
        self.structures = self.structures_class(self)

    def special(self, value: Any) -> str | None:
        if isinstance(value, logging.Logger):
            return "a logger"
        return self.structures.token(value) if self.structures.is_structure(type(value)) else None

    def add_whole(self, value: Any) -> str:
        """Follow a kernel or a DAG, and return its token. Raises `UntrackableError`."""
        try:
            return self.structures.token(value)
        except RecursionError:
            raise UntrackableError("it is nested too deeply for Python's recursion limit") from None

    def add_patches(self) -> None:
        for label, patch in _patches(self.packages, self.patchable).find().items():
            self.add(label, patch, running=True)

    def complete(self) -> Manifest:
        """The manifest, with all that has been reached. Raises `UntrackableError`."""
        self.finish()
        if self.refusal:
            raise UntrackableError(self.refusal)
        return self.manifest | toolchain.basics() | packages(self.packages)


def check_loopy() -> None:
    """Raises `UntrackableError` if no build of this Loopy can be cached."""
    if lp.VERSION[:2] not in _TESTED:
        raise UntrackableError("the cache has not been tested with this release of Loopy")
    if getattr(lp, "ABORT_ON_CACHE_MISS", False):
        raise UntrackableError("LOOPY_ABORT_ON_CACHE_MISS is set, which is about Loopy's own cache")


def kernel_key(t_unit: Any, entrypoint: str, types: Any) -> Key:
    """The key of a kernel, for arguments of these types. Raises `UntrackableError`."""
    kernel = t_unit[entrypoint]
    for option in _SHOWING_OPTIONS:
        if getattr(kernel.options, option):
            raise UntrackableError(f"it has the option `{option}`")
    inputs = Inputs(entrypoint)
    token = inputs.structures.token
    whole = digest(inputs.add_whole(t_unit), entrypoint, token(types))
    for field in dataclasses.fields(kernel):
        part = _PARTS.get(field.name, field.name.replace("_", " "))
        inputs.manifest[f"the {part} of {entrypoint}"] = Input(digest(token(getattr(kernel, field.name))))
    inputs.manifest[f"the statements of {entrypoint}"] = Input(digest(*sorted(map(token, kernel.instructions))))
    inputs.manifest["the argument types"] = Input(digest(token(types)), _briefly(types))
    inputs.manifest[UNNAMED] = Input(whole, "the order of its statements, or a kernel that it calls,")
    inputs.add_patches()
    family = digest("loopy", entrypoint, *sorted(kernel.arg_dict))
    return spread_key("loopy", entrypoint, family, inputs.complete())


def spread_key(framework: str, name: str, family: str, manifest: Manifest) -> Key:
    """A key in one of the sixteen slots of a family. A sweep, or a job's ranks, make more variants than fit in one."""
    slots = {digit: digest(family, digit) for digit in _DIGITS}
    own = slots.pop(manifest[UNNAMED].digest[0])
    return Key(framework, name, own, manifest, list(slots.values()))


@functools.cache
def packages(names: frozenset[str]) -> Manifest:
    """The contents of those that are installed. A hit does not import all that a miss does."""
    manifest: Manifest = {}
    for name in sorted(names):
        if name in sys.modules or find_spec(name):
            manifest |= toolchain.package(name, sources=name not in ("numpy", "islpy"))
    return manifest


@functools.cache
def _patches(names: frozenset[str], patchable: tuple[str, ...]) -> Patches:
    return Patches(
        is_scanned=lambda module: any(f"{module}.".startswith(f"{each}.") for each in patchable),
        is_patcher=lambda module: is_programs(module) and top_level(module) not in names,
    )


def _briefly(types: Any) -> str:
    return ", ".join(f"{name}: {each.numpy_dtype}" for name, each in sorted((types or {}).items()))
