"""Many entries in one file, which `cache export` writes, `cache import` checks, and a layer reads in place.

    the opening     a fixed line, the number of entries, and the size of the file
    the entries     each as it is in a folder
    the index       a record for each, sorted by name, so that a look-up reads a few
    the checksum    SHA-256 of all the rest

Nothing in it is a path: a name is two digests.
"""

from __future__ import annotations

import bisect
import errno
import hashlib
import os
import struct
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from jitscope.buildcache.descriptors import Identity, identity_of
from jitscope.buildcache.shelves import Item

_ANY_VERSION = b"jitscope cache export "
_FIRST_LINE = _ANY_VERSION + b"1\n"
_OPENING = struct.Struct(f"<{len(_FIRST_LINE)}sQQ")
_RECORD = struct.Struct("<20s20sQQd")  # the slot, the variant, its offset and size, and when it was last used
_CHECKSUM_SIZE = 32
_BLOCK = 1 << 20
_LATEST_S = 1 << 34  # since the epoch


class BadExportError(Exception):
    """The message completes a sentence that begins with the file's name."""


def is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_ANY_VERSION)) == _ANY_VERSION


def write(file: BinaryIO, items: Sequence[Item], content_of: Callable[[Item], bytes | None]) -> int:
    """Write the entries that still have content, one at a time. Returns their number. `file` must be readable too."""
    file.write(bytes(_OPENING.size))
    records = []
    for item in sorted(items):
        content = content_of(item)
        if content is not None:
            names = bytes.fromhex(item.slot), bytes.fromhex(item.variant)
            records.append(_RECORD.pack(*names, file.tell(), len(content), item.used))
            file.write(content)
    file.writelines(records)
    end = file.tell()
    file.seek(0)
    file.write(_OPENING.pack(_FIRST_LINE, len(records), end + _CHECKSUM_SIZE))
    file.flush()
    file.seek(end)
    file.write(_checksum(file.fileno(), end))
    return len(records)


class ExportedFile:
    """An export as a shelf. It is opened once, and read without seeking, so forks and threads can share it."""

    def __init__(self, place: Path) -> None:
        """Raises OSError or `BadExportError`. Only the opening is checked."""
        self.place = place
        self._file, self._identity = self._open()
        self.size = os.fstat(self._file).st_size
        self.count = self._read_opening()
        self._index = self.size - _CHECKSUM_SIZE - self.count * _RECORD.size
        if self._index < _OPENING.size:
            raise BadExportError("is damaged")

    @property
    def unpacked_size(self) -> int:
        """What its entries take in a folder. No index is as large as its entries, whatever the opening says."""
        return max(self._index - _OPENING.size, self.size // 2)

    def items(self, slot: str, start: str = "") -> list[Item]:
        return [item for item, _ in self._starting_with(slot + start)]

    def all_items(self) -> Iterator[Item]:
        for position in range(self.count):
            yield self._record(position)[0]

    def content(self, slot: str, variant: str) -> bytes | None:
        for item, offset in self._starting_with(slot + variant):
            is_within_file = offset + item.size <= self._index
            return _read(self._file, offset, item.size) if is_within_file else b""
        return None

    def header(self, slot: str, variant: str) -> bytes | None:
        lines = (self.content(slot, variant) or b"").split(b"\n", 2)
        return lines[1] if len(lines) > 1 else None

    def check(self) -> None:
        """Read it whole. Raises `BadExportError` if any byte differs from what was written."""
        end = self.size - _CHECKSUM_SIZE
        if _checksum(self._file, end) != _read(self._file, end, _CHECKSUM_SIZE):
            raise BadExportError("is damaged")
        expected, last_name = _OPENING.size, ""
        for position in range(self.count):  # entries that overlap would unpack to more than the file's size
            item, offset = self._record(position)
            if offset != expected or item.slot + item.variant <= last_name:
                raise BadExportError("is damaged")
            expected, last_name = expected + item.size, item.slot + item.variant
        if expected != self._index:
            raise BadExportError("is damaged")

    def _open(self) -> tuple[int, Identity | None]:
        file = os.open(self.place, os.O_RDONLY | os.O_NONBLOCK)  # which a pipe would otherwise hold up
        identity = identity_of(file)
        weakref.finalize(self, _close, file, identity).atexit = False
        return file, identity

    def _reopen_if_closed(self) -> None:
        """The program may have closed it."""
        if identity_of(self._file) != self._identity:
            file, identity = self._open()
            if identity != self._identity:
                os.close(file)
                raise OSError(errno.ESTALE, "it was replaced after the program had closed it")
            self._file = file

    def _read_opening(self) -> int:
        """Returns the number of entries."""
        opening = _read(self._file, 0, _OPENING.size) if self.size else b""
        if not opening or not opening.startswith(_ANY_VERSION[: len(opening)]):
            raise BadExportError("was not written by `jitscope cache export`" if opening else "is empty")
        if len(opening) < _OPENING.size:
            raise BadExportError("is cut off")
        first_line, count, size = _OPENING.unpack(opening)
        if first_line != _FIRST_LINE:
            raise BadExportError("is damaged, or from another version of jitscope")
        if size != self.size:
            raise BadExportError(f"is cut off or damaged: it has {self.size:,} bytes, and should have {size:,}")
        return int(count)

    def _starting_with(self, start: str) -> Iterator[tuple[Item, int]]:
        def name_at(position: int) -> str:
            item, _ = self._record(position)
            return item.slot + item.variant

        self._reopen_if_closed()
        position = bisect.bisect_left(range(self.count), start, key=name_at)
        while position < self.count and name_at(position).startswith(start):
            yield self._record(position)
            position += 1

    def _record(self, position: int) -> tuple[Item, int]:
        """An entry, and its offset."""
        data = _read(self._file, self._index + position * _RECORD.size, _RECORD.size)
        if len(data) < _RECORD.size:
            raise OSError(errno.EIO, "it was cut short while in use")
        slot, variant, offset, size, used = _RECORD.unpack(data)
        is_a_time = 0 <= used < _LATEST_S  # a layer's index has not been checked
        return Item(slot.hex(), variant.hex(), size, used if is_a_time else 0.0), offset


def _close(file: int, identity: Identity | None) -> None:
    if identity_of(file) == identity:
        os.close(file)


def _read(file: int, offset: int, size: int) -> bytes:
    """Fewer bytes only at the end of the file. One call reads 2 GB at most."""
    parts = []
    while size and (part := os.pread(file, size, offset)):
        parts.append(part)
        offset, size = offset + len(part), size - len(part)
    return b"".join(parts)


def _checksum(file: int, size: int) -> bytes:
    hasher = hashlib.sha256()
    for offset in range(0, size, _BLOCK):
        hasher.update(_read(file, offset, min(_BLOCK, size - offset)))
    return hasher.digest()
