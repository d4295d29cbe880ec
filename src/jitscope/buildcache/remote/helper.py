"""A helper process. It takes requests on its standard input, which is a socket, and answers there.

The first message has its role and the settings. It ends when the program does, or when it has long been idle.
"""

from __future__ import annotations

import contextlib
import functools
import os
import random
import select
import sys
import time
from types import ModuleType

from jitscope.buildcache.remote import protocol
from jitscope.buildcache.remote.catalog import Catalog
from jitscope.buildcache.remote.protocol import IDLE_S, MAX_ENTRY, RemoteError, Trouble

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SOCKET = 0
_REQUEST_S = 10.0  # the program gives up sooner; this ends a helper that hangs
_MOST_REPAIRS = 12


def main() -> None:
    with contextlib.suppress(EOFError, ConnectionError):  # the program has gone
        role, *settings = _receive()
        try:
            catalog = _open(*settings)
            if role == "look-ups":
                _answer_look_ups(catalog)
            else:
                _Uploader(catalog).run()
        except RemoteError as error:
            _send("trouble", error.trouble.name)


def _open(service: str, options: dict[str, str], key: bytes) -> Catalog:
    # That module has only annotations, and takes three quarters of OpenDAL's import, which the first look-up waits for.
    sys.modules["opendal.config"] = ModuleType("opendal.config")
    try:
        from jitscope.buildcache.remote.server import Server
    except Exception:
        raise RemoteError(Trouble.NO_CLIENT) from None
    return Catalog(Server(service, options, _REQUEST_S), key)


def _answer_look_ups(catalog: Catalog) -> None:
    _send("ready", None)
    while request := _next_request(IDLE_S):
        word, *names = request
        try:
            _send(word, catalog.index(*names) if word == "index" else catalog.entry(*names))
        except RemoteError as error:
            _send("trouble", error.trouble.name)


class _Uploader:
    """Uploads each entry's file that the program names, and lists it. It goes on if the program is killed."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._unconfirmed: dict[tuple[str, str], int | None] = {}  # changes to indexes, which another host may undo
        self._change_s = 0.0  # what the last one took

    def run(self) -> None:
        self._catalog.claim()
        while request := _next_request(IDLE_S):
            while request:
                self._carry_out(*request)
                request = _next_request(0)
            self._confirm()
        _send("done", None)

    def _carry_out(self, slot: str, variant: str, path: str | None) -> None:
        """Without a path, the entry is withdrawn."""
        if path is None:
            self._set_listed(slot, variant, None)
            return
        try:
            with open(path, "rb") as file:
                content = file.read(min(os.fstat(file.fileno()).st_size, MAX_ENTRY + 1))
        except OSError:  # it has been pruned
            return
        if len(content) > MAX_ENTRY:
            _send("trouble", Trouble.TOO_LARGE.name)
            return
        self._catalog.write_entry(slot, variant, content)
        self._set_listed(slot, variant, len(content))

    def _set_listed(self, slot: str, variant: str, size: int | None) -> None:
        start = time.monotonic()
        if self._catalog.set_listed(slot, variant, size):
            self._unconfirmed[slot, variant] = size
            self._change_s = time.monotonic() - start

    def _confirm(self) -> None:
        """Repeat the changes that were lost, once a host that read an index before our write has had time to write."""
        for _ in range(_MOST_REPAIRS):
            if not self._unconfirmed:
                return
            time.sleep((0.02 + self._change_s) * random.uniform(1, 2))
            changes, self._unconfirmed = self._unconfirmed, {}
            for (slot, variant), size in changes.items():
                self._set_listed(slot, variant, size)


def _next_request(wait_s: float) -> tuple[Any, ...] | None:
    """None if there is none within that time, or the program has sent its last."""
    if not select.select([_SOCKET], [], [], wait_s)[0]:
        return None
    try:
        return _receive()
    except (EOFError, ConnectionError):
        return None


def _receive() -> tuple[Any, ...]:
    return protocol.unpack(functools.partial(os.read, _SOCKET))


def _send(word: str, value: object) -> None:
    unsent = memoryview(protocol.pack(word, value))
    with contextlib.suppress(ConnectionError):  # uploads outlive the program
        while unsent:
            unsent = unsent[os.write(_SOCKET, unsent) :]
