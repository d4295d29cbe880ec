"""Lets one of many ranks write an entry, while none of them waits.

A driver's build can take less time than one look at a lease, so every rank that misses builds, as it would without us.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from jitscope.buildcache.leases import seems_held

if TYPE_CHECKING:
    from pathlib import Path

    from jitscope.buildcache.store import Store


@contextmanager
def writing(store: Store, entry: Path) -> Iterator[bool]:
    """Give whether this process is to write the entry, or another is at it. Nothing goes wrong if two write."""
    lease = entry.with_suffix(".lease")
    try:
        store.make_folder(lease.parent)
        lease.mkdir()
        is_ours = True
    except FileExistsError:
        is_ours = lease.exists() and not seems_held(lease)
    except OSError:  # a folder that cannot be written to is reported when the entry is
        is_ours = True
    try:
        yield is_ours
    finally:
        if is_ours:
            store.discard(lease)
