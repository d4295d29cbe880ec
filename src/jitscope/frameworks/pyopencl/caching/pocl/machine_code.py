"""Adds to entries the machine code that PoCL has made at launches, so that it need not where its own cache is empty."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

from jitscope.buildcache.entries import DamagedEntryError
from jitscope.frameworks.pyopencl.caching import claims, entries
from jitscope.frameworks.pyopencl.caching.pocl import archive
from jitscope.frameworks.pyopencl.caching.pocl.driver import Pocl, with_libraries

if TYPE_CHECKING:
    from pathlib import Path

    from jitscope.buildcache.request import Key
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.pyopencl.caching.pocl.folder import Folder
    from jitscope.frameworks.pyopencl.caching.request import ProgramRequest


class _Watched(NamedTuple):
    """An entry that this process has loaded or stored."""

    key: Key
    cache: Folder
    libraries: dict[str, set[str]]  # that it has, for each of its folders in PoCL's cache


class Collector:
    """Copies the machine code as the process exits. If it ends in another way, the next one that hits does so."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._watched: dict[Path, _Watched] = {}

    def watch(self, request: ProgramRequest) -> None:
        if isinstance(request.driver, Pocl) and request.binaries:
            key = request.key
            libraries = {each.folder: set(each.kernel_files) for each in map(archive.parse, request.binaries)}
            entry = self._runtime.store.path_for(key.slot, key.manifest, {})
            self._watched[entry] = _Watched(key, request.driver.cache, libraries)

    def add_to_entries(self) -> None:
        while self._watched:
            entry, watched = self._watched.popitem()
            try:
                if _has_new_libraries(watched):
                    self._add(entry, watched)
            except (OSError, DamagedEntryError, archive.FormatError):  # the entry is of as much use as before
                continue

    def _add(self, entry: Path, watched: _Watched) -> None:
        store = self._runtime.store
        with claims.writing(store, entry) as is_ours:
            artifact = store.read(entry) if is_ours else None
            if artifact is None:
                return
            before = entries.binaries_in(artifact)
            after = [_completed(archive.parse(binary), watched.cache) for binary in before]
            if after != before and os.access(entry.parent, os.W_OK):  # a read-only cache serves without a warning
                self._runtime.publish(watched.key, {}, entries.artifact_of(after, artifact.details))


def _has_new_libraries(watched: _Watched) -> bool:
    return any(not known.issuperset(watched.cache.libraries_of(folder)) for folder, known in watched.libraries.items())


def _completed(stored: archive.Archive, cache: Folder) -> bytes:
    new = [path for path in cache.libraries_of(stored.folder) if path not in stored.kernel_files]
    return with_libraries(stored, cache.read(stored.folder, new)).to_bytes()
