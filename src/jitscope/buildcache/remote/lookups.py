"""The program's side of the helper that reads from the server."""

from __future__ import annotations

import contextlib
from _thread import allocate_lock
from time import monotonic
from typing import TYPE_CHECKING, Any

from jitscope.buildcache.remote.connection import Connection
from jitscope.buildcache.remote.patience import Patience
from jitscope.buildcache.remote.protocol import BYTES_PER_S, TIMEOUT_S, RemoteError, Trouble

if TYPE_CHECKING:
    from jitscope.buildcache.remote.catalog import Index
    from jitscope.buildcache.remote.settings import Settings

_START_S = 10.0  # for importing OpenDAL, perhaps from a busy file system


class LookUps:
    """Answers are authenticated. Methods raise `RemoteError`; after one that is the server's, they find nothing."""

    def __init__(self, settings: Settings) -> None:
        self.patience = Patience()
        self._settings = settings
        self._connection: Connection | None = None
        self._is_ready = False  # whether its helper has said so
        self._lock = allocate_lock()
        self._has_given_up = False

    def start(self) -> None:
        """Have the helper load OpenDAL while the program goes on. A failure is left for the first request to meet."""
        if not self._lock.acquire(blocking=False):
            return
        try:
            with contextlib.suppress(RemoteError):
                self._connection = self._connection or Connection("look-ups", self._settings)
        finally:
            self._lock.release()

    def index(self, slot: str) -> Index:
        return self._ask(TIMEOUT_S, "index", slot) or {}

    def entry(self, slot: str, variant: str, size: int) -> bytes | None:
        content: bytes | None = self._ask(TIMEOUT_S + size / BYTES_PER_S, "entry", slot, variant)
        return content

    def give_up(self) -> None:
        self._has_given_up = True

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._is_ready = False

    def forked(self) -> None:
        self._lock = allocate_lock()
        self.close()

    def _ask(self, wait_s: float, *request: str) -> Any:
        # The lock's holder may be this very thread, if a signal handler builds.
        if self._has_given_up or not self._lock.acquire(timeout=TIMEOUT_S):
            return None
        try:
            return None if self._has_given_up else self._exchange(wait_s, request)
        except RemoteError as error:
            if error.trouble is not Trouble.CHANGED:
                self.give_up()
                self.close()
            raise
        except BaseException:  # such as Ctrl-C. The next answer would be to this request.
            self.close()
            raise
        finally:
            self._lock.release()

    def _exchange(self, wait_s: float, request: tuple[str, ...]) -> Any:
        if self.patience.is_spent:
            raise RemoteError(Trouble.SLOW)
        connection = self._connect()
        start = monotonic()
        try:
            answer = connection.receive(wait_s) if connection.send(wait_s, *request) else None
        finally:
            self.patience.waited_since(start)
        if answer is None:
            raise RemoteError(Trouble.TIMED_OUT)
        return answer[1]

    def _connect(self) -> Connection:
        if self._connection is None or self._connection.is_stale or self._connection.is_lost:
            self.close()
            self._connection = Connection("look-ups", self._settings)
        if not self._is_ready and self._connection.receive(_START_S) is None:
            raise RemoteError(Trouble.NO_CLIENT)
        self._is_ready = True
        return self._connection
