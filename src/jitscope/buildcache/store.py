"""Entries on disk. Each is one file, put in place by a rename, so no reader needs a lock.

    FOLDER/entries-1/SLOT/VARIANT.entry     a checksum line, a JSON header line, and the payload

A slot is one function with one signature. Its variants are named by the digests of their manifests.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jitscope.buildcache import folder
from jitscope.buildcache.manifest import Manifest, digest, digest_of

_LAYOUT = "entries-1"
_OURS = re.compile(r"[0-9a-f]{40}(\.entry|\.lease|\.[0-9a-f]{16}\.partial)?")
_MAX_HEADER = 1 << 26
_ABANDONED_S = 3600  # a partial file or a lease this old has no writer any more
MAX_VARIANTS = 256  # in one slot


@dataclass(frozen=True)
class Entry:
    """What an entry says about itself. It is only to be believed once `Store.read` has given its payload."""

    path: Path
    name: str
    framework: str
    manifest: Manifest
    details: dict[str, Any]  # the framework's own
    size: int
    used: float


class Store:
    """Methods that write raise OSError. Those that read treat what they cannot read as absent."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._entries = root / _LAYOUT

    def open(self) -> None:
        """Create the folder if need be. Raises `JitscopeError` if it is not safe."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.check_trusted(self.root)

    def path_for(self, slot: str, manifest: Manifest) -> Path:
        return self._entries / slot / f"{digest_of(manifest)}.entry"

    def find(self, slot: str, manifest: Manifest) -> Entry | None:
        return _header(self.path_for(slot, manifest))

    def variants(self, slot: str) -> list[Entry]:
        """The most recently used first."""
        return sorted(filter(None, map(_header, self._files(slot))), key=lambda entry: -entry.used)

    def slots(self) -> list[str]:
        return [path.name for path in _listing(self._entries) if _OURS.fullmatch(path.name)]

    def read(self, entry: Entry, touch: bool = True) -> bytes | None:
        """The payload, or None if the file is damaged or no longer what `entry` describes."""
        try:
            checksum, header, payload = entry.path.read_bytes().split(b"\n", 2)
            intact = checksum.decode() == digest(header, payload)
            stored = json.loads(header) if intact else None
        except (OSError, ValueError):
            return None
        if not stored or stored["details"] != entry.details or digest_of(stored["manifest"]) != entry.path.stem:
            return None
        if touch:
            with contextlib.suppress(OSError):  # a read-only cache still serves
                os.utime(entry.path)
        return payload

    def publish(
        self, slot: str, name: str, framework: str, manifest: Manifest, payload: bytes, details: dict[str, Any]
    ) -> None:
        header = json.dumps({"name": name, "framework": framework, "manifest": manifest, "details": details}).encode()
        path = self.path_for(slot, manifest)
        self.make_folder(path.parent)
        partial = path.with_suffix(f".{os.urandom(8).hex()}.partial")
        try:
            partial.write_bytes(b"\n".join([digest(header, payload).encode(), header, payload]))
            partial.chmod(0o660 if folder.is_shared(self.root) else 0o600)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        for old in sorted(self._files(slot), key=_used)[:-MAX_VARIANTS]:
            remove(old)

    def make_folder(self, path: Path) -> None:
        """With the root's permissions, whatever the umask."""
        if path != self.root and not path.is_dir():
            self.make_folder(path.parent)
            with contextlib.suppress(FileExistsError):
                path.mkdir(mode=0o700)
                path.chmod(0o2770 if folder.is_shared(self.root) else 0o700)

    def damaged(self) -> Iterator[Path]:
        for path in self._all_files():
            entry = _header(path)
            if entry is None or self.read(entry, touch=False) is None:
                yield path

    def prune(self, limit: int) -> tuple[int, int]:
        """Remove the least recently used entries until the rest fit. Return how many went, and their bytes."""
        sized = [(path, _size(path)) for path in sorted(self._all_files(), key=_used, reverse=True)]
        kept = count = freed = 0
        for path, size in sized:
            kept += size
            if kept > limit:
                remove(path)
                count, freed = count + 1, freed + size
        for slot in self.slots():
            for path in _listing(self._entries / slot):
                stray = _OURS.fullmatch(path.name) and path.suffix in (".partial", ".lease")
                if stray and (not limit or time.time() - _used(path) > _ABANDONED_S):
                    remove(path)
            with contextlib.suppress(OSError):  # unless it is empty
                (self._entries / slot).rmdir()
        return count, freed

    def _files(self, slot: str) -> list[Path]:
        return [
            path for path in _listing(self._entries / slot) if path.suffix == ".entry" and _OURS.fullmatch(path.name)
        ]

    def _all_files(self) -> list[Path]:
        return [path for slot in self.slots() for path in self._files(slot)]


def remove(path: Path) -> None:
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


def _header(path: Path) -> Entry | None:
    try:
        with path.open("rb") as file:
            file.readline(64)
            header = json.loads(file.readline(_MAX_HEADER))
        manifest = {str(label): (str(value), str(text)) for label, (value, text) in header["manifest"].items()}
        name, framework = str(header["name"]), str(header["framework"])
        return Entry(path, name, framework, manifest, dict(header["details"]), _size(path), _used(path))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
