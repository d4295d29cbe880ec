"""The remote store, as the rest of the cache sees it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from jitscope.buildcache import entries
from jitscope.buildcache.remote.lookups import LookUps
from jitscope.buildcache.remote.protocol import RemoteError, Trouble
from jitscope.buildcache.remote.settings import Settings
from jitscope.buildcache.remote.uploads import Uploads
from jitscope.recorder.faults import is_interruption

if TYPE_CHECKING:
    from jitscope.buildcache.entries import Artifact
    from jitscope.buildcache.manifest import Manifest
    from jitscope.buildcache.remote.catalog import Index
    from jitscope.buildcache.request import Key
    from jitscope.buildcache.store import Store

_MOST_TRIED = 16  # of a slot's entries, in one look-up
_MOST_BYTES_TO_EXPLAIN = 4 << 20
_FRESH_S = 0.2  # for which an index is not asked for again
# After these, the next look-up or upload may still succeed. After any other, both stop.
_PARTIAL = (Trouble.CHANGED, Trouble.SLOW, Trouble.NO_UPLOADS, Trouble.TOO_LARGE)


class Remote:
    """Fetches entries into the own folder, and uploads new ones. What fails is a miss, and the first failure warns."""

    def __init__(self, store: Store, warn: Callable[[str], None]) -> None:
        """Raises `JitscopeError` if the variables do not allow it. It starts nothing."""
        settings = Settings()
        self.is_in_use = False  # whether the process has had a local miss. Until then, it makes no request.
        self._has_anticipated = False
        self._store = store
        self._warn = warn
        self._look_ups = LookUps(settings)
        self._uploads = Uploads(settings, self._report)
        self._troubles: set[Trouble] = set()
        self._indexes: dict[str, tuple[Index, float]] = {}  # for each slot, and when it was read

    # Reading

    def anticipate(self) -> None:
        """Before a key is worked out. If nothing local can hit, the helper starts meanwhile. It makes no request."""
        if self._has_anticipated:
            return
        self._has_anticipated = True
        has_layers = any(shelf is not self._store.own for shelf in self._store.shelves)
        if not has_layers and not os.path.exists(self._store.own.entries):
            self._look_ups.start()

    def find(self, key: Key, is_current: Callable[[Path, Artifact], bool]) -> tuple[Path, Artifact] | None:
        """An entry that this machine lacks, and whose discovered inputs are still the same."""
        index = self._index(key.slot)
        start = entries.start_of_variant(key.manifest)
        paths = [self._store.path_of(f"{key.slot}/{variant}") for variant in index if variant.startswith(start)]
        lacking = [path for path in paths if not self._store.has(path) and not self._store.is_withdrawn(path)]
        for path in _from_both_ends(lacking)[:_MOST_TRIED]:
            artifact = self._fetch(path, index[path.stem])
            if artifact and is_current(path, artifact):
                self._look_ups.patience.hit(index[path.stem])
                return path, artifact
        return None

    def fetch(self, path: Path) -> Artifact | None:
        """An entry whose whole name is known."""
        size = self._index(path.parent.name).get(path.stem)
        if size is None:
            return None
        artifact = self._fetch(path, size)
        if artifact:
            self._look_ups.patience.hit(size)
        return artifact

    def latest_manifests(self, slot: str) -> list[Manifest]:
        """The inputs of the latest entry that a look-up saw in the slot, if that is small. They may explain a miss."""
        index, _ = self._indexes.get(slot, ({}, 0.0))
        for variant, size in list(index.items())[-1:]:
            content = self._download(slot, variant, size) if size <= _MOST_BYTES_TO_EXPLAIN else None
            header = entries.parse_header(content.partition(b"\n")[2].partition(b"\n")[0]) if content else None
            if header:
                return [header.manifest]
        return []

    def _index(self, slot: str) -> Index:
        self.is_in_use = True
        if slot not in self._indexes or monotonic() - self._indexes[slot][1] > _FRESH_S:
            try:
                self._indexes[slot] = self._look_ups.index(slot), monotonic()
            except RemoteError as error:
                self._report(error.trouble)
                return {}
        return self._indexes[slot][0]

    def _download(self, slot: str, variant: str, size: int) -> bytes | None:
        try:
            return self._look_ups.entry(slot, variant, size)
        except RemoteError as error:
            self._report(error.trouble)
            return None

    def _fetch(self, path: Path, size: int) -> Artifact | None:
        content = self._download(path.parent.name, path.stem, size)
        if content is None:
            return None
        try:
            artifact = entries.decode(path, content)
        except entries.DamagedEntryError:  # on its maker's disk
            self._report(Trouble.CHANGED)
            return None
        try:
            self._store.put(path, content)
        except OSError as error:  # it serves this process all the same
            if is_interruption(error):
                raise
        return artifact

    # Writing

    def upload(self, path: Path) -> None:
        """Have an entry of the own folder uploaded in the background, if this process has had a local miss."""
        if self.is_in_use:
            self._uploads.add(path)

    def withdraw(self, path: Path) -> None:
        """Keep look-ups from finding an entry that has turned out wrong."""
        self._uploads.withdraw(path)

    # The life of the process

    def forked(self) -> None:
        """A child starts helpers of its own, unless its parent has given up."""
        self._look_ups.forked()
        self._uploads.forked()

    def at_exit(self) -> None:
        self._look_ups.close()
        with contextlib.suppress(KeyboardInterrupt):  # Ctrl-C ends the wait
            self._uploads.finish(may_wait=Trouble.SLOW not in self._troubles)

    def _report(self, trouble: Trouble) -> None:
        if trouble not in _PARTIAL:
            self._look_ups.give_up()
            self._uploads.give_up()
        is_first = not self._troubles
        self._troubles.add(trouble)
        if is_first:
            self._warn(f"The remote store {trouble.value}")


def _from_both_ends(paths: list[Path]) -> list[Path]:
    """The latest entry suits the latest edit. But a factory's closures are wanted in the order that they were built."""
    in_turn = (path for pair in zip(reversed(paths), paths, strict=True) for path in pair)
    return list(dict.fromkeys(in_turn))
