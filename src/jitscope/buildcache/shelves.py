"""The places that entries are read from: the user's own folder, and the layers behind it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from jitscope.buildcache.entries import DIGEST, SUFFIX

LAYOUT = "entries-2"

_MAX_CHECKSUM = 64
_MAX_HEADER = 1 << 26


class Item(NamedTuple):
    """An entry on a shelf, unopened."""

    slot: str
    variant: str
    size: int
    used: float  # when, in seconds since the epoch


class Shelf(Protocol):
    """Its methods raise OSError for what cannot be read, but not for what is absent."""

    place: Path

    def items(self, slot: str, start: str = "") -> list[Item]:
        """The entries of a slot whose variants begin so."""

    def all_items(self) -> Iterator[Item]:
        """The entries of every slot."""

    def content(self, slot: str, variant: str) -> bytes | None:
        """The bytes of an entry."""

    def header(self, slot: str, variant: str) -> bytes | None:
        """Their second line."""


class Folder:
    """A cache folder, as a shelf. Each entry is the file FOLDER/entries-2/SLOT/VARIANT.entry."""

    def __init__(self, place: Path) -> None:
        self.place = place
        self.entries = place / LAYOUT

    def path_of(self, slot: str, variant: str) -> Path:
        return self.entries / slot / f"{variant}{SUFFIX}"

    def slots(self) -> list[str]:
        return [name for name in names_in(self.entries) if DIGEST.fullmatch(name)]

    def all_items(self) -> Iterator[Item]:
        for slot in self.slots():
            yield from self.items(slot)

    def items(self, slot: str, start: str = "") -> list[Item]:
        items = []
        for name in names_in(self.entries / slot):
            variant, suffix = os.path.splitext(name)
            if suffix == SUFFIX and variant.startswith(start) and DIGEST.fullmatch(variant):
                try:
                    status = os.stat(os.path.join(self.entries, slot, name))
                except FileNotFoundError:  # pruned meanwhile
                    continue
                items.append(Item(slot, variant, status.st_size, status.st_mtime))
        return items

    def content(self, slot: str, variant: str) -> bytes | None:
        try:
            return self.path_of(slot, variant).read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def header(self, slot: str, variant: str) -> bytes | None:
        try:
            with self.path_of(slot, variant).open("rb") as file:
                file.readline(_MAX_CHECKSUM)
                return file.readline(_MAX_HEADER)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None


def names_in(folder: Path) -> list[str]:
    """What a folder holds. A link counts as empty, so nothing is read or removed through one."""
    try:
        return [] if folder.is_symlink() else os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
