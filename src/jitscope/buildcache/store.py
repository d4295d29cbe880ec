"""Entries on disk. Each is one file, put in place by a rename, so no reader needs a lock.

    FOLDER/entries-2/SLOT/VARIANT.entry     a checksum line, a JSON header line, and the payload

A slot is one function with one signature. The first half of a variant's name is a digest of the inputs that are known
before a build, so a look-up need not open the others. The second half is one of its whole manifest.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jitscope.buildcache import folder
from jitscope.buildcache.manifest import Input, Manifest, digest, digest_of

if TYPE_CHECKING:
    from jitscope.buildcache.request import Key

MAX_VARIANTS = 256  # in one slot

_LAYOUT = "entries-2"
_OLDER_LAYOUTS = ("entries-1",)  # never read, and removed by `prune`
_MOST_TRIED_AGAIN = 16  # of the entries in one slot that this process has loaded or stored
_HALF = 20  # of a name
_OUR_NAMES = re.compile(r"[0-9a-f]{40}(\.entry|\.lease|\.[0-9a-f]{16}\.partial)?")
_MAX_CHECKSUM = 64
_MAX_HEADER = 1 << 26
_ABANDONED_S = 3600  # a partial file or a lease this old has no writer any more
_BAD_HEADER = (ValueError, KeyError, TypeError, AttributeError, RecursionError)

# What a framework wants to know of an entry without unpacking its payload. It is stored as JSON.
Details = dict[str, Any]


class Artifact(NamedTuple):
    """What is stored of a build."""

    payload: bytes
    details: Details


class Entry(NamedTuple):
    """What an entry's header says. Its checksum has not been checked, as it is by `Store.read`."""

    path: Path
    name: str
    framework: str
    manifest: Manifest
    details: Details
    size: int
    used: float  # when, in seconds since the epoch


class DamagedEntryError(Exception):
    """An entry is not what was written under its name."""


