"""One `Program.build`, as the cache's protocol sees it."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any, NamedTuple

import pyopencl as cl

from jitscope.buildcache import toolchain
from jitscope.buildcache.manifest import Input, UntrackableError, digest, digest_of
from jitscope.buildcache.request import Request, UnusableEntryError
from jitscope.frameworks.pyopencl.caching import entries, options
from jitscope.frameworks.pyopencl.caching.includes import Includes
from jitscope.frameworks.pyopencl.caching.loaded import Origin
from jitscope.model.causes import statement

if TYPE_CHECKING:
    from jitscope.buildcache.entries import Artifact
    from jitscope.frameworks.pyopencl.caching.drivers import Driver
    from jitscope.frameworks.pyopencl.caching.loaded import LoadedPrograms
    from jitscope.frameworks.pyopencl.caching.slots import Slots

_KERNEL = re.compile(rb"kernel\b[^;{]{0,200}?\bvoid\s+(?:__attribute__\s*\(\(.*?\)\)\s*)*(\w+)\s*\(")
_NAMES_SHOWN = 8


class Order(NamedTuple):
    """What the driver is asked to build, for all the devices of the context."""

    context: Any
    source: bytes
    options: bytes  # with those that PyOpenCL adds


class ProgramRequest(Request):
    """Its result is a `_Program`, which is what PyOpenCL's `Program` wraps."""

    takes_lease = False  # see `claims`

    def __init__(self, order: Order, driver: Driver, slots: Slots, loaded: LoadedPrograms) -> None:
        self.order = order
        self.driver = driver
        self.binaries: list[bytes] = []  # once they have been loaded or packed
        self._loaded = loaded
        self._devices = order.context.devices
        self._options = options.parse(f"{os.fsdecode(order.options)} {driver.added_options()}")
        driver.check(self._options)
        self._includes = self._scan()
        flags = self._options.flags
        manifest = {
            "source": Input(digest(order.source)),
            "build options": Input(digest(*flags), " ".join(flags) or "none"),
            **self._includes.manifest,
            **driver.inputs(self._devices),
            "jitscope": toolchain.basics()["jitscope"],
        }
        self.key = slots.key_for(_name_of(order.source), order.source, manifest)

    @property
    def source_to_build(self) -> bytes:
        return self.driver.source_to_build(self.order.source, self._includes.manifest)

    def pack(self, result: Any) -> Artifact:
        now = self._scan()
        if (now.manifest, now.stamps) != (self._includes.manifest, self._includes.stamps):
            raise UntrackableError("a file that it includes changed during the build")
        if result.get_info(cl.program_info.NUM_KERNELS) == 0:
            raise UntrackableError("it has no kernels")
        if result.get_info(cl.program_info.DEVICES) != self._devices:
            raise UntrackableError("the driver built it for other devices than those of its context")
        self.binaries = self.driver.fetch(result)
        logs = [result.get_build_info(device, cl.program_build_info.LOG) for device in self._devices]
        attributes = self.driver.kernel_attributes(result, self.binaries)
        details = {"logs": logs, "attributes": attributes, "exact options": digest(self.order.options)}
        return entries.artifact_of(self.binaries, details)

    def load(self, artifact: Artifact) -> Any:
        self.binaries = entries.binaries_in(artifact)
        self.driver.prepare(self.binaries)
        origin = Origin(self.order.source, self.order.options, artifact.details["logs"], artifact.details["attributes"])
        name = digest(digest_of(self.key.manifest), self.order.options)
        try:
            return self._loaded.load(self.order.context, self.binaries, name, origin)
        except cl.Error:
            raise UnusableEntryError(statement("the driver rejected its binary")) from None

    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        if all(map(self.driver.is_same, entries.binaries_in(stored), entries.binaries_in(fresh))):
            return True
        if stored.details["exact options"] != fresh.details["exact options"]:
            raise UntrackableError("its entry was built with other `-I` folders, so the binaries cannot be compared")
        return False

    def _scan(self) -> Includes:
        return Includes(self.order.source, self._options.flags, self._options.folders)


def _name_of(source: bytes) -> str:
    names = [name.decode() for name in _KERNEL.findall(source)]
    return ", ".join(names[:_NAMES_SHOWN]) or "OpenCL program"
