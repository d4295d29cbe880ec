"""Chooses the slot of a program's entry.

The entries in a slot are taken for edits of one function. But libraries give one name to hundreds of kernels, and a
tuner builds one source with thousands of options. So only the first program of a name in each process goes by its name.
Further ones go by their source too, and further builds of one source by all of their inputs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from jitscope.buildcache.manifest import digest, digest_of
from jitscope.buildcache.request import Key

if TYPE_CHECKING:
    from jitscope.buildcache.manifest import Manifest
    from jitscope.buildcache.remote.client import Remote
    from jitscope.buildcache.store import Store

FRAMEWORK = "pyopencl"


class Slots:
    """The slots that this process has used."""

    def __init__(self, store: Store, remote: Remote | None) -> None:
        self._store = store
        self._remote = remote
        self._is_from_earlier_run: dict[str, bool] = {}

    def key_for(self, name: str, source: bytes, manifest: Manifest) -> Key:
        slots = [digest(FRAMEWORK, name), digest(FRAMEWORK, source), digest(FRAMEWORK, digest_of(manifest))]
        paths = {slot: self._store.path_for(slot, manifest, {}) for slot in slots}
        with_entry = (slot for slot in slots if self._store.has(paths[slot]))
        fetched = (slot for slot in slots if self._remote and self._remote.fetch(paths[slot]))
        unused = (slot for slot in slots if slot not in self._is_from_earlier_run)
        chosen = next(with_entry, None) or next(fetched, None) or next(unused, slots[-1])
        related = [slot for slot in slots if slot != chosen and self._is_from_earlier_run.get(slot)]
        self._is_from_earlier_run.setdefault(chosen, bool(self._store.items(chosen)))
        return Key(FRAMEWORK, name, chosen, manifest, related)
