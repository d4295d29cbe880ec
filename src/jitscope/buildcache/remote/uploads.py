"""The program's side of the helper that writes to the server. It is told names, and reads the entries' files itself."""

from __future__ import annotations

from _thread import allocate_lock
from collections import deque
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from jitscope.buildcache.remote.connection import Connection
from jitscope.buildcache.remote.protocol import EXIT_WAIT_S, RemoteError, Trouble

if TYPE_CHECKING:
    from collections.abc import Callable

    from jitscope.buildcache.remote.settings import Settings


class Uploads:
    """Only `finish` waits for the server. The helper's troubles go to `report`, at a later call."""

    def __init__(self, settings: Settings, report: Callable[[Trouble], None]) -> None:
        self._settings = settings
        self._report = report
        self._connection: Connection | None = None
        self._unsent: deque[tuple[str, str, str | None]] = deque()  # for which the socket had no room
        self._lock = allocate_lock()
        self._has_given_up = settings.is_read_only

    def add(self, path: Path) -> None:
        self._request(path, str(path))

    def withdraw(self, path: Path) -> None:
        self._request(path, None)

    def give_up(self) -> None:
        self._has_given_up = True

    def finish(self, may_wait: bool) -> None:
        """At exit: wait a short while for the helper, since the end of a container or a job would kill it."""
        if may_wait and not self._has_given_up and (self._connection or self._unsent):
            self._guarded(self._wait_for_helper)
        self._close()

    def forked(self) -> None:
        self._lock = allocate_lock()
        self._unsent.clear()
        self._close()

    def _request(self, path: Path, file: str | None) -> None:
        if not self._has_given_up:
            self._unsent.append((path.parent.name, path.stem, file))
            self._guarded(lambda: self._send_all(monotonic()))

    def _guarded(self, action: Callable[[], object]) -> None:
        """Do it, unless another thread is at the socket. What is unsent then goes with a later request, or at exit."""
        if not self._lock.acquire(timeout=0.1):
            return
        try:
            action()
        except RemoteError as error:
            self.give_up()
            self._close()
            self._report(error.trouble)
        finally:
            self._lock.release()

    def _send_all(self, deadline: float) -> Connection | None:
        if self._connection and self._connection.is_lost:
            self._close()
        if self._connection and (self._has_ended(self._connection, 0) or self._is_replaced(self._connection)):
            self._close()
        if self._unsent and self._connection is None:
            self._connection = Connection("uploads", self._settings)
        while self._connection and self._unsent and self._connection.send(deadline - monotonic(), *self._unsent[0]):
            self._unsent.popleft()
        return self._connection

    def _is_replaced(self, connection: Connection) -> bool:
        """A helper that may be about to end gets no further request."""
        return connection.is_stale and bool(self._unsent)

    def _wait_for_helper(self) -> None:
        deadline = monotonic() + EXIT_WAIT_S
        connection = self._send_all(deadline)
        if connection is None:
            return
        connection.end_requests()
        if not self._has_ended(connection, deadline - monotonic()):
            raise RemoteError(Trouble.UNFINISHED)

    def _has_ended(self, connection: Connection, wait_s: float) -> bool:
        """Whether the helper says that it is done, within that time."""
        deadline = monotonic() + wait_s
        while True:
            try:
                return connection.receive(deadline - monotonic()) is not None
            except RemoteError as error:
                if error.trouble is not Trouble.TOO_LARGE:
                    raise
                self._report(error.trouble)

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
