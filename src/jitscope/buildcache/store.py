"""The entries that a process can find: those in the user's own folder, and then those in the layers.

Each is one file, put in place by a rename, so no reader needs a lock. An entry goes by its path in the own folder,
wherever its bytes come from.
"""

from __future__ import annotations

import contextlib
import errno
import math
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from jitscope.buildcache import entries, folder, pruning
from jitscope.buildcache.entries import Artifact, DamagedEntryError, Details
from jitscope.buildcache.pruning import remove
from jitscope.buildcache.shelves import Folder, Item, Shelf
from jitscope.recorder.faults import is_interruption

if TYPE_CHECKING:
    from jitscope.buildcache.manifest import Manifest
    from jitscope.buildcache.request import Key

Found = TypeVar("Found")

MAX_VARIANTS = 256  # in one slot

_WITHDRAWN = ".withdrawn"  # a mark in the place of an entry, which keeps look-ups from any other copy of it
_MOST_TRIED_AGAIN = 16  # of the entries in one slot that this process has loaded or stored


class Entry(NamedTuple):
    """What an entry's header says. Its checksum has not been checked, as it is by `Store.read`."""

    path: Path
    name: str
    framework: str
    manifest: Manifest
    details: Details
    size: int
    used: float  # when, in seconds since the epoch


