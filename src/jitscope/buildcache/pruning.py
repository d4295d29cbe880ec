"""Keeps a cache folder within its size, without listing it at each exit.

Each writer adds the size of its entry to a tally. The tally errs high, and is set right whenever the folder is listed.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from pathlib import Path

from jitscope.buildcache.shelves import Folder, names_in

_TALLY = "size"
_LONGEST_TALLY = 2000  # lines, after which they are added up into one
_SHARE_KEPT = 0.9  # of the limit, by a process that finds the folder full. The next ones then have room.
_OLDER_LAYOUTS = ("entries-1",)  # never read
_LEFTOVER = re.compile(r"[0-9a-f]{40}(\.lease|\.[0-9a-f]{16}\.partial)")
_MARK = re.compile(r"[0-9a-f]{40}\.withdrawn")  # see `Store.withdraw`
_ABANDONED_S = 3600  # a partial file or a lease this old has no writer any more


def note_growth(folder: Folder, size: int) -> None:
    """Add to the tally, if there is one."""
    with contextlib.suppress(OSError), open(os.open(folder.entries / _TALLY, os.O_WRONLY | os.O_APPEND), "w") as file:
        file.write(f"{size}\n")


def prune_if_full(folder: Folder, limit: int) -> None:
    """Raises OSError."""
    try:
        sizes = [int(line) for line in (folder.entries / _TALLY).read_bytes().splitlines()]
    except (OSError, ValueError):
        sizes = []
    if not sizes or sum(sizes) > limit:
        prune(folder, limit, down_to=int(limit * _SHARE_KEPT))
    elif len(sizes) > _LONGEST_TALLY:
        _set_tally(folder, sum(sizes))


def prune(folder: Folder, limit: int, down_to: int | None = None) -> tuple[int, int]:
    """If the entries exceed the limit, remove the least recently used. Returns how many went, and their bytes."""
    for layout in _OLDER_LAYOUTS:
        remove(folder.place / layout)
    items = sorted(folder.all_items(), key=lambda item: item.used)
    total = sum(item.size for item in items)
    wanted = limit if down_to is None or total <= limit else down_to
    count = freed = 0
    for item in items:
        if total - freed <= wanted and limit > 0:
            break
        remove(folder.path_of(item.slot, item.variant))
        count, freed = count + 1, freed + item.size
    for slot in folder.slots():
        _remove_leftovers(folder.entries / slot, even_new_ones=limit == 0)
    _set_tally(folder, total - freed)
    return count, freed


def remove(path: Path) -> None:
    """Remove a file or a folder, if that can be done."""
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            path.unlink()


def _remove_leftovers(slot: Path, even_new_ones: bool) -> None:
    """Remove what killed writers have left, and the slot's folder if nothing else is in it."""
    if even_new_ones:
        for name in filter(_MARK.fullmatch, names_in(slot)):
            remove(slot / name)
    for name in filter(_LEFTOVER.fullmatch, names_in(slot)):
        with contextlib.suppress(OSError):
            if even_new_ones or time.time() - (slot / name).stat().st_mtime > _ABANDONED_S:
                remove(slot / name)
    with contextlib.suppress(OSError):
        slot.rmdir()


def _set_tally(folder: Folder, size: int) -> None:
    """An empty cache has none. Another user of a shared folder may have made the last."""
    tally = folder.entries / _TALLY
    remove(tally)
    if size:
        with contextlib.suppress(OSError), tally.open("x") as file:
            tally.chmod(folder.entries.stat().st_mode & 0o660)
            file.write(f"{size}\n")
