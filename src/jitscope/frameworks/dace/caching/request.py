"""What the cache needs to know of one DaCe build: its key, its entry, and how to load that."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import dace

from jitscope.buildcache import targets
from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.manifest import Manifest, UntrackableError
from jitscope.buildcache.request import Key, Request
from jitscope.frameworks.dace.caching import cuda, folders, headers, libraries, nodes, versions

if TYPE_CHECKING:
    from jitscope.buildcache.leases import Leases


class _Compiling(NamedTuple):
    """The C++ compile of a build."""

    began: float
    lock: folders.FolderLock | None


class DaceRequest(Request):
    """A build that ends in a library. It takes a `CompiledSDFG`, and gives back a `libraries.Loaded`.

    The headers that it includes, the library nodes that it expands, whether it has GPU code, and the processor that its
    flags ask for, are only discovered by building.
    """

    def __init__(self, leases: Leases, key: Key) -> None:
        self.key = key
        self._leases = leases
        self._usual_root = folders.root()
        self._nodes: set[str] = set()
        self._generated: list[Any] = []  # DaCe's `CodeObject`s
        self._compiling: _Compiling | None = None
        self._cuda_options = cuda.options()
        self._compiler = versions.host_compiler()

    def discovered(self, artifact: Artifact) -> Manifest:
        details = artifact.details
        inputs = headers.manifest(details["headers"]) | nodes.manifest(details["nodes"])
        inputs["the processor"] = targets.of_command([self._compiler], details["machine flags"])
        if details["cuda"]:
            inputs = cuda.toolchain(cuda.Choice(*details["cuda"])) | self._cuda_options | inputs
        return inputs

    def load(self, artifact: Artifact) -> libraries.Loaded:
        return libraries.unpack(artifact.payload, self._leases)

    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        return bool(stored.details["code"] == fresh.details["code"])

    # What the hooks see of a build

    def expanding(self, node: Any) -> None:
        self._nodes.add(nodes.name_of(node))

    def writing(self, code_objects: list[Any]) -> None:
        self._generated = [each for each in code_objects if each.linkable]

    def compiling(self, lock: folders.FolderLock | None) -> None:
        self._compiling = _Compiling(time.time(), lock)
        if lock:
            lock.start_compile()

    def configuring_cuda(self, cmake_options: list[str]) -> None:
        """Keep DaCe from compiling with the nvcc or the architecture of an earlier build."""
        if self._compiling and self._compiling.lock:
            definition = cuda.cmake_definition(cuda.current_choice())
            self._compiling.lock.drop_configuration_without(definition)
            cmake_options.append(f"-D{definition}")

    def read_build_folder(self, compiled: Any, parsed: bytes | None) -> Artifact:
        """The artifact of a library that has just been built. Call it at once: the next build may use that folder."""
        generated, self._generated = self._generated, []
        compiling, self._compiling = self._compiling, None
        if not generated or compiling is None:
            raise UntrackableError("its code was taken from an earlier build")
        libraries.check(compiled, generated)
        choice = cuda.choice_of(compiled)
        details = {
            "headers": headers.included(libraries.folder_of(compiled), libraries.sources(compiled), compiling.began),
            "cuda": choice,
            "machine flags": [targets.NATIVE] if choice else self._machine_flags(compiled),
            "nodes": sorted(self._nodes),
            "code": libraries.normalized_source_digest(compiled),
        }
        payload = libraries.pack(compiled, parsed, folders.place_of(compiled.sdfg.build_folder, self._usual_root))
        if compiling.lock is None:
            raise UntrackableError("its library was not built by `SDFG.compile`")
        compiling.lock.check_undisturbed()
        return Artifact(payload, details)

    def _machine_flags(self, compiled: Any) -> list[str]:
        """Those of the compile that has just run. A pipeline may have set its own, or another compiler."""
        if versions.host_compiler() != self._compiler:
            return [targets.NATIVE]
        compiling = headers.compile_commands(libraries.folder_of(compiled) / "build")
        linking = dace.Config.get("compiler", "linker", "args")  # which matters to link-time optimisation
        return targets.machine_flags(f"{compiling} {linking} {os.environ.get('LDFLAGS', '')}".split())