class Store:
    """Methods that write raise OSError. Those that read take what they cannot read as absent, and tell `on_error`."""

    def __init__(self, root: Path, on_error: Callable[[Shelf, OSError], None] = lambda _, __: None) -> None:
        self.root = root
        self.own = Folder(root)
        self.shelves: list[Shelf] = [self.own]  # without the own folder, if that cannot be used
        self.listeners: list[Callable[[Path], None]] = []  # told of each entry that this process loads or stores
        self._on_error = on_error
        self._had: dict[Path, float] = {}  # those entries, and when
        self._used: dict[Path, float] = {}  # when the latest candidates were last used, by any process
        self._last_hits: dict[str, float] = {}  # for each slot: when the latest one was used before

    def open(self) -> None:
        """Create the own folder if need be. Raises OSError, or `JitscopeError` if it is not safe."""
        folder.check_located(self.root)
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.check_trusted(self.root)

    @property
    def is_own_in_use(self) -> bool:
        """If not, nothing in the own folder is changed. It may be a stranger's, or be named as a layer too."""
        return self.own in self.shelves

    # Names

    def path_for(self, slot: str, known: Manifest, discovered: Manifest) -> Path:
        """The entry of a build with these inputs: those known before it, and those that it discovered."""
        return self.own.path_of(slot, entries.variant_for(known, discovered))

    def path_of(self, name: str) -> Path:
        """The entry called SLOT/VARIANT. Raises ValueError for any other text."""
        slot, _, variant = name.partition("/")
        if not (entries.DIGEST.fullmatch(slot) and entries.DIGEST.fullmatch(variant)):
            raise ValueError(f"{name!r} is not the name of a cache entry")
        return self.own.path_of(slot, variant)

    # Reading

    def items(self, slot: str, start: str = "") -> list[Item]:
        """The slot's entries whose variants begin so, the most recently used first."""
        by_variant: dict[str, Item] = {}
        for items in self._from_each_shelf(lambda shelf: shelf.items(slot, start)):
            by_variant = {item.variant: item for item in items} | by_variant
        return sorted(by_variant.values(), key=lambda item: item.used, reverse=True)

    def slots(self) -> set[str]:
        """Those that have an entry. This lists every shelf."""
        return set().union(*self._from_each_shelf(lambda shelf: {item.slot for item in shelf.all_items()}))

    def has(self, path: Path) -> bool:
        return bool(self.items(path.parent.name, path.stem))

    def is_withdrawn(self, path: Path) -> bool:
        return self.is_own_in_use and os.path.exists(path.with_suffix(_WITHDRAWN))

    def candidates(self, slot: str, known: Manifest) -> list[Path]:
        """The entries that agree with what is known before a build, the likeliest first.

        A factory's closures may differ in nothing that is known before. They are made in the same order in each run,
        so the likeliest is the one that followed this process's last hit, and those that it has had are unlikely.
        """
        items = self.items(slot, entries.start_of_variant(known))
        used = {self.own.path_of(slot, item.variant): item.used for item in items}
        if self.shelves != [self.own]:
            used = {path: when for path, when in used.items() if not self.is_withdrawn(path)}
        self._used |= used
        had = sorted((path for path in used if path in self._had), key=self._had.__getitem__, reverse=True)
        last_hit = self._last_hits.get(slot, math.inf)
        later = [path for path in used if path not in self._had and used[path] >= last_hit]
        earlier = [path for path in used if path not in self._had and used[path] < last_hit]
        return later[::-1] + had[:_MOST_TRIED_AGAIN] + earlier

    def variants(self, slot: str, most: int | None = None) -> list[Entry]:
        """The slot's entries, the most recently used first."""
        return list(filter(None, map(self.describe, self.items(slot)[:most])))

    def describe(self, item: Item) -> Entry | None:
        line = next(self._from_each_shelf(lambda shelf: shelf.header(item.slot, item.variant)), b"")
        header = entries.parse_header(line)
        return header and Entry(self.own.path_of(item.slot, item.variant), *header, item.size, item.used)

    def read(self, path: Path) -> Artifact | None:
        """The artifact in an entry, or None if there is no such entry. Raises `DamagedEntryError`."""
        found = self._first_intact(path)
        return found[1] if found else None

    def content(self, path: Path) -> bytes | None:
        """As `read`, but the entry's bytes."""
        found = self._first_intact(path)
        return found[0] if found else None

    def damaged(self, shelf: Shelf | None = None) -> Iterator[Path]:
        """The entries that fail their checks, in a layer or else in the own folder. Raises OSError."""
        shelf = shelf or self.own
        for item in shelf.all_items():
            path = self.own.path_of(item.slot, item.variant)
            content = shelf.content(item.slot, item.variant)
            try:
                if content is not None:  # or it was pruned meanwhile
                    entries.decode(path, content)
            except DamagedEntryError:
                yield path

    def _first_intact(self, path: Path) -> tuple[bytes, Artifact] | None:
        has_met_damage = False
        for content in self._from_each_shelf(lambda shelf: shelf.content(path.parent.name, path.stem)):
            try:
                return content, entries.decode(path, content)
            except DamagedEntryError:
                has_met_damage = True
        if has_met_damage:
            raise DamagedEntryError(path)
        return None

    def _from_each_shelf(self, look: Callable[[Shelf], Found | None]) -> Iterator[Found]:
        for shelf in self.shelves:
            try:
                found = look(shelf)
            except OSError as error:
                if is_interruption(error):
                    raise
                self._on_error(shelf, error)
                continue
            if found is not None:
                yield found

    # Writing, which only ever goes to the own folder

    def mark_used(self, path: Path) -> None:
        if path in self._used and path not in self._had:
            self._last_hits[path.parent.name] = self._used[path]
        if self.is_own_in_use:
            with contextlib.suppress(OSError):  # a read-only cache still serves, and so does a layer
                os.utime(path)
        self._note(path)

    def publish(self, key: Key, discovered: Manifest, artifact: Artifact) -> None:
        """Add an entry, or replace the one with those inputs."""
        path = self.path_for(key.slot, key.manifest, discovered)
        self.put(path, entries.encode(key, discovered, artifact))
        self._note(path)

    def put(self, path: Path, content: bytes) -> None:
        """Add an entry that has been encoded, or checked."""
        self.make_folder(path.parent)
        partial = path.with_suffix(f".{os.urandom(8).hex()}.partial")
        try:
            partial.write_bytes(content)
            partial.chmod(0o660 if folder.is_shared(self.root) else 0o600)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        remove(path.with_suffix(_WITHDRAWN))
        pruning.note_growth(self.own, len(content))
        variants = sorted(self.own.items(path.parent.name), key=lambda item: item.used, reverse=True)
        for old in variants[MAX_VARIANTS:]:
            remove(self.own.path_of(old.slot, old.variant))

    def discard(self, path: Path) -> None:
        if self.is_own_in_use:
            remove(path)

    def withdraw(self, path: Path) -> None:
        """Pass over an entry wherever it comes from, until it has been built again."""
        self.make_folder(path.parent)
        path.with_suffix(_WITHDRAWN).touch()
        remove(path)

    def make_folder(self, path: Path) -> None:
        """Create a slot's folder, or that of all slots, with the root's permissions, whatever the umask."""
        if not self.is_own_in_use:
            raise OSError(errno.EPERM, "it is not in use")
        if path == self.root:
            return
        self.make_folder(path.parent)
        if path.is_symlink():  # nothing behind it would be counted or pruned
            raise OSError(errno.ELOOP, f"{path.relative_to(self.root)} in it is a link")
        with contextlib.suppress(FileExistsError):
            path.mkdir(mode=0o700)
            path.chmod(0o2770 if folder.is_shared(self.root) else 0o700)

    def _note(self, path: Path) -> None:
        self._had[path] = time.monotonic()
        for listener in self.listeners:
            listener(path)