class Store:
    """A folder of entries. Methods that write raise OSError; those that read take what they cannot read as absent."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._entries = root / _LAYOUT
        self._had: dict[Path, float] = {}  # the entries that this process has loaded or stored, and when
        self._last_hits: dict[str, float] = {}  # for each slot: when the latest one was used before

    def open(self) -> None:
        """Create the folder if need be. Raises `JitscopeError` if it is not safe."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.check_trusted(self.root)

    # Reading

    def path_for(self, slot: str, known: Manifest, discovered: Manifest) -> Path:
        """The entry of a build with these inputs: those known before it, and those that it discovered."""
        name = digest_of(known)[:_HALF] + digest_of(discovered | known)[:_HALF]
        return self._entries / slot / f"{name}.entry"

    def candidates(self, slot: str, known: Manifest) -> list[Path]:
        """The entries that agree with what is known before a build, the likeliest first.

        A factory's closures may differ in nothing that is known before. They are made in the same order in each run,
        so the likeliest is the one that followed this process's last hit, and those that it has had are unlikely.
        """
        start = digest_of(known)[:_HALF]
        paths = [path for path in self._files(slot, ".entry") if path.name.startswith(start)]
        had = [path for path in paths if path in self._had]
        had.sort(key=self._had.__getitem__, reverse=True)
        used = {path: _used(path) for path in paths if path not in self._had}
        last_hit = self._last_hits.get(slot, math.inf)
        later = sorted((path for path in used if used[path] >= last_hit), key=used.__getitem__)
        earlier = sorted((path for path in used if used[path] < last_hit), key=used.__getitem__, reverse=True)
        return later + had[:_MOST_TRIED_AGAIN] + earlier

    def slots(self) -> list[str]:
        return [path.name for path in _listing(self._entries) if _OUR_NAMES.fullmatch(path.name)]

    def variants(self, slot: str, most: int | None = None) -> list[Entry]:
        """The slot's entries, the most recently used first."""
        paths = sorted(self._files(slot, ".entry"), key=_used, reverse=True)
        return list(filter(None, map(_read_header, paths[:most])))

    def read(self, path: Path) -> Artifact | None:
        """The artifact in an entry, or None if there is no such entry. Raises `DamagedEntryError`."""
        try:
            content = path.read_bytes()
        except OSError:
            return None
        try:
            checksum, header, payload = content.split(b"\n", 2)
            if checksum.decode() != digest(header, payload):
                raise DamagedEntryError(path)
            entry = _parse_header(path, header)
        except _BAD_HEADER:
            raise DamagedEntryError(path) from None
        if digest_of(entry.manifest)[:_HALF] != path.stem[_HALF:]:
            raise DamagedEntryError(path)
        return Artifact(payload, entry.details)

    def damaged(self) -> Iterator[Path]:
        """The entries that fail their checks."""
        for path in self._all_entries():
            try:
                self.read(path)
            except DamagedEntryError:
                yield path

    # Writing

    def mark_used(self, path: Path) -> None:
        if path not in self._had:
            self._last_hits[path.parent.name] = _used(path)
        self._had[path] = time.monotonic()
        with contextlib.suppress(OSError):  # a read-only cache still serves
            os.utime(path)

    def publish(self, key: Key, discovered: Manifest, artifact: Artifact) -> None:
        """Add an entry, or replace the one with those inputs."""
        manifest = discovered | key.manifest
        fields = {"name": key.name, "framework": key.framework, "manifest": manifest, "details": artifact.details}
        header = json.dumps(fields).encode()
        checksum = digest(header, artifact.payload).encode()
        path = self.path_for(key.slot, key.manifest, discovered)
        self.make_folder(path.parent)
        partial = path.with_suffix(f".{os.urandom(8).hex()}.partial")
        try:
            partial.write_bytes(b"\n".join([checksum, header, artifact.payload]))
            partial.chmod(0o660 if folder.is_shared(self.root) else 0o600)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        self._had[path] = time.monotonic()
        variants = self._files(key.slot, ".entry")
        if len(variants) > MAX_VARIANTS:
            for old in sorted(variants, key=_used, reverse=True)[MAX_VARIANTS:]:
                remove(old)

    def make_folder(self, path: Path) -> None:
        """Create a folder and its parents with the root's permissions, whatever the umask."""
        if path == self.root or path.is_dir():
            return
        self.make_folder(path.parent)
        with contextlib.suppress(FileExistsError):
            path.mkdir(mode=0o700)
            path.chmod(0o2770 if folder.is_shared(self.root) else 0o700)

    def prune(self, limit: int) -> tuple[int, int]:
        """Remove the least recently used entries until the rest fit. Return how many went, and their bytes."""
        for layout in _OLDER_LAYOUTS:
            remove(self.root / layout)
        total = count = freed = 0
        for path in sorted(self._all_entries(), key=_used, reverse=True):
            size = _size(path)
            total += size
            if total > limit:
                remove(path)
                count += 1
                freed += size
        for slot in self.slots():
            self._remove_leftovers(slot, even_new_ones=limit == 0)
        return count, freed

    def _remove_leftovers(self, slot: str, even_new_ones: bool) -> None:
        """Remove what killed writers have left, and the slot's folder if nothing else is in it."""
        for path in self._files(slot, ".partial", ".lease"):
            if even_new_ones or time.time() - _used(path) > _ABANDONED_S:
                remove(path)
        with contextlib.suppress(OSError):
            (self._entries / slot).rmdir()

    def _files(self, slot: str, *suffixes: str) -> list[Path]:
        ours = [path for path in _listing(self._entries / slot) if _OUR_NAMES.fullmatch(path.name)]
        return [path for path in ours if path.suffix in suffixes]

    def _all_entries(self) -> Iterator[Path]:
        for slot in self.slots():
            yield from self._files(slot, ".entry")


def remove(path: Path) -> None:
    """Remove a file or a folder, if that can be done."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            path.unlink()


def _listing(path: Path) -> list[Path]:
    try:
        return [] if path.is_symlink() else list(path.iterdir())
    except OSError:
        return []


def _used(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _read_header(path: Path) -> Entry | None:
    try:
        with path.open("rb") as file:
            file.readline(_MAX_CHECKSUM)
            return _parse_header(path, file.readline(_MAX_HEADER))
    except (OSError, *_BAD_HEADER):
        return None


def _parse_header(path: Path, header: bytes) -> Entry:
    fields = json.loads(header)
    manifest = {label: Input(str(content), str(text)) for label, (content, text) in fields["manifest"].items()}
    return Entry(
        path=path,
        name=str(fields["name"]),
        framework=str(fields["framework"]),
        manifest=manifest,
        details=dict(fields["details"]),
        size=_size(path),
        used=_used(path),
    )
