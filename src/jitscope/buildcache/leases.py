"""Lets one process build while the others wait.

A lease is a folder, because `mkdir` is atomic on cluster file systems, where locks are not to be relied on.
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

        Look for the entry again afterwards. This only saves work: nothing goes wrong if two build. A process that
        holds a lease never waits here, so there is no deadlock; and nobody waits twice, so a build that cannot be
        stored is not done in turns.
        """
        lease = entry.with_suffix(".lease")
        try:
            if not self._create(lease) and (self._held or not _outwait(lease)):
                return lambda: None
        except OSError as error:  # a folder that cannot be written to is reported when the entry is
            if error.errno is None:
                raise
            return lambda: None
        self._keep(lease)
        return lambda: self.release(lease)

    def wait_for(self, lease: Path) -> bool:
        """Take a lease however long that takes; its holder must then wait for no other. Raises OSError.

        Returns whether the last holder had abandoned it.
        """
        abandoned = False
        while not (abandoned or self._create(lease)):
            abandoned = _outwait(lease)
        self._keep(lease)
        return abandoned

    def holds(self, lease: Path) -> bool:
        """One that has expired may be someone else's now."""
        return lease in self._held and (lease / _owner(os.getpid())).exists()

    def release(self, lease: Path) -> None:
        is_ours = self.holds(lease)
        self._held.discard(lease)
        if is_ours:
            remove(lease)

    def _keep(self, lease: Path) -> None:
        self._held.add(lease)
        self.thread.request()

    def _create(self, lease: Path) -> bool:
        self._store.make_folder(lease.parent)
        try:
            lease.mkdir()
        except FileExistsError:
            return False
        lease.chmod(lease.parent.stat().st_mode & 0o7777)
        (lease / _owner(os.getpid())).touch()
        return True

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
    """Wait until the lease is gone, or take it over and return True. Hosts' clocks differ, so only changes count."""
    seen, since = None, monotonic()
    while True:
        try:
            renewed, owners = lease.stat().st_mtime_ns, os.listdir(lease)
        except FileNotFoundError:
            return False
        if renewed != seen:
            seen, since = renewed, monotonic()
        if monotonic() - since > EXPIRE_S or any(map(_is_dead, owners)):
            ours = lease / _owner(os.getpid())
            with contextlib.suppress(FileNotFoundError):  # of several who wait, only one can rename it
                (lease / owners[0]).rename(ours) if owners else ours.touch()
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
