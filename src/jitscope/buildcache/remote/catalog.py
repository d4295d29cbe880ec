"""The objects on a server, and their signatures.

    SLOT.index            a line "VARIANT SIZE" for each of the slot's entries, the latest last
    SLOT-VARIANT.entry    an entry, as it is on disk
    key-check             tells a wrong key from a changed object, and keeps a wrong key from replacing anything

An index or an entry begins with an HMAC-SHA256 of its name and its content. There are indexes because Redis and plain
HTTP cannot list.
"""

from __future__ import annotations

import hashlib
import hmac
import time

from jitscope.buildcache.remote.protocol import MAX_ENTRY, RemoteError, Trouble

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jitscope.buildcache.remote.server import Server

Index = dict[str, int]  # the size of each variant

_MOST_LISTED = 256
_MAX_INDEX = _MOST_LISTED * 64
_SIGNATURE_BYTES = 32
_KEY_CHECK = "key-check"
_PAUSES_S = (0, 0.02, 0.1)  # before each read. A WebDAV server may show an object that is half written.


class Catalog:
    """Gives out nothing that was not signed with the key, under that very name. Methods raise `RemoteError`."""

    def __init__(self, server: Server, key: bytes) -> None:
        self._server = server
        self._key = key

    def index(self, slot: str) -> Index:
        content = self._read(f"{slot}.index", _MAX_INDEX) or b""
        lines = map(str.split, content.decode().splitlines())
        return {variant: int(size) for variant, size in lines}

    def entry(self, slot: str, variant: str) -> bytes | None:
        return self._read(f"{slot}-{variant}.entry", MAX_ENTRY)

    def write_entry(self, slot: str, variant: str, content: bytes) -> None:
        self._write(f"{slot}-{variant}.entry", content)

    def set_listed(self, slot: str, variant: str, size: int | None) -> bool:
        """List an entry, or with None stop listing it. Returns whether the index had to be written.

        The services have no common way to write only if nobody else has. So the caller repeats this until it is False.
        """
        try:
            index = self.index(slot)
        except RemoteError as error:
            if error.trouble is not Trouble.CHANGED:
                raise
            index = {}
        if index.pop(variant, None) == size:
            return False
        if size is not None:
            index[variant] = size
        lines = [f"{each} {index[each]}\n" for each in index]
        self._write(f"{slot}.index", "".join(lines[-_MOST_LISTED:]).encode())
        return True

    def claim(self) -> None:
        """Mark the store as filled with our key, unless it is filled with another."""
        if not self._check_key():
            mark = self._signature(_KEY_CHECK, b"")
            self._server.write(_KEY_CHECK, mark + hashlib.sha256(mark).digest())

    def _check_key(self) -> bool:
        """Whether the store has an intact mark. Raises if that is another key's."""
        content = self._server.read(_KEY_CHECK, 2 * _SIGNATURE_BYTES) or b""
        mark, checksum = content[:_SIGNATURE_BYTES], content[_SIGNATURE_BYTES:]
        if checksum != hashlib.sha256(mark).digest():
            return False
        if not hmac.compare_digest(mark, self._signature(_KEY_CHECK, b"")):
            raise RemoteError(Trouble.WRONG_KEY)
        return True

    def _read(self, name: str, limit: int) -> bytes | None:
        for pause_s in _PAUSES_S:
            if pause_s:
                time.sleep(pause_s)
            signed = self._server.read(name, _SIGNATURE_BYTES + limit)
            if signed is None:
                return None
            signature, content = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
            if len(content) > limit:
                break
            if hmac.compare_digest(signature, self._signature(name, content)):
                return content
        self._check_key()
        raise RemoteError(Trouble.CHANGED)

    def _write(self, name: str, content: bytes) -> None:
        self._server.write(name, self._signature(name, content) + content)

    def _signature(self, name: str, content: bytes) -> bytes:
        signer = hmac.new(self._key, f"jitscope remote 1\0{name}\0".encode(), "sha256")
        signer.update(content)
        return signer.digest()
