"""Named bytes on a server. This is the only module that imports OpenDAL, and only a helper imports it."""

from __future__ import annotations

import contextlib
import random
import signal
import time
from collections.abc import Iterator

import opendal

from jitscope.buildcache.remote.protocol import BYTES_PER_S, RemoteError, Trouble

_PIECE = 1 << 18
_PAUSES_S = (0.02, 0.1)  # after each read that fails
_WRITES_TRIED = 4
_SLOWEST_UPLOAD = BYTES_PER_S // 16
_TROUBLES = {"PermissionDenied": Trouble.DENIED, "ConfigInvalid": Trouble.MISCONFIGURED}


class Server:
    """Methods raise `RemoteError`. A request that outlasts its time ends the process, as nothing can interrupt it."""

    def __init__(self, service: str, options: dict[str, str], timeout_s: float) -> None:
        self._timeout_s = timeout_s
        try:
            self._operator = self._making_folders = opendal.Operator(service, **options)
            if service == "webdav":  # looking for the folder costs a request, which a plain HTTP server refuses
                self._operator = opendal.Operator(service, **options, disable_create_dir="true")
        except opendal.exceptions.Unsupported:
            raise RemoteError(Trouble.NO_SERVICE) from None
        except Exception:
            raise RemoteError(Trouble.MISCONFIGURED) from None

    def read(self, name: str, limit: int) -> bytes | None:
        """An object's bytes, or None if there is none. Reading stops as soon as there are more than `limit`."""
        for pause_s in _PAUSES_S:  # some servers give an error while another host writes the object
            try:
                return self._read(name, limit)
            except RemoteError as error:
                if error.trouble is not Trouble.FAILED:
                    raise
            time.sleep(pause_s)
        return self._read(name, limit)

    def _read(self, name: str, limit: int) -> bytes | None:
        content = bytearray()
        try:
            with self._deadline(limit / BYTES_PER_S), self._operator.open(name, "rb") as file:
                while len(content) <= limit and (piece := file.read(_PIECE)):
                    content += piece
        except Exception as error:
            if _kind_of(error) == "NotFound":
                return None
            raise RemoteError(_TROUBLES.get(_kind_of(error), Trouble.FAILED)) from None
        return bytes(content)

    def write(self, name: str, content: bytes) -> None:
        """Tries several times: a WebDAV server may lack the folder, or lock an object while another host writes it."""
        for attempt in range(_WRITES_TRIED):
            operator = self._making_folders if attempt % 2 else self._operator
            with contextlib.suppress(Exception), self._deadline(len(content) / _SLOWEST_UPLOAD):
                operator.write(name, content)
                return
            time.sleep(random.uniform(0, 0.05 * attempt))
        raise RemoteError(Trouble.NO_UPLOADS)

    @contextlib.contextmanager
    def _deadline(self, transfer_s: float) -> Iterator[None]:
        signal.setitimer(signal.ITIMER_REAL, self._timeout_s + transfer_s)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _kind_of(error: Exception) -> str:
    """OpenDAL's name for an error. A file's methods raise an OSError, whose text begins with that."""
    return str(error).partition(" ")[0] if isinstance(error, OSError) else type(error).__name__
