"""Lets one process build while the others wait. A lease only saves work: nothing goes wrong if two are held.

It is a folder, because `mkdir` is atomic on cluster file systems, where locks are not to be relied on.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from time import monotonic, sleep

from jitscope.buildcache.store import Store, remove
from jitscope.recorder.background import Background

RENEW_S, EXPIRE_S = 2.0, 30.0
_POLL_S = 0.05


class Leases:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: set[Path] = set()
        self.thread = Background(self._renew, RENEW_S)

    def take(self, entry: Path) -> Callable[[], None]:
        """Take the lease on an entry's path, or wait until its holder is done or gone. Returns what releases it.

        Look for the entry again afterwards. A process that holds a lease never waits, so there is no deadlock; and
        nobody waits twice, so a build that cannot be stored is not done in turns.
        """
        lease = entry.with_suffix(".lease")
        try:
            if not self._create(lease) and (self._held or not _outwait(lease) or not self._create(lease)):
                return lambda: None
        except OSError as error:  # a folder that cannot be written to is reported when the entry is
            if error.errno is None:
                raise
            return lambda: None
        self._held.add(lease)
        self.thread.request()
        return lambda: self._release(lease)

    def _create(self, lease: Path) -> bool:
        self._store.make_folder(lease.parent)
        try:
            lease.mkdir()
        except FileExistsError:
            return False
        lease.chmod(lease.parent.stat().st_mode & 0o7777)
        (lease / _owner(os.getpid())).touch()
        return True

    def _release(self, lease: Path) -> None:
        if lease in self._held:
            self._held.discard(lease)
            if (lease / _owner(os.getpid())).exists():  # unless it expired, and is someone else's now
                remove(lease)

    def _renew(self) -> None:
        for lease in list(self._held):
            with contextlib.suppress(OSError):
                os.utime(lease)
            self.thread.request()


def _owner(pid: int | str) -> str:
    """Containers on one host share its name, but not their process numbers."""
    try:
        namespace = os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        namespace = 0
    return f"{os.uname().nodename}-{namespace}-{pid}"


def _outwait(lease: Path) -> bool:
    """Wait until the lease is gone. Return whether we broke it. Hosts' clocks differ, so only changes are read."""
    seen, since = None, monotonic()
    while True:
        try:
            renewed, owners = lease.stat().st_mtime_ns, os.listdir(lease)
        except FileNotFoundError:
            return False
        if renewed != seen:
            seen, since = renewed, monotonic()
        if monotonic() - since > EXPIRE_S or any(map(_is_dead, owners)):
            remove(lease)
            return True
        sleep(_POLL_S)


def _is_dead(owner: str) -> bool:
    pid = owner.rpartition("-")[2]
    if not pid.isdecimal() or owner != _owner(pid):
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
